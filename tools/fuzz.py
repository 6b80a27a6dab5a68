"""Fuzz the cfg and weights readers, which may raise nothing but DarknetError.

python tools/fuzz.py [-max_total_time=600]
"""

import sys
import tempfile
import warnings
from contextlib import suppress
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["darknet_py"]):
    from darknet_py.errors import DarknetError
    from darknet_py.network import parse_cfg
    from darknet_py.weights import read_starting_weights, read_weights, weights_bytes

DATA = Path(__file__).parents[1] / "tests" / "data"
SEPARATOR = b"@@@@"  # between an input's cfg and its weights


def read(folder: Path, data: bytes) -> None:
    text, _, values = data.partition(SEPARATOR)
    (cfg := folder / "x.cfg").write_bytes(text)
    with suppress(DarknetError):
        network = parse_cfg(cfg)
        # Chance rarely hits the right length, so an odd one is stretched to it.
        size = weights_bytes(network)
        fitted = len(values) % 2 and size < 100_000
        (weights := folder / "x.weights").write_bytes(
            (values * size)[:size] if fitted and len(values) < 200 else values
        )
        with suppress(DarknetError):
            read_weights(network, weights)
        read_starting_weights(network, weights)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch:
        (corpus := Path(scratch, "corpus")).mkdir()
        tiny = (DATA / "field-cases" / "tiny.cfg").read_bytes()
        for n, seed in enumerate([*DATA.rglob("*.cfg"), *DATA.rglob("*.weights")]):
            parts = (
                (seed.read_bytes(), bytes(21))
                if seed.suffix == ".cfg"
                else (tiny, seed.read_bytes())
            )
            (corpus / str(n)).write_bytes(SEPARATOR.join(parts))
        atheris.Setup(
            [*sys.argv, "-timeout=5", str(corpus)], lambda data: read(Path(scratch), data)
        )
        atheris.Fuzz()
