"""Every engine against real Darknet's outputs: on small cases, and on 59 upstream networks."""

import pytest
import torch

from darknet_py import DarknetGraph
from darknet_py.layers import SECTIONS
from darknet_py.weights import weights_bytes
from tests import make_case
from tests.conformance import LAYER_CASES, Case
from tests.support import DATA, ENGINES, GPU_PATH, is_available, open_detector, shared, shared_names


def check_graph(case):
    network, expected = case.network, case.expected
    assert [layer.kind for layer in network.layers] == case.facts["layer_types"]
    assert (
        weights_bytes(network)
        == case.facts["weights_bytes"] + 8 - case.facts["header"]["seen_bytes"]
    )
    graph = DarknetGraph(network).eval()
    graph.load_weights(case.weights)

    def forward(frame, state):
        if frame is case.image:
            for module in graph.layers:
                module.register_forward_hook(check_layer)
        return graph(torch.from_numpy(frame), state=state)

    def check_layer(module, inputs, output):
        if expected["layer_compare"][index := module.layer.index]:
            assert (
                output.shape[1:]
                == network.nodes[index].shape
                == tuple(expected["layer_shape"][index])
            )
            got = output.numpy().ravel()[expected["layer_index"][index]]
            case.assert_close(got, expected["layer_value"][index], f"layer {index}")

    with torch.no_grad():
        outputs = case.run(forward, "graph")
        if network.heads:
            case.check_rows(graph.decode(outputs)[0].numpy(), "graph")
    return graph


def check_engine(case, engine):
    detector = open_detector(engine, case.network, case.weights)
    case.check_detector(detector)
    if case.network.heads and engine.endswith("cuda"):  # it decodes on the device
        heads = [torch.from_numpy(output).cuda() for output in case.run(detector.forward, engine)]
        case.check_rows(detector.engine.graph.decode(heads)[0].cpu().numpy(), engine)


@pytest.mark.parametrize("name", LAYER_CASES)
def test_graph_matches_darknet_and_saves_the_same_bytes(name, tmp_path):
    case = Case(DATA / "layers" / name, tmp_path)
    check_graph(case).save_weights(tmp_path / "again.weights")
    assert (tmp_path / "again.weights").read_bytes() == case.weights.read_bytes()


@pytest.mark.parametrize("engine", [*ENGINES, GPU_PATH])
@pytest.mark.parametrize("name", LAYER_CASES)
def test_engine_matches_darknet(name, engine, tmp_path):
    check_engine(Case(DATA / "layers" / name, tmp_path), engine)


@pytest.mark.parametrize(
    ("zoo", "name"),
    [
        (zoo, name)
        for zoo in ("zoo", "zoo-more")
        for name in shared_names(f"conformance/{zoo}", "*")
    ],
)
def test_upstream_network_matches_darknet(zoo, name, tmp_path):
    case = Case(shared("conformance", zoo, name), tmp_path)
    try:
        check_graph(case)
        for engine in filter(is_available, ENGINES):
            check_engine(case, engine)
    finally:
        case.weights.unlink()  # together they take 11 GB


def test_every_section_has_a_case():
    covered = {
        kind
        for name in LAYER_CASES
        for kind in make_case.load_case(DATA / "layers" / name)["layer_types"]
    }
    assert {layer.kind for layer in SECTIONS.values()} - covered == {"contrastive"}
