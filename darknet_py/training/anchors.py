"""Anchors that fit a data set's boxes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from darknet_py.arrays import Floats
from darknet_py.boxes import size_iou, to_centres
from darknet_py.datasets.sample import Sample
from darknet_py.errors import DarknetError
from darknet_py.fitting import Fit
from darknet_py.formats.pictures import picture_size
from darknet_py.layers.heads import MaskedHead
from darknet_py.network import Network

_ROUNDS = 50
_BOXES_FITTED = 20_000


def box_sizes(network: Network, samples: Sequence[Sample]) -> Floats:
    """The widths and heights in the network's input, smallest first, of a fair share of boxes."""

    def in_input(sample: Sample) -> Floats:
        scaled = canvas = network.width, network.height
        if network.net.letter_box:
            scaled = Fit.of(picture_size(sample.path), canvas, letterbox=True).scaled
        return to_centres(sample.boxes[~sample.optional])[:, 2:] * np.array(scaled, np.float32)

    sizes = np.concatenate([in_input(sample) for sample in samples])
    sizes = sizes[(sizes >= 1).all(1)]
    return sizes[np.argsort(sizes.prod(1))][:: len(sizes) // _BOXES_FITTED + 1]


def with_fitted_anchors(network: Network, sizes: Floats) -> Network:
    """Cluster the sizes by IoU. Anchors that no mask names keep their values."""
    heads = network.heads
    if len({head.num for head in heads}) != 1 or not all(isinstance(h, MaskedHead) for h in heads):
        raise DarknetError(
            f"{network.path}: anchors are fitted only for [yolo] heads with one num."
        )
    anchors = heads[0].all_anchors.copy()
    used = np.array(sorted({index for head in heads for index in head.used_anchors}))
    if len(sizes) < len(used):
        raise DarknetError(
            f"{len(sizes)} boxes are too few to fit {len(used)} anchors. Label more."
        )
    centres = np.array([np.median(part, 0) for part in np.array_split(sizes, len(used))])
    for _ in range(_ROUNDS):
        nearest = size_iou(sizes[:, None], centres).argmax(1)
        for index in np.unique(nearest):
            centres[index] = np.median(sizes[nearest == index], 0)
    # Small anchors go where the small ones were, which is on the fine grids.
    places = used[np.argsort(anchors[used].prod(1), kind="stable")]
    anchors[places] = centres[np.argsort(centres.prod(1))]
    values = tuple(anchors.round().ravel().tolist())
    return network.with_layers(*(replace(head, anchors=values) for head in heads))


def describe_fit(before: Network, after: Network, sizes: Floats) -> str:
    def closeness(network: Network) -> Floats:
        anchors = np.concatenate([head.own_anchors for head in network.heads])
        return size_iou(sizes[:, None], anchors).max(1)

    old, new = closeness(before), closeness(after)
    listed = ", ".join(f"{width:g},{height:g}" for width, height in after.heads[0].all_anchors)
    return (
        f"Anchors at {after.width}x{after.height}: {listed}\n"
        f"The mean IoU of {len(sizes):,} boxes with their best anchors is {new.mean():.3f}, and "
        f"{(new > 0.5).mean():.1%} are above 0.5. With the old anchors: {old.mean():.3f} and "
        f"{(old > 0.5).mean():.1%}."
    )
