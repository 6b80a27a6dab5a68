"""The calls of darknet.py that the stand-in lacks. Each says what to use."""

from __future__ import annotations

from collections.abc import Callable
from typing import NoReturn

from darknet_py.errors import NotCovered

_ADVICE = {
    "Use detect_image, which thresholds and runs NMS.": """
        BOX DETECTION do_nms_obj do_nms_sort get_network_boxes make_network_boxes remove_negatives
        remove_negatives_faster non_max_suppression_fast free_ptrs
    """,
    "Use darknet_py.Detector, whose detect takes a list of images.": """
        DETNUMPAIR network_predict_batch performBatchDetect
    """,
    "Use darknet_py.Detector, whose detect takes letterbox=True.": """
        letterbox_image predict_image_letterbox
    """,
    "Use darknet_py.Detector, whose forward gives the network's outputs.": "predict c_array",
    "Load the network again, which starts it from a state of zero.": "reset_rnn",
    "Use set_gpu, or darknet_py.Detector with device='cpu'.": "init_cpu",
}


def _refusal(name: str, advice: str) -> Callable[..., NoReturn]:
    def refuse(*args: object, **keywords: object) -> NoReturn:
        raise NotCovered(f"darknet.{name} is not covered by darknet-py's stand-in. {advice}")

    return refuse


LEFT_OUT = {
    name: _refusal(name, advice) for advice, names in _ADVICE.items() for name in names.split()
}
