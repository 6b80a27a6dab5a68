"""The one table of engines, and the choice among them. Only the chosen one is imported."""

from __future__ import annotations

import importlib
from dataclasses import dataclass, replace
from typing import Protocol, cast

from darknet_py.engines.base import Engine, Runtime
from darknet_py.engines.devices import pick_device
from darknet_py.errors import EngineUnavailable, UsageError, suggest, warn
from darknet_py.extras import is_installed, require
from darknet_py.folding import fold_batch_norm
from darknet_py.network import Network
from darknet_py.weights import Weights

PRECISIONS = ("fp32", "fp16", "bf16", "int8")


class EngineModule(Protocol):
    def open_engine(self, network: Network, weights: Weights, runtime: Runtime) -> Engine:
        """Make the engine. Batch norm is folded, and each layer's tensors are made on demand."""

    def fast_precisions(self, device: str) -> list[str]:
        """The lower precisions that this device has arithmetic for."""


@dataclass(frozen=True)
class EngineKind:
    name: str
    module: str
    devices: tuple[str, ...]
    precisions: tuple[str, ...]
    library: str = ""  # which an installation may lack

    @property
    def is_installed(self) -> bool:
        return not self.library or is_installed(self.library)

    def load(self) -> EngineModule:
        if not self.is_installed:
            require(self.library)
        return cast(EngineModule, importlib.import_module(f"darknet_py.engines.{self.module}"))


# "auto" takes the first that can do the job.
ENGINES = {
    kind.name: kind
    for kind in (
        EngineKind("native", "native.engine", ("cpu",), ("fp32",)),
        EngineKind("openvino", "openvino.engine", ("cpu",), PRECISIONS, "openvino"),
        EngineKind(
            "torch", "torch.engine", ("cpu", "cuda", "mps"), ("fp32", "fp16", "bf16"), "torch"
        ),
    )
}


def capable_engines(runtime: Runtime) -> list[EngineKind]:
    """The engines that have the wanted name and precision, the preferred one first."""
    for value, known, what in (
        (runtime.engine, ("auto", *ENGINES), "engine"),
        (runtime.precision, PRECISIONS, "precision"),
    ):
        if value not in known:
            raise UsageError(
                f"The {what} is one of {', '.join(known)}, not {value!r}.{suggest(value, known)}"
            )
    able = [kind for kind in ENGINES.values() if runtime.precision in kind.precisions]
    named = [kind for kind in able if runtime.engine in ("auto", kind.name)]
    if not named:
        raise UsageError(
            f"{runtime.precision} needs the {' or '.join(kind.name for kind in able)} engine, "
            f"not {runtime.engine}."
        )
    return sorted(named, key=lambda kind: not kind.is_installed)


def may_use_gpu(runtime: Runtime) -> bool:
    return runtime.device != "cpu" and any(k.devices != ("cpu",) for k in capable_engines(runtime))


def resolve(runtime: Runtime) -> Runtime:
    """Replace each "auto", and refuse a choice that cannot run here."""
    if runtime.threads is not None and runtime.threads < 1:
        raise UsageError(f"threads is 1 or more, not {runtime.threads}.")
    kinds = capable_engines(runtime)
    cpu_anyway = runtime.device == "auto" and not may_use_gpu(runtime)
    device = pick_device("cpu" if cpu_anyway else runtime.device)
    for kind in kinds:
        if device.partition(":")[0] in kind.devices:
            return replace(runtime, engine=kind.name, device=device)
    raise UsageError(
        f"{runtime.precision} on the {kinds[0].name} engine runs on "
        f"{' or '.join(kinds[0].devices)} only, not on {device}."
    )


def gains(network: Network, runtime: Runtime) -> bool:
    """Whether the precision is fp32, or faster here than fp32 with the same choice of engine."""
    chosen = resolve(runtime)
    if chosen.precision == "fp32":
        return True
    if (runtime.engine, chosen.device) == ("auto", "cpu"):
        from darknet_py.engines.native.rivals import is_outrun

        if not is_outrun(network, chosen.precision):
            return False
    return chosen.precision in ENGINES[chosen.engine].load().fast_precisions(chosen.device)


def open_engine(network: Network, weights: Weights, runtime: Runtime) -> Engine:
    """Make an engine. It keeps no reference to `weights`, and leaves them as they are."""
    chosen = resolve(runtime)
    runtime = replace(runtime, device=chosen.device)
    if chosen.precision != "fp32" and network.last_xnor is not None:
        raise UsageError(f"{network.path}: has xnor layers, whose signs need fp32.")
    if chosen.precision == "int8" and network.memory:
        raise UsageError(
            f"{network.path}: is recurrent, and its state cannot be calibrated for int8."
        )
    if not gains(network, runtime):
        warn(
            f"On this {chosen.device}, the model would gain nothing from {chosen.precision}, "
            "so fp32 is used."
        )
        chosen = resolve(replace(runtime, precision="fp32", calibration=()))
    folded = fold_batch_norm(network, weights)
    try:
        return ENGINES[chosen.engine].load().open_engine(*folded, chosen)
    except EngineUnavailable as error:
        if runtime.engine != "auto":
            raise EngineUnavailable(f"{error}. Use the torch engine.") from error
        warn(f"{error}, so the slower torch engine is used.")
        return open_engine(network, weights, replace(chosen, engine="torch"))
