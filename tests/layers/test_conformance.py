"""Every engine against real Darknet's outputs: on small cases, and on 49 upstream networks."""

import pytest

from darknet_py.layers import SECTIONS
from tests import make_case
from tests.conformance import LAYER_CASES, Case
from tests.support import DATA, ENGINES, GPU_PATH, is_available, shared, shared_names


@pytest.mark.parametrize("name", LAYER_CASES)
def test_graph_matches_darknet_and_saves_the_same_bytes(name, tmp_path):
    case = Case(DATA / "layers" / name, tmp_path)
    case.check_graph().save_weights(tmp_path / "again.weights")
    assert (tmp_path / "again.weights").read_bytes() == case.weights.read_bytes()


@pytest.mark.parametrize("engine", [*ENGINES, GPU_PATH])
@pytest.mark.parametrize("name", LAYER_CASES)
def test_engine_matches_darknet(name, engine, tmp_path):
    Case(DATA / "layers" / name, tmp_path).check_engine(engine)


@pytest.mark.parametrize("name", shared_names("conformance/zoo", "*"))
def test_upstream_network_matches_darknet(name, tmp_path):
    case = Case(shared("conformance", "zoo", name), tmp_path)
    try:
        case.check_graph()
        for engine in filter(is_available, ENGINES):
            case.check_engine(engine)
    finally:
        case.weights.unlink()  # together they take 9 GB


def test_every_section_has_a_case():
    covered = {
        kind
        for name in LAYER_CASES
        for kind in make_case.load_case(DATA / "layers" / name)["layer_types"]
    }
    assert {layer.kind for layer in SECTIONS.values()} - covered == {"contrastive"}
