"""From a cfg's text to a Network."""

from __future__ import annotations

from collections.abc import Sequence

from darknet_py import limits
from darknet_py.errors import DarknetError, shorten, suggest
from darknet_py.formats.cfg import Section, read_sections, statements
from darknet_py.formats.files import AnyPath, read_text
from darknet_py.layers import INPUT, SECTIONS, Layer
from darknet_py.layers.net import Net
from darknet_py.network import Network, refuse_other_size

_OF_TEXT = ("rnn", "gru", "lstm")
_FAULTS_SHOWN = 5


def _parse_layer(section: Section, index: int) -> Layer:
    name = section.name
    if name in SECTIONS:
        return SECTIONS[name].parse(section, index)
    if name in ("implicit_add", "implicit_mul"):
        raise section.error(f"[{name}] belongs to YOLOR's PyTorch code. Darknet cannot run it.")
    if name in ("net", "network"):
        raise section.error(f"a second [{name}]. Were two cfgs pasted together? Keep one.")
    advice = suggest(name, SECTIONS) or " Is this cfg written for another framework?"
    raise section.error(f"[{shorten(name)}] is not a Darknet section.{advice}")


def _parse_layers(sections: Sequence[Section]) -> tuple[Layer, ...]:
    """Parse each section, and report several different faults at once to save the user rounds."""
    layers = []
    faults: dict[str, str] = {}
    for index, section in enumerate(sections):
        try:
            layers.append(_parse_layer(section, index))
        except DarknetError as error:
            faults.setdefault(str(error).removeprefix(section.path).partition(" ")[2], str(error))
            if len(faults) == _FAULTS_SHOWN:
                break
    if faults:
        raise DarknetError("\n".join(faults.values()))
    return tuple(layer.among(layers) for layer in layers)


def parse_cfg_text(
    text: str, path: str = "<cfg>", *, width: int | None = None, height: int | None = None
) -> Network:
    """Build a network from cfg text. `path` names it in messages and anchors `tree=`."""
    line, first = next(statements(text, path), (1, ""))
    if not "".join(first.split()).startswith(("[net]", "[network]")):
        found = f"starts with '{shorten(first)}'" if first else "is empty"
        raise DarknetError(
            f"{path}:{line}: a Darknet cfg starts with [net], but this {found}. "
            "Is it the right file?"
        )
    _, *sections = read_sections(text, path)
    if not 0 < len(sections) - 1 <= limits.LAYERS:
        raise DarknetError(
            f"{path}: has {len(sections) - 1:,} layers, but a network has from 1 to "
            f"{limits.LAYERS:,}. Is the file whole, and the right one?"
        )
    size = {key: n for key, n in (("width", width), ("height", height)) if n is not None}
    _refuse_text_network(sections)
    net, layers = Net.parse(sections[0].edited(size), INPUT), _parse_layers(sections[1:])
    if any(
        key in (own := sections[0].options) and own[key].word != str(n) for key, n in size.items()
    ):
        refuse_other_size(layers)
    return Network(net, layers)


def _refuse_text_network(sections: Sequence[Section]) -> None:
    net, *layers = sections
    takes_vector = "inputs" in net.options and "width" not in net.options
    culprits = [one for one in layers if one.name in _OF_TEXT] + [net] * takes_vector
    if culprits:
        raise culprits[0].error(
            "this is a network for text or other sequences, and darknet-py runs only those for "
            "images. Run it with Darknet itself."
        )


def read_cfg_text(path: AnyPath) -> str:
    return read_text(path, "a Darknet cfg", limits.CFG_BYTES)


def parse_cfg(path: AnyPath, *, width: int | None = None, height: int | None = None) -> Network:
    """Read and check a .cfg file. `width` and `height` override the cfg's."""
    return parse_cfg_text(read_cfg_text(path), str(path), width=width, height=height)
