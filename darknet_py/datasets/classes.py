"""Pairing one list of class names with another."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from darknet_py.arrays import Indices
from darknet_py.datasets.sample import Part, Sample
from darknet_py.errors import DarknetError, shorten
from darknet_py.formats.coco_classes import plain_name

_NAMES_SHOWN = 20


def pair_names(names: Sequence[str], known: Sequence[str]) -> Indices:
    """Each name's place among the `known` ones, or -1 if it has none or could have several."""
    exact, plain = defaultdict(list), defaultdict(list)
    for index, name in enumerate(known):
        exact[name].append(index)
        plain[plain_name(name)].append(index)

    def place(index: int, name: str) -> int:
        found = exact.get(name) or plain.get(plain_name(name), [])
        # Some lists have a name twice, such as ImageNet's "crane".
        return index if index in found else found[0] if len(found) == 1 else -1

    return np.array([place(*one) for one in enumerate(names)], np.intp)


def renumbered(part: Part, names: Sequence[str], wanted: Indices | None = None) -> list[Sample]:
    """Return a part's samples with their classes as places in `names`, or only the `wanted`."""
    places = pair_names(part.names, names) if part.names else np.arange(len(names))
    used = np.unique(np.concatenate([sample.classes for sample in part.samples]))
    # Where classes are chosen, those that the model lacks are among the ones left out.
    is_covered = wanted is not None and np.isin(wanted, places).all()
    if (places[used] < 0).any() and not is_covered:
        strangers = [part.names[index] for index in used if places[index] < 0]
        raise DarknetError(
            f"{part.source}: the model has no class {listing(strangers, ' or ')}.\n"
            f"  The data set's classes: {listing(part.names)}\n"
            f"  The model's classes: {listing(names)}\n"
            "If they are the same things, give --names a file with the data set's names, one to a "
            "line, in the model's order."
        )
    samples = [replace(sample, classes=places[sample.classes]) for sample in part.samples]
    if wanted is None:
        return samples
    return [sample.pick(np.isin(sample.classes, wanted)) for sample in samples]


def listing(names: Sequence[str], between: str = ", ") -> str:
    more = len(names) - _NAMES_SHOWN
    shown = between.join(f"'{shorten(name, 40)}'" for name in names[:_NAMES_SHOWN])
    return shown + f" and {more:,} more" * (more > 0)
