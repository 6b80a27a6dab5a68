"""A plan with its code and its weights in memory, and the workspaces in which frames run."""

from __future__ import annotations

import ctypes
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from darknet_py.arrays import Floats
from darknet_py.engines.native import memory
from darknet_py.engines.native.compiler import address_of
from darknet_py.engines.native.driver import STAGE_WORDS, driver_step
from darknet_py.engines.native.kernels.elementwise import clear_border
from darknet_py.engines.native.kernels.entry import Entry
from darknet_py.engines.native.layout import Map
from darknet_py.engines.native.packing import Panels
from darknet_py.engines.native.planning import Interlude, Plan
from darknet_py.engines.native.recording import Value
from darknet_py.engines.native.steps import Address, Buffer, flatten
from darknet_py.threads import ordered_map
from darknet_py.weights import Tensors

_DRIVER = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_int64)


class Program:
    """All that frames share. Nothing in it changes once it is made."""

    def __init__(self, plan: Plan, tensors: Mapping[int, Tensors]) -> None:
        self.plan = plan
        self.interludes = [n for n, stage in enumerate(plan.stages) if isinstance(stage, Interlude)]
        self._share_slots()
        self._clear_borders()
        self._place_constants()
        self._unpacked = self._load_weights(tensors)
        self._link()
        self.drive = _DRIVER(address_of(driver_step(), plan.target))

    def _share_slots(self) -> None:
        plan = self.plan
        floors = [output.floor for output in plan.outputs if output.floor]
        results = [plan.layout[output.value].buffer for output in plan.outputs]
        results += [plan.layout[value].buffer for value in plan.kept.values()]
        results += [output.objectness.buffer for output in plan.outputs if output.objectness]
        uses = [stage.buffers for stage in plan.stages]
        uses[0] += floors
        geometry = {whole.buffer: whole.geometry for whole in plan.layout.wholes}
        self.slots = {
            owner: memory.Slots(
                [[one for one in buffers if one.owner == owner] for buffers in uses],
                {*results, *floors},
                geometry,
            )
            for owner in ("frame", "thread")
        }

    def _clear_borders(self) -> None:
        """The stage that first writes a map also clears its border, unless that is clear still."""
        plan, slots = self.plan, self.slots["frame"]
        geometry = {whole.buffer: whole.geometry for whole in plan.layout.wholes}
        for whole in plan.layout.wholes:
            if not whole.border or whole.buffer not in slots.of:
                continue
            earlier = slots.before.get(whole.buffer)
            if earlier and geometry.get(earlier) == whole.geometry:
                continue
            plan.zeros.size = max(plan.zeros.size, whole.step)
            first = slots.first_use[whole.buffer]
            for stage in plan.stages[first : max(first + 1, 2)]:
                stage.tasks = stage.tasks or 1
                stage.steps = [
                    *stage.steps,
                    clear_border(whole, plan.zeros, plan.target, stage.tasks),
                ]

    def _place_constants(self) -> None:
        plan = self.plan
        used = [one for stage in plan.stages for one in stage.buffers]
        used += [plan.layout[output.value].buffer for output in plan.outputs]
        # The small ones lie together, so that the threads that pack weights fault their pages in.
        constants = dict.fromkeys(one for one in used if one.owner == "engine")
        buffers = sorted(constants, key=lambda one: one.content is None)
        arrays = memory.allocate([one.size for one in buffers])
        self.constants = dict(zip(buffers, arrays, strict=True))
        for buffer, array in self.constants.items():
            if buffer.content is not None:
                array[:], buffer.content = buffer.content.view(np.float32), None

    def _load_weights(self, tensors: Mapping[int, Tensors]) -> dict[int, Tensors]:
        """Pack each layer's kernels, and return the tensors that cannot be unpacked from those."""
        packings: dict[int, list[Panels]] = defaultdict(list)
        for panels in self.plan.panels:
            packings[panels.source.owner].append(panels)

        def load(index: int) -> Tensors:
            own, packed = tensors[index], set()
            for panels in packings[index]:
                one, memories = panels.source.convolution, (panels.kernel, panels.bias)
                given = own[one.kernel.name], own[one.bias.name]
                panels.pack(*given, *(self.constants[buffer] for buffer in memories))
                packed |= {one.kernel.name} if panels.is_reversible else set()
            return {name: values.copy() for name, values in own.items() if name not in packed}

        workers = min(self.plan.threads, 4) * (self.plan.threads > 1)
        return dict(zip(tensors, ordered_map(load, tensors, workers), strict=True))

    def tensors(self) -> dict[int, Tensors]:
        """The weights as they were given."""
        tensors = {index: dict(own) for index, own in self._unpacked.items()}
        for panels in (one for one in self.plan.panels if one.is_reversible):
            name = panels.source.convolution.kernel.name
            tensors[panels.source.owner][name] = panels.unpack(self.constants[panels.kernel])
        return tensors

    def _link(self) -> None:
        """Write the table that the driver reads: the stages, then their calls and arguments."""
        stages = self.plan.stages
        words: list[int | Address] = [0] * (STAGE_WORDS * len(stages))
        self.first_arguments: list[int] = []  # for each stage, where its first step's start
        for number, stage in enumerate(stages):
            calls = len(words)
            words += [0] * (2 * len(stage.steps))
            row = (
                stage.tasks,
                stage.period,
                int(stage.cycles / max(stage.tasks, 1)),
                calls,
                len(words),
            )
            words[number * STAGE_WORDS : (number + 1) * STAGE_WORDS] = row
            self.first_arguments.append(len(words))
            for n, step in enumerate(stage.steps):
                words[calls + 2 * n] = address_of(step, self.plan.target)
                words[calls + 2 * n + 1] = len(words)
                words += flatten(step.arguments)
        self.words = np.array([4 * w.offset if isinstance(w, Address) else w for w in words])
        # For the addresses in slots, which differ between workspaces: their places, and the slots.
        self.relocations: dict[str, tuple[list[int], list[int]]] = {o: ([], []) for o in self.slots}
        for place, word in enumerate(words):
            if isinstance(word, Address) and word.buffer.owner == "engine":
                self.words[place] += self.constants[word.buffer].ctypes.data
            elif isinstance(word, Address):
                places, slots = self.relocations[word.buffer.owner]
                places.append(place)
                slots.append(self.slots[word.buffer.owner].of[word.buffer])


