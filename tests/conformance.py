"""A network with real Darknet's outputs, and the checks against them that need only NumPy."""

from pathlib import Path

import numpy as np

from darknet_py import parse_cfg
from darknet_py.decoding import NumpyMath, decode_where
from tests import make_case

LAYERS = Path(__file__).with_name("data") / "layers"
LAYER_CASES = sorted(path.name for path in LAYERS.iterdir())


class Case:
    def __init__(self, folder, scratch):
        self.facts = make_case.load_case(folder)
        self.expected = np.load(folder / "expected.npz")
        self.network = parse_cfg(folder / "model.cfg", **self.facts["net_override"])
        first = self.facts["input"]
        self.frames = [
            make_case.make_input({"input": first | {"seed": first["seed"] + n}}, verify=False)
            for n in range(self.facts.get("frames", 1))
        ]
        self.image = self.frames[-1]
        self.weights = scratch / "model.weights"
        make_case.write_weights(self.facts, self.weights)

    def assert_close(self, got, expected, what):
        tolerance = self.facts["tolerance"]
        np.testing.assert_allclose(
            got, expected, tolerance, tolerance, equal_nan=False, err_msg=what
        )

    def run(self, forward, who):
        """Feed the frames in turn, check the outputs of each, and return the last one's."""
        state = {}
        for n, frame in enumerate(self.frames):
            outputs = forward(frame, state=state)
            self.check_outputs(outputs, who, f"frame{n}_" * (frame is not self.image))
        return outputs

    def check_outputs(self, outputs, who, frame=""):
        # A classifier's case also holds the softmax's input, which is not a result.
        first = len(self.facts["outputs"]) - len(outputs)
        for k, output in enumerate(outputs, first):
            got = np.asarray(output).ravel()[self.expected[f"out{k}_index"]]
            self.assert_close(
                got, self.expected[f"{frame}out{k}_value"], f"{who}: {frame}output {k}"
            )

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

    def check_detector(self, detector):
        network, engine = self.network, str(detector.engine.runtime)
        outputs = self.run(detector.forward, engine)
        if network.heads:
            entries = [
                head.by_anchor(NumpyMath(), raw[0])
                for head, raw in zip(network.heads, outputs, strict=True)
            ]
            rows = [
                decode_where(head, one, np.ones(one.shape[:3]), (network.width, network.height))
                for head, one in zip(network.heads, entries, strict=True)
            ]
            self.check_rows(np.concatenate(rows), engine)
