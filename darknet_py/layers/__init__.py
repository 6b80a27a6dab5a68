"""One frozen dataclass per cfg section: its keys, output shape, stored tensors and arithmetic."""

from darknet_py.layers import heads, joins, local, pooling, recurrent, resampling, simple, trainable
from darknet_py.layers.base import INPUT, SECTIONS, Layer, Node, Shape
from darknet_py.layers.heads import Head

__all__ = [
    "INPUT",
    "SECTIONS",
    "Head",
    "Layer",
    "Node",
    "Shape",
    "heads",
    "joins",
    "local",
    "pooling",
    "recurrent",
    "resampling",
    "simple",
    "trainable",
]
