"""Run, inspect, train and export Darknet networks from their .cfg and .weights files."""

TYPE_CHECKING = False  # importing typing would take longer than all the rest of this file

if TYPE_CHECKING:
    from darknet_py.detection.detector import Detector as Detector
    from darknet_py.errors import DarknetError as DarknetError
    from darknet_py.errors import DarknetWarning as DarknetWarning
    from darknet_py.evaluation import evaluate as evaluate
    from darknet_py.graph.module import DarknetGraph as DarknetGraph
    from darknet_py.network import Network as Network
    from darknet_py.parsing import parse_cfg as parse_cfg
    from darknet_py.parsing import parse_cfg_text as parse_cfg_text
    from darknet_py.results.detections import Detections as Detections
    from darknet_py.training.api import train as train

__version__ = "0.2.0"

# Names are imported on first use, because importing torch takes longer than a whole detection.
_HOMES = {
    "DarknetError": "errors",
    "DarknetGraph": "graph.module",
    "DarknetWarning": "errors",
    "Detections": "results.detections",
    "Detector": "detection.detector",
    "Network": "network",
    "evaluate": "evaluation",
    "parse_cfg": "parsing",
    "parse_cfg_text": "parsing",
    "train": "training.api",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'darknet_py' has no attribute {name!r}")
    import importlib

    if name in ("DarknetGraph", "train"):
        importlib.import_module("darknet_py.extras").require("torch")
    return getattr(importlib.import_module(f"darknet_py.{_HOMES[name]}"), name)
