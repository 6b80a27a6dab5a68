"""A cfg for a user's own classes, made from another by changing as few lines as possible."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from darknet_py.arrays import Floats
from darknet_py.boxes import size_iou, to_centres
from darknet_py.datasets.sample import Sample
from darknet_py.errors import DarknetError
from darknet_py.fitting import Fit
from darknet_py.formats.cfg import edit_text
from darknet_py.formats.files import AnyPath
from darknet_py.formats.pictures import picture_size
from darknet_py.layers import INPUT
from darknet_py.layers.heads import MaskedHead
from darknet_py.network import Network, parse_cfg_text, read_cfg_text

_ROUNDS = 50
_BOXES_FITTED = 20_000


def new_cfg(
    base: AnyPath,
    classes: int,
    width: int | None = None,
    height: int | None = None,
    *,
    samples: Sequence[Sample] = (),
) -> str:
    """Return the base's text with other classes, perhaps another size and anchors for `samples`."""
    text = read_cfg_text(base)
    network = parse_cfg_text(text, str(base)).resized(width, height).with_classes(classes)
    if samples:
        anchors = tuple(fit_anchors(network, samples).round().ravel().tolist())
        network = network.with_layers(*(replace(head, anchors=anchors) for head in network.heads))
    # Darknet's own rule of thumb, for those who train the cfg there.
    batches = max(2000 * classes, 6000)
    schedule = {
        "max_batches": batches,
        "policy": "steps",
        "steps": f"{batches * 8 // 10},{batches * 9 // 10}",
        "scales": ".1,.1",
    }
    edits: dict[int, dict[str, object]] = {part.index: {**part.changes} for part in network.parts}
    edits[INPUT].update(schedule)
    for head in network.heads:
        edits[head.index]["counters_per_class"] = None  # they count the old classes
    return edit_text(text, [(part.section, edits[part.index]) for part in network.parts])


def fit_anchors(network: Network, samples: Sequence[Sample]) -> Floats:
    """Cluster the boxes' sizes by IoU. Anchors that no mask names keep their values."""
    heads = network.heads
    if len({head.num for head in heads}) != 1 or not all(isinstance(h, MaskedHead) for h in heads):
        raise DarknetError(
            f"{network.path}: anchors are fitted only for [yolo] heads with one num."
        )
    anchors = heads[0].all_anchors.copy()
    used = np.array(sorted({index for head in heads for index in head.used_anchors}))
    sizes = np.concatenate([_sizes_in_input(network, sample) for sample in samples])
    sizes = sizes[(sizes >= 1).all(1)]
    if len(sizes) < len(used):
        raise DarknetError(
            f"{len(sizes)} boxes are too few to fit {len(used)} anchors. Label more."
        )
    sizes = sizes[np.argsort(sizes.prod(1))][:: len(sizes) // _BOXES_FITTED + 1]
    centres = np.array([np.median(part, 0) for part in np.array_split(sizes, len(used))])
    for _ in range(_ROUNDS):
        nearest = size_iou(sizes[:, None], centres).argmax(1)
        for index in np.unique(nearest):
            centres[index] = np.median(sizes[nearest == index], 0)
    # Small anchors go where the small ones were, which is on the fine grids.
    anchors[used[np.argsort(anchors[used].prod(1), kind="stable")]] = centres[
        np.argsort(centres.prod(1))
    ]
    return anchors


def _sizes_in_input(network: Network, sample: Sample) -> Floats:
    scaled = canvas = network.width, network.height
    if network.net.letter_box:
        scaled = Fit.of(picture_size(sample.path), canvas, letterbox=True).scaled
    return to_centres(sample.boxes[~sample.optional])[:, 2:] * np.array(scaled, np.float32)
