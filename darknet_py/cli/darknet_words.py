"""Answers a command that was typed in Darknet's words with ours for it."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from typing import NamedTuple

PAGE = "docs/from-darknet.md"


class _Command(NamedTuple):
    takes: str  # the names of its arguments, in order
    ours: str


_MODEL = "--cfg {CFG} --weights {WEIGHTS}"
_DETECT = f"detect {_MODEL} --names {{DATA}}"
_COMMANDS = {
    "detector test": _Command("DATA CFG WEIGHTS IMAGE", f"{_DETECT} {{IMAGE}}"),
    "detector demo": _Command("DATA CFG WEIGHTS VIDEO", f"{_DETECT} {{VIDEO}} --show"),
    "detector valid": _Command("DATA CFG WEIGHTS", f"{_DETECT} LIST --coco-json results.json"),
    "detector map": _Command("DATA CFG WEIGHTS", f"eval {_MODEL} {{DATA}} --no-clip"),
    "detector recall": _Command("DATA CFG WEIGHTS", f"eval {_MODEL} {{DATA}}"),
    "detector train": _Command("DATA CFG WEIGHTS", f"train {_MODEL} --data {{DATA}} --out FOLDER"),
    "detector calc_anchors": _Command("DATA", "new CFG --names {DATA} --anchors {DATA} -o new.cfg"),
    "classifier predict": _Command(
        "DATA CFG WEIGHTS IMAGE", f"classify {_MODEL} --names {{DATA}} {{IMAGE}}"
    ),
    "partial": _Command("CFG WEIGHTS OUT N", f"export {_MODEL} --layers {{N}} {{OUT}}"),
    "detect": _Command("CFG WEIGHTS IMAGE", f"detect {_MODEL} {{IMAGE}}"),
    "yolo test": _Command("CFG WEIGHTS IMAGE", f"detect {_MODEL} {{IMAGE}}"),
    "coco test": _Command("CFG WEIGHTS IMAGE", f"detect {_MODEL} {{IMAGE}}"),
}
# Darknet's flags that take a value, and ours. Some have none, as what they ask for is the default.
_WITH_VALUE = {
    "-thresh": "--conf {}",
    "-iou_thresh": "--match-iou {}",
    "-out": "--darknet-json {}",
    "-i": "--device cuda:{}",
    "-t": "--top {}",
    "-out_filename": "--out FOLDER",
    **dict.fromkeys(["-c", "-gpus", "-points", "-width", "-height", "-num_of_clusters"], ""),
    **dict.fromkeys(["-hier", "-prefix", "-json_port", "-mjpeg_port"], ""),
}
_SWITCHES = {
    "-letter_box": "--letterbox",
    "-save_labels": "--labels FOLDER",
    "-nogpu": "--device cpu",
    **dict.fromkeys(["-dont_show", "-ext_output", "-map", "-clear", "-show", "-benchmark"], ""),
}


def advice_for(words: Sequence[str]) -> str:
    """What to type in place of these, or nothing if they are not Darknet's."""
    given, flags, rest = [], {}, iter(words)
    for word in rest:
        if word in _WITH_VALUE or word in _SWITCHES:
            flags[word] = next(rest, "N") if word in _WITH_VALUE else ""
        elif not word.startswith("-"):
            given.append(word)
    name = next((one for one in _COMMANDS if given[: len(one.split())] == one.split()), "")
    arguments = given[len(name.split()) :]
    is_ours = any(word.startswith("--") for word in words)
    if name == "detect" and (is_ours or not "".join(arguments[:1]).endswith(".cfg")):
        name = ""
    if not name:
        known = [f"{flag} is {ours.split()[0]}" for flag in flags if (ours := _ours(flag, ""))]
        is_darknets = flags or given[:1] in (["detector"], ["classifier"], ["yolo"], ["coco"])
        return f"{''.join(f'Here, {one}. ' for one in known)}See {PAGE}." * bool(is_darknets)
    takes, ours = _COMMANDS[name]
    values = {key: key for key in takes.split()} | {"VIDEO": flags.get("-c", "0")}
    values |= dict(zip(takes.split(), map(shlex.quote, arguments), strict=False))
    if "-dont_show" in flags:
        ours = ours.removesuffix(" --show")
    options = filter(None, (_ours(*flag) for flag in flags.items()))
    line = " ".join(["darknet-py", ours.format(**values), *options])
    return (
        f"That is Darknet's command. Here it is:\n  {line}\n{PAGE} has the others, and their flags."
    )


def _ours(flag: str, value: str) -> str:
    return (_WITH_VALUE | _SWITCHES)[flag].format(shlex.quote(value))
