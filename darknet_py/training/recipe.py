"""The training keys of a cfg: those that we write for Darknet, and those that we pass over."""

from __future__ import annotations

from darknet_py.formats.cfg import edit_text
from darknet_py.layers import INPUT
from darknet_py.network import Network
from darknet_py.parsing import read_cfg_text

_UNUSED = {
    "use --batch": "batch subdivisions",
    "use --lr": "learning_rate burn_in policy steps scales step scale power gamma",
    "use --epochs or --minutes": "max_batches",
    "no option": """
        momentum decay adam angle aspect blur gaussian_noise cutmix mixup label_smooth_eps ema_alpha
        loss_scale adversarial_lr jitter resize random ignore_thresh truth_thresh iou_thresh
        iou_loss iou_normalizer cls_normalizer obj_normalizer max_delta focal_loss
        counters_per_class objectness_smooth
    """,
}


def cfg_text(network: Network) -> str:
    """The text of a network's file with its changes, and with the other lines as they are."""
    # Darknet's own rule of thumb, for those who train the cfg there.
    batches = max(2000 * network.classes, 6000)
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
    sections = [(part.section, edits[part.index]) for part in network.parts]
    return edit_text(read_cfg_text(network.path), sections)


def unused_keys(network: Network) -> str:
    """A line that names them with the options that replace them, or nothing if there are none."""
    given = {key for part in (network.net, *network.heads) for key in part.section.options}
    groups = [
        f"{', '.join(own)} ({instead})"
        for instead, keys in _UNUSED.items()
        if (own := [key for key in keys.split() if key in given])
    ]
    return f"These keys of the cfg are not used: {'; '.join(groups)}." if groups else ""
