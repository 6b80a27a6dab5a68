"""The processes that train together under torchrun. Alone, a process is a team of one."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import nn

from darknet_py.engines.devices import pick_device

T = TypeVar("T")
_PATIENCE = timedelta(days=7)


@dataclass(frozen=True)
class Team:
    device: torch.device
    rank: int = 0
    size: int = 1
    lounge: dist.ProcessGroup | None = None  # where the others wait for the leader, however long

    @property
    def joined(self) -> bool:
        return self.lounge is not None

    @property
    def leads(self) -> bool:
        """Whether this process validates, writes files and reports."""
        return self.rank == 0

    def wrap(self, model: nn.Module) -> nn.Module:
        return nn.parallel.DistributedDataParallel(model) if self.joined else model

    def mean(self, *values: float) -> list[float]:
        if not self.joined:
            return list(values)
        total = torch.tensor(values, device=self.device)
        dist.all_reduce(total)
        return [value / self.size for value in total.tolist()]

    def leaders(self, work: Callable[[], T]) -> T:
        """What the leader alone works out, on every process."""
        box: list[Any] = [work() if self.leads else None]
        if self.joined:
            dist.broadcast_object_list(box, group=self.lounge)
        return box[0]

    def wait(self) -> None:
        """Wait for the leader. In any other exchange, that would time out within minutes."""
        self.leaders(lambda: None)


@contextmanager
def join_team(device: str) -> Iterator[Team]:
    place = torch.device(pick_device(device))
    if "LOCAL_RANK" not in os.environ:
        yield Team(place)
        return
    if place.index is not None:  # each process takes a GPU of its own
        place = torch.device(pick_device(f"{place.type}:{os.environ['LOCAL_RANK']}"))
    torch.get_device_module(place).set_device(place)
    dist.init_process_group(dist.get_default_backend_for_device(place))
    try:
        lounge = dist.new_group(backend="gloo", timeout=_PATIENCE)
        yield Team(place, dist.get_rank(), dist.get_world_size(), lounge)
    finally:
        dist.destroy_process_group()
