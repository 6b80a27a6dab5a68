"""Every engine against real Darknet's outputs: on small cases, and on 49 upstream networks."""

import numpy as np
import pytest
import torch

from darknet_py import DarknetGraph, parse_cfg
from darknet_py.engines.base import decode_where, split_anchors
from darknet_py.layers import SECTIONS
from darknet_py.weights import weights_bytes
from tests import make_case
from tests.support import DATA, ENGINES, is_available, open_detector, shared, shared_names

LAYER_CASES = sorted(path.name for path in (DATA / "layers").iterdir())


class Case:
    def __init__(self, folder, scratch):
        self.facts = make_case.load_case(folder)
        self.expected = np.load(folder / "expected.npz")
        self.network = parse_cfg(folder / "model.cfg", **self.facts["net_override"])
        self.image = make_case.make_input(self.facts)
        self.weights = scratch / "model.weights"
        make_case.write_weights(self.facts, self.weights)

    def assert_close(self, got, expected, what):
        tolerance = self.facts["tolerance"]
        np.testing.assert_allclose(
            got, expected, tolerance, tolerance, equal_nan=False, err_msg=what
        )

    def check_outputs(self, outputs, who):
        # A classifier's case also holds the softmax's input, which is not a result.
        first = len(self.facts["outputs"]) - len(outputs)
        for k, output in enumerate(outputs, first):
            got = np.asarray(output).ravel()[self.expected[f"out{k}_index"]]
            self.assert_close(got, self.expected[f"out{k}_value"], f"{who}: output {k}")

    def check_rows(self, rows, who):
        network = self.network
        head, anchor, row, column = self.expected["det_index"].T
        anchors, rows_, columns = np.array(
            [[h["anchors"], *h["grid"]] for h in self.facts["heads"]]
        ).T
        starts = np.cumsum([0, *(anchors * rows_ * columns)])
        assert len(rows) == starts[-1]
        picked = rows[starts[head] + (row * columns[head] + column) * anchors[head] + anchor]
        size = [network.width, network.height] * 2
        self.assert_close(picked[:, :4] / size, self.expected["det_box"], f"{who}: boxes")
        self.assert_close(picked[:, 4], self.expected["det_objectness"], f"{who}: objectness")
        self.assert_close(
            network.heads[-1].scores(picked), self.expected["det_scores"], f"{who}: scores"
        )

    def check_graph(self):
        network, expected = self.network, self.expected
        assert [layer.kind for layer in network.layers] == self.facts["layer_types"]
        assert (
            weights_bytes(network)
            == self.facts["weights_bytes"] + 8 - self.facts["header"]["seen_bytes"]
        )
        graph = DarknetGraph(network).eval()
        graph.load_weights(self.weights)

        def check_layer(module, inputs, output):
            if expected["layer_compare"][index := module.layer.index]:
                assert (
                    output.shape[1:]
                    == network.nodes[index].shape
                    == tuple(expected["layer_shape"][index])
                )
                got = output.numpy().ravel()[expected["layer_index"][index]]
                self.assert_close(got, expected["layer_value"][index], f"layer {index}")

        for module in graph.layers:
            module.register_forward_hook(check_layer)
        with torch.no_grad():
            outputs = graph(torch.from_numpy(self.image))
            self.check_outputs(outputs, "graph")
            if network.heads:
                self.check_rows(graph.decode(outputs)[0].numpy(), "graph")
        return graph

    def check_engine(self, engine):
        network = self.network
        detector = open_detector(engine, network, self.weights)
        outputs = detector.forward(self.image)
        self.check_outputs(outputs, engine)
        if network.heads and engine == "cuda":
            heads = [torch.from_numpy(output).cuda() for output in outputs]
            self.check_rows(detector.engine.graph.decode(heads)[0].cpu().numpy(), engine)
        elif network.heads:
            entries = [
                split_anchors(head, raw[0])
                for head, raw in zip(network.heads, outputs, strict=True)
            ]
            rows = [
                decode_where(head, one, np.ones(one.shape[:3]), (network.width, network.height))
                for head, one in zip(network.heads, entries, strict=True)
            ]
            self.check_rows(np.concatenate(rows), engine)


@pytest.mark.parametrize("name", LAYER_CASES)
def test_graph_matches_darknet_and_saves_the_same_bytes(name, tmp_path):
    case = Case(DATA / "layers" / name, tmp_path)
    case.check_graph().save_weights(tmp_path / "again.weights")
    assert (tmp_path / "again.weights").read_bytes() == case.weights.read_bytes()


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("name", LAYER_CASES)
def test_engine_matches_darknet(name, engine, tmp_path):
    Case(DATA / "layers" / name, tmp_path).check_engine(engine)


@pytest.mark.parametrize("name", shared_names("conformance/zoo", "*"))
def test_upstream_network_matches_darknet(name, tmp_path):
    case = Case(shared("conformance", "zoo", name), tmp_path)
    try:
        case.check_graph()
        for engine in filter(is_available, ["torch", "openvino", "winograd", "cuda"]):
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
