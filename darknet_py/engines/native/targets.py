"""What differs between processors. Every kernel is written once, against a row of this table."""

from __future__ import annotations

import os
from dataclasses import dataclass

import llvmlite.binding as llvm

from darknet_py.errors import UsageError

_V3 = "avx2 bmi bmi2 f16c fma lzcnt movbe"
_V4 = f"{_V3} avx512bw avx512cd avx512dq avx512f avx512vl"


@dataclass(frozen=True)
class Target:
    name: str
    lanes: int  # floats in a vector
    registers: int  # vector registers
    family: str = ""  # the start of LLVM's triple
    cpu: str = ""  # LLVM's name for the least processor that has it
    needs: str = ""  # LLVM's names for the features of that

    def lanes_for(self, channels: int) -> int:
        """The narrowest vector that holds this many channels, or else the widest."""
        return min(1 << (channels - 1).bit_length(), self.lanes)


TARGETS = {
    target.name: target
    for target in (
        Target("avx512", 16, 32, "x86_64", "x86-64-v4", _V4),
        Target("avx2", 8, 16, "x86_64", "x86-64-v3", _V3),
        Target("neon", 4, 32, "aarch64"),
        # Without a fused multiply-add, a product takes a register of its own.
        Target("generic", 4, 15),
    )
}


def host_family() -> str:
    return llvm.get_process_triple().partition("-")[0].replace("arm64", "aarch64")


def host_features() -> set[str]:
    try:
        return {name for name, present in llvm.get_host_cpu_features().items() if present}
    except RuntimeError:  # LLVM cannot tell on every system
        return set()


def host_targets() -> list[Target]:
    """The targets that this processor can run, the fastest first."""
    family, features = host_family(), host_features()
    return [
        target
        for target in TARGETS.values()
        if target.family in ("", family) and features >= set(target.needs.split())
    ]


def choose_target() -> Target:
    possible = {target.name: target for target in host_targets()}
    name = os.environ.get("DARKNET_PY_TARGET") or next(iter(possible))
    if name not in possible:
        raise UsageError(
            f"DARKNET_PY_TARGET is {name!r}, but this processor runs {', '.join(possible)}. "
            "Name one of those, or unset it."
        )
    return possible[name]