class Workspace:
    """The memory of one frame at a time, with a table for each of its threads."""

    def __init__(self, program: Program, threads: int) -> None:
        self.program = program
        shared, own = program.slots["frame"].sizes, program.slots["thread"].sizes
        self._arrays = memory.allocate(shared + own * threads)
        starts = np.array([array.ctypes.data for array in self._arrays])
        self.tables = np.tile(program.words, (threads, 1))
        places, slots = program.relocations["frame"]
        self.tables[:, places] += starts[slots]
        places, slots = program.relocations["thread"]
        self.tables[:, places] += starts[len(shared) :].reshape(threads, len(own))[:, slots]
        self.table_addresses = [table.ctypes.data for table in self.tables]
        self._views: dict[Map, Floats] = {}
        self.state: Mapping[str, Floats] = {}

    def prepare(self, way_in: Entry, floors: Sequence[float], state: Mapping[str, Floats]) -> None:
        """Set a frame's input, and for each head the objectness up to which it needs no scores."""
        self.state, start = state, self.program.first_arguments[way_in.stage]
        self.tables[:, start : start + len(way_in.arguments)] = way_in.arguments
        for output, floor in zip(self.program.plan.outputs, floors, strict=True):
            if output.floor:
                self.memory(output.floor).fill(floor)

    def memory(self, buffer: Buffer) -> Floats:
        if buffer.owner == "engine":
            return self.program.constants[buffer]
        return self._arrays[self.program.slots["frame"].of[buffer]][: buffer.size]

    def view(self, map_: Map) -> Floats:
        if map_ not in self._views:
            self._views[map_] = map_.view(self.memory(map_.buffer))
        return self._views[map_]

    def array(self, value: Value) -> Floats:
        return self.view(self.program.plan.layout[value]).reshape(value.shape)
