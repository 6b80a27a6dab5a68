"""One step of learning: the optimiser, its schedule, mixed precision and the averaged weights."""

from __future__ import annotations

import math
from collections.abc import Collection
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from darknet_py.engines.torch.engine import native_halves
from darknet_py.engines.torch.plain import TYPES
from darknet_py.fitting import rgb_order
from darknet_py.graph.module import DarknetGraph
from darknet_py.network import Network
from darknet_py.training.data import Batch
from darknet_py.training.loss import yolo_loss
from darknet_py.training.start import feeding_heads
from darknet_py.training.team import Team

_RATE = 3e-3
_PRETRAINED_SHARE = 1 / 6  # of the rate
_DECAY = 0.05
_WARM_UP = 0.03  # of the run
# The average looks back this share of the steps so far, and at most so many.
_AVERAGE_SHARE, _AVERAGE_STEPS = 0.1, 2000
_LARGEST_GRADIENT = 10.0
_CPU_MEMORY = 4 * 2**30
_BYTES_PER_ACTIVATION = 16  # a convolution, its batch norm and its activation each keep a copy


def default_batch(network: Network, device: torch.device, pictures: int) -> int:
    """Small batches learn soonest, and large ones keep a GPU busy. Both must fit in memory."""
    memory, wanted = _CPU_MEMORY, 8
    if device.type == "cuda":
        memory, wanted = torch.cuda.mem_get_info(device)[0] // 2, min(max(pictures // 16, 8), 64)
    each = _BYTES_PER_ACTIVATION * sum(node.shape.size for node in network.nodes)
    return max(min(wanted, memory // each), 2)


def _blend(averages: Any, values: Any, steps: Tensor | int) -> None:
    span = min(1 + _AVERAGE_SHARE * int(steps), _AVERAGE_STEPS)
    get_ema_multi_avg_fn(1 - 1 / span)(averages, values, steps)


class Learner:
    def __init__(
        self,
        graph: DarknetGraph,
        taken: Collection[int],
        frozen: int,
        team: Team,
        rate: float | None,
    ) -> None:
        self.device = team.device
        # On mps, torch before 2.13 appears to take a fused step even after an overflow in fp16.
        self._fuses = self.device.type != "mps"
        self.graph = graph.to(self.device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
        needed = feeding_heads(graph.network)
        groups: dict[tuple[bool, bool], list[nn.Parameter]] = {}
        for index, module in enumerate(graph.layers):
            if graph.network.layers[index].owner != index:
                continue
            if index < frozen or index not in needed:
                module.eval().requires_grad_(False)
                continue
            convolutions = graph.network.nodes[index].convolutions.values()
            kernels = {graph.tensor(index, one.kernel.name) for one in convolutions}
            for parameter in module.parameters():
                kind = index in taken, parameter in kernels
                groups.setdefault(kind, []).append(parameter)
        rate = _RATE if rate is None else rate
        self._peaks = [rate * (_PRETRAINED_SHARE if pretrained else 1) for pretrained, _ in groups]
        self.optimizer = torch.optim.AdamW(
            [
                {"params": parameters, "weight_decay": _DECAY * is_kernel}
                for (_, is_kernel), parameters in groups.items()
            ],
            betas=(0.9, 0.99),
            fused=self._fuses,
        )
        self.precision = [*native_halves(str(self.device)), "fp32"][0]
        self.scaler = torch.amp.GradScaler(self.device.type, enabled=self.precision == "fp16")
        self._averaged = AveragedModel(graph, self.device, multi_avg_fn=_blend, use_buffers=True)
        self.average = cast(DarknetGraph, self._averaged.module).eval().requires_grad_(False)
        self.model = team.wrap(graph)

    def step(self, batch: Batch, progress: float) -> float:
        """Learn from a batch, when this share of the run is done, and return its loss."""
        rise = min((progress + 1e-3) / _WARM_UP, 1)
        for group, peak in zip(self.optimizer.param_groups, self._peaks, strict=True):
            group["lr"] = peak * rise * (0.51 + 0.49 * math.cos(math.pi * progress))
        pixels = batch.pixels.to(self.device, non_blocking=True)
        images = pixels[..., rgb_order(pixels.shape[3])].permute(0, 3, 1, 2) / 255
        with torch.autocast(
            self.device.type, TYPES[self.precision], enabled=self.precision != "fp32"
        ):
            outputs = self.model(images)
        loss = yolo_loss(self.graph.network, outputs, batch.objects)
        self.optimizer.zero_grad()
        self.scaler.scale(loss).backward()
        self.scaler.unscale_(self.optimizer)
        nn.utils.clip_grad_norm_(self.graph.parameters(), _LARGEST_GRADIENT)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self._averaged.update_parameters(self.graph)
        return loss.item()

    @property
    def _parts(self) -> dict[str, Any]:
        return {
            "graph": self.graph,
            "average": self.average,
            "optimizer": self.optimizer,
            "scaler": self.scaler,
        }

    def state(self) -> dict[str, Any]:
        return {"steps": int(self._averaged.n_averaged)} | {
            name: part.state_dict() for name, part in self._parts.items()
        }

    def restore(self, state: dict[str, Any]) -> None:
        self._averaged.n_averaged.fill_(state["steps"])
        for group in state["optimizer"]["param_groups"]:  # it may come from another device
            group["fused"] = self._fuses
        for name, part in self._parts.items():
            if state[name]:  # a scaler that was off has no state
                part.load_state_dict(state[name])
