"""Recurrent, xnor, YOLOv1 and tree networks, through the commands and the Detector."""

import pickle
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch

from darknet_py import DarknetError, DarknetGraph, Detector, darknet, dnn, parse_cfg_text
from darknet_py.engines.native.kernels import tiling
from tests.conformance import LAYERS, Case
from tests.support import (
    ENGINES,
    GPU_PATH,
    SCENE,
    assert_same_detections,
    open_detector,
    random_weights,
    records,
    run,
)
from tests.training.shapes import write_shapes
from tests.videos import write_video


def opened(name):
    case = Case(LAYERS / name, Path.cwd())
    return case, ["--cfg", LAYERS / name / "model.cfg", "--weights", case.weights]


@pytest.mark.parametrize("engine", [*ENGINES, GPU_PATH])
@pytest.mark.parametrize("name", ["crnn", "conv-lstm-peephole"])
def test_each_video_runs_in_order_from_a_state_of_zero(name, engine):
    case, _ = opened(name)
    detector = open_detector(engine, case.network, case.weights)
    write_video("v.mkv", 12)
    results = list(detector.stream(["v.mkv", SCENE, "v.mkv", SCENE], 0, 1, clip=False, batch=4))

    graph, state = DarknetGraph(case.network).eval().requires_grad_(False), {}
    graph.load_weights(case.weights)
    frames = [found.original.pixels() for found in results[:12]]
    for pixels, first, second in zip(frames, results, results[13:], strict=False):
        rows = graph.decode(graph(torch.from_numpy(detector.to_input(pixels))[None], state=state))
        expected = np.sort(case.network.heads[0].scores(rows[0]).numpy(), None)[::-1]
        np.testing.assert_allclose([first.confidence, second.confidence], [expected] * 2, atol=1e-4)
    alone = [detector.detect(pixels, 0, 1).confidence for pixels in (SCENE, frames[5])]
    np.testing.assert_allclose([results[n].confidence for n in (12, 25)], [alone[0]] * 2, atol=1e-4)
    np.testing.assert_allclose(detector.detect(frames, 0, 1)[5].confidence, alone[1], atol=1e-4)
    assert np.abs(results[5].confidence - alone[1]).max() > 0.005


def test_the_command_and_the_darknet_module_keep_the_state():
    case, model = opened("crnn")
    write_video("v.mkv", 6)
    printed = records(run("detect", *model, "v.mkv", "--json", "--no-clip"))
    results = list(Detector(case.network, case.weights).stream("v.mkv", clip=False))
    net = darknet.load_net_custom(model[1], case.weights)
    for record, found in zip(printed, results, strict=True):
        assert_same_detections(record["detections"], found.to_dict()["detections"])
        theirs = darknet.detect_image(net, ["0", "1", "2"], found.original.pixels(), 0.25)
        assert float(theirs[-1][1]) == pytest.approx(100 * found.confidence[0], abs=0.01)
    assert "recurrent detector" in run("inspect", model[1]).stdout


@pytest.mark.parametrize("engine", ENGINES)
def test_each_item_of_a_batch_has_its_own_state(engine):
    case, _ = opened("conv-lstm")
    detector = pickle.loads(pickle.dumps(open_detector(engine, case.network, case.weights)))
    state = {}
    for frame, other in zip(case.frames, case.frames[::-1], strict=True):
        (both,) = detector.forward(np.vstack([other, frame]), state=state)
    case.check_outputs([both[1]], engine)
    with pytest.raises(DarknetError, match="empty dictionary"):
        detector.forward(frame, state=state)


@pytest.mark.parametrize("name", ["crnn-shortcut", "conv-lstm-constrain", "xnor", "detection"])
def test_the_command_exports_them(name):
    case, model = opened(name)
    assert "and checked it" in run("export", *model, "m.onnx", "--layout", "raw").stderr
    assert all(x.shape[0] == "batch" for x in onnxruntime.InferenceSession("m.onnx").get_inputs())
    run("export", *model, "m.pt"), run("export", "--weights", "m.pt", "again.weights")
    assert Path("again.weights").read_bytes() == case.weights.read_bytes()


@pytest.mark.parametrize("name", ["detection", "detection-softmax", "region-classfix"])
@pytest.mark.parametrize("engine", [*ENGINES, GPU_PATH])
def test_detect_keeps_darknets_scores(name, engine):
    case, _ = opened(name)
    picture = (case.image[0].transpose(1, 2, 0) * 255).round().astype(np.uint8)
    found = open_detector(engine, case.network, case.weights).detect(picture, 0.05, 1, rgb=True)
    expected = np.sort(case.expected["det_scores"], None)[::-1]
    count = (expected > 0.05).sum()
    assert len(found) >= count > 0 and (found.xyxy[:, 2:] >= found.xyxy[:, :2]).all()
    np.testing.assert_allclose(
        found.confidence[: min(count, 20)], expected[: min(count, 20)], atol=1e-3
    )


def test_yolov1_exports_with_boxes():
    assert "and checked it" in run("export", *opened("detection")[1], "m.onnx").stderr


def test_classify_multiplies_along_the_tree():
    case, _ = opened("softmax-tree")
    detector = Detector(case.network, case.weights)
    shares = detector.forward(detector.to_input(SCENE)[None])[0][0].tolist()
    lines = (LAYERS / "softmax-tree" / "classes.tree").read_text().splitlines()
    for index, parent in enumerate(int(line.split()[1]) for line in lines):
        shares[index] *= shares[parent] if parent >= 0 else 1
    guesses = detector.classify(SCENE, top=12)
    assert [one.confidence for one in guesses] == pytest.approx(sorted(shares)[::-1], abs=1e-5)


def test_no_winograd_up_to_the_last_xnor_layer(monkeypatch):
    conv = "[convolutional]\nfilters={}\nsize=3\npad=1\nxnor={}\n"
    text = "[net]\nwidth=26\nheight=26\nchannels=64\n"
    network = parse_cfg_text(text + "".join(conv.format(64 * n, int(n == 2)) for n in (1, 2, 3)))
    asked = []
    monkeypatch.setattr(tiling, "choose_tiling", lambda one, *_: asked.append(one.filters))
    Detector(network, random_weights(network), engine="native")
    assert asked == [192]


@pytest.mark.parametrize(
    ("name", "args", "message"),
    [
        ("crnn", ["detect", SCENE, "--tile"], "cannot be kept across tiles"),
        ("crnn", ["detect", SCENE, "--precision=int8", "--calibration", SCENE], "int8"),
        ("xnor", ["detect", SCENE, "--precision=bf16"], "need fp32"),
        ("detection", ["detect", SCENE, "--size=48"], "only the size in its cfg"),
        ("crnn", ["train", "--data=train.txt", "--out=run"], "[crnn] cannot be trained"),
        ("xnor", ["train", "--data=train.txt", "--out=run"], "binary convolution cannot be"),
    ],
)
def test_what_they_cannot_do_is_refused(name, args, message):
    write_shapes(12), Path("obj.names").unlink()
    assert message in run(*args, *opened(name)[1], status=None).stderr


def test_the_opencv_stand_in_has_no_place_for_state():
    with pytest.raises(DarknetError, match="recurrent network is not covered"):
        dnn.readNetFromDarknet(LAYERS / "crnn" / "model.cfg")


@pytest.mark.parametrize("section", ["[rnn]", "[gru]", "[crnn]"])
def test_a_text_network_is_refused_as_such(section):
    with pytest.raises(DarknetError, match="network for text"):
        parse_cfg_text(f"[net]\ninputs=256\ntime_steps=576\n{section}\noutput=1024\n[softmax]")
