"""A network with real Darknet's outputs, and the checks against them."""

import numpy as np
import torch

from darknet_py import DarknetGraph, parse_cfg
from darknet_py.decoding import decode_where
from darknet_py.weights import weights_bytes
from tests import make_case
from tests.support import DATA, open_detector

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

    def recorded_rows(self, rows):
        """Of all the rows, those that the case holds Darknet's values for."""
        head, anchor, row, column = self.expected["det_index"].T
        anchors, rows_, columns = np.array(
            [[h["anchors"], *h["grid"]] for h in self.facts["heads"]]
        ).T
        starts = np.cumsum([0, *(anchors * rows_ * columns)])
        assert len(rows) == starts[-1]
        return rows[starts[head] + (row * columns[head] + column) * anchors[head] + anchor]

    def check_boxes(self, boxes, scores, who):
        size = [self.network.width, self.network.height] * 2
        self.assert_close(boxes / size, self.expected["det_box"], f"{who}: boxes")
        self.assert_close(scores, self.expected["det_scores"], f"{who}: scores")

    def check_rows(self, rows, who):
        picked = self.recorded_rows(rows)
        self.assert_close(picked[:, 4], self.expected["det_objectness"], f"{who}: objectness")
        self.check_boxes(picked[:, :4], self.network.heads[-1].scores(picked), who)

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
        if network.heads and engine.endswith("cuda"):
            heads = [torch.from_numpy(output).cuda() for output in outputs]
            self.check_rows(detector.engine.graph.decode(heads)[0].cpu().numpy(), engine)
        elif network.heads:
            entries = [
                head.split_anchors(raw[0].transpose(1, 2, 0))
                for head, raw in zip(network.heads, outputs, strict=True)
            ]
            rows = [
                decode_where(head, one, np.ones(one.shape[:3]), (network.width, network.height))
                for head, one in zip(network.heads, entries, strict=True)
            ]
            self.check_rows(np.concatenate(rows), engine)
