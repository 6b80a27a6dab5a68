"""From a step's kernel to machine code in this process, by way of the user's cache."""

from __future__ import annotations

import hashlib
import threading
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any, get_args, get_type_hints

import llvmlite
import llvmlite.binding as llvm

from darknet_py.engines.native.language import Function, Int
from darknet_py.engines.native.steps import Argument, Step
from darknet_py.engines.native.targets import Target, host_features
from darknet_py.errors import EngineUnavailable
from darknet_py.formats.cache import remembered
from darknet_py.threads import after_fork


@cache
def _machine(target: Target) -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    triple = llvm.Target.from_triple(llvm.get_process_triple())
    return triple.create_target_machine(target.cpu, opt=2, jit=True)


@cache
def _provenance() -> str:
    """All that the code of any kernel depends on."""
    sources = hashlib.sha256()
    for path in sorted(Path(__file__).parent.rglob("*.py")):
        sources.update(path.read_bytes())
    versions = llvmlite.__version__, llvm.llvm_version_info, llvm.get_process_triple()
    return f"{sources.hexdigest()} {versions} {sorted(host_features())}"


def _outline(argument: Argument) -> object:
    """An argument's names and lengths, which decide where a kernel finds each value."""
    if isinstance(argument, list):
        return list(map(_outline, argument))
    return {k: _outline(v) for k, v in argument.items()} if isinstance(argument, dict) else 0


def _write(step: Step, name: str) -> Function:
    function, positions = Function(name), count()

    def bind(kind: Any, argument: Argument) -> Any:
        if isinstance(argument, list):
            return [bind(get_args(kind)[0], part) for part in argument]
        if isinstance(argument, dict):
            return kind(**bind_each(kind, argument))
        return kind(function.words[next(positions)])

    def bind_each(taker: Any, arguments: Any) -> dict[str, Any]:
        kinds = get_type_hints(taker)
        return {key: bind(kinds[key], argument) for key, argument in arguments.items()}

    with function.writing():
        result = step.kernel(*step.form, function.task, **bind_each(step.kernel, step.arguments))
        function.result = result if isinstance(result, Int) else Int(0)
    return function


def _compile(step: Step, name: str, target: Target) -> bytes:
    machine = _machine(target)
    module = llvm.parse_assembly(str(_write(step, name).module))
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    # The kernels are unrolled and vectorised already, so little is left to the optimiser.
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    return machine.emit_object(module)


class _Loader:
    """Holds the code of every kernel that this process has used."""

    def __init__(self) -> None:
        self._addresses: dict[str, int] = {}
        self._linker: Any = None
        self._new_lock()
        after_fork(self._new_lock)

    def _new_lock(self) -> None:
        self._lock = threading.Lock()

    def address_of(self, step: Step, target: Target) -> int:
        kernel = f"{step.kernel.__module__}.{step.kernel.__name__}"
        key = f"{target.name} {kernel} {step.form} {_outline(step.arguments)}"
        with self._lock:
            if key not in self._addresses:
                self._addresses[key] = self._load(step, target, key)
            return self._addresses[key]

    def _load(self, step: Step, target: Target, key: str) -> int:
        if self._linker is None:
            # The linker takes the machine over, so it gets one of its own.
            self._linker = llvm.create_mcjit_compiler(
                llvm.parse_assembly(""), _machine.__wrapped__(target)
            )
        name = f"{step.kernel.__name__}_{hashlib.sha256(key.encode()).hexdigest()[:16]}"
        code = remembered("kernels", f"{_provenance()} {key}", lambda: _compile(step, name, target))
        self._linker.add_object_file(llvm.ObjectFileRef.from_data(code))
        self._linker.finalize_object()
        return self._linker.get_function_address(name)


address_of = _Loader().address_of


def require_executable_memory() -> None:
    try:
        llvm.check_jit_execution()
    except OSError as error:
        raise EngineUnavailable(
            "This system refuses executable memory, which the native engine needs"
        ) from error
