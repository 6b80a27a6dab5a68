"""The processes that train together under torchrun. Alone, a process is a team of one."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

import torch
import torch.distributed as dist
from torch import nn

from darknet_py.engines.devices import pick_device

T = TypeVar("T")


@dataclass(frozen=True)
class Team:
    device: torch.device
    rank: int = 0
    size: int = 1
    joined: bool = False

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

    def leaders(self, value: T) -> T:
        """The leader's value, on every process."""
        box = [value]
        if self.joined:
            dist.broadcast_object_list(box)
        return box[0]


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
        yield Team(place, dist.get_rank(), dist.get_world_size(), joined=True)
    finally:
        dist.destroy_process_group()
