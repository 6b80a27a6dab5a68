"""COCO's 80 classes, which go by several spellings, and their ids."""

from __future__ import annotations

import unicodedata
from collections.abc import Sequence

_UNUSED_IDS = (12, 26, 29, 30, 45, 66, 68, 69, 71, 83)
_IDS = [n for n in range(1, 91) if n not in _UNUSED_IDS]
# COCO's own spellings of the classes that Darknet calls otherwise.
_SPELLINGS = {
    "motorcycle": "motorbike",
    "airplane": "aeroplane",
    "couch": "sofa",
    "tv": "tvmonitor",
    "hairdryer": "hairdrier",
    "doughnut": "donut",
}


def plain_name(name: str) -> str:
    """The same for the spellings of one class: in any letter case, and with any punctuation."""
    letters = "".join(
        char
        for char in unicodedata.normalize("NFKC", name.casefold())
        if unicodedata.category(char)[0] not in "PZC"
    )
    return _SPELLINGS.get(letters, letters or name)


def category_ids(names: Sequence[str], cocos: Sequence[str]) -> list[int]:
    """COCO's ids if these are its classes, and otherwise each class's number plus one."""
    ids = dict(zip(map(plain_name, cocos), _IDS, strict=True))
    by_name = [ids.get(plain_name(name), 0) for name in names]
    if sorted(by_name) == _IDS:
        return by_name
    # A few that are spelt in yet another way are known by their places.
    in_place = sum(ours == theirs for ours, theirs in zip(by_name, _IDS, strict=False))
    is_coco = len(names) == len(_IDS) and in_place > len(_IDS) / 2
    return _IDS if is_coco else list(range(1, len(names) + 1))
