"""Each target against Darknet, and the values at which fast arithmetic tends to go wrong."""

import numpy as np
import pytest
import torch

from darknet_py import DarknetError, DarknetGraph, Detector, parse_cfg_text
from darknet_py.engines.native.kernels import tiling
from darknet_py.engines.native.kernels.block import Block
from darknet_py.engines.native.kernels.toom import Scheme
from darknet_py.engines.native.targets import host_targets
from darknet_py.layers.activations import ACTIVATIONS
from tests.conformance import LAYER_CASES, Case
from tests.support import DATA, TINY_FILES, model_files, random_weights, shared

TARGETS = [target.name for target in host_targets()]
SCHEMES = [Scheme(tile, stride) for stride, tiles in tiling.TILES.items() for tile in tiles]


@pytest.fixture(params=TARGETS)
def target(request, monkeypatch):
    monkeypatch.setenv("DARKNET_PY_TARGET", request.param)


def both(body, images):
    """The native engine's output and torch's."""
    _, channels, height, width = images.shape
    network = parse_cfg_text(f"[net]\nwidth={width}\nheight={height}\nchannels={channels}\n{body}")
    weights, graph = random_weights(network), DarknetGraph(network).eval()
    graph.set_weights(weights)
    with torch.no_grad():
        (expected,) = graph(torch.tensor(images))
    return Detector(network, weights, engine="native").forward(images)[0], expected.numpy()


def force(monkeypatch, scheme, chunk):
    def choose(convolution, size, halved, target, threads):
        return tiling.Tiling(scheme, Block(4, 2, target.lanes), 6, chunk)

    monkeypatch.setattr(tiling, "choose_tiling", choose)


@pytest.mark.parametrize("name", LAYER_CASES)
def test_each_target_matches_darknet(name, target, tmp_path):
    case = Case(DATA / "layers" / name, tmp_path)
    case.check_detector(Detector(case.network, case.weights, engine="native"))


@pytest.mark.parametrize("name", ["yolov3-tiny", "yolov4"])
def test_each_target_matches_darknet_on_a_whole_network(name, target, tmp_path):
    case = Case(shared("conformance", "zoo", name), tmp_path)
    case.check_detector(Detector(case.network, case.weights, engine="native"))
    case.weights.unlink()


def test_a_target_that_the_processor_lacks_is_refused(monkeypatch):
    monkeypatch.setenv("DARKNET_PY_TARGET", "sse9")
    with pytest.raises(DarknetError, match=r"'sse9'.* generic"):
        Detector(*TINY_FILES, engine="native")


@pytest.mark.parametrize("chunk", [0, 16])
@pytest.mark.parametrize("scheme", SCHEMES, ids=str)
def test_every_tile_is_accurate(scheme, chunk, monkeypatch):
    force(monkeypatch, scheme, chunk)
    images = np.random.default_rng(0).normal(size=(1, 40, 23, 19)).astype(np.float32)
    body = f"[conv]\nfilters=40\nsize=3\npad=1\nstride={scheme.stride}\nactivation=linear"
    np.testing.assert_allclose(*both(body, images), atol=1e-4)


@pytest.mark.parametrize("name", [name for name in ACTIVATIONS if "channels" not in name])
def test_an_activation_is_right_from_tiny_values_to_huge_ones_and_keeps_nan(name):
    sizes = np.concatenate([np.geomspace(1e-6, 1e12, 400), np.arange(0, 100, 0.25)])
    values = np.concatenate([sizes, -sizes, [np.nan]]).astype(np.float32)
    got, expected = both(f"[activation]\nactivation={name}", values.reshape(1, 1, 1, -1))
    np.testing.assert_allclose(got, expected, 1e-5, 1e-6)
    assert np.isnan(got.ravel()[-1])


@pytest.mark.parametrize("body", ["", "[conv]\nfilters=5\nactivation=relu\n"])
def test_pooling_keeps_nan_wherever_it_is_in_the_window(body, target):
    images = np.ones((4, 1, 2, 4), np.float32)
    images[range(4), 0, [0, 0, 1, 1], [0, 1, 0, 1]] = np.nan
    got, _ = both(body + "[maxpool]\nsize=2\nstride=2", images)
    assert np.isnan(got[..., 0]).all() and np.isfinite(got[..., 1]).all()


@pytest.mark.parametrize("bad", [np.inf, np.nan])
def test_a_value_that_is_not_finite_spoils_its_tile_but_gives_no_wrong_number(bad, monkeypatch):
    force(monkeypatch, Scheme(6, 1), 0)
    images = np.ones((1, 32, 24, 24), np.float32)
    images[0, 0, 8, 8] = bad
    got, expected = both("[conv]\nfilters=32\nsize=3\npad=1\nactivation=leaky", images)
    finite = np.isfinite(got)
    np.testing.assert_allclose(got[finite], expected[finite], atol=1e-4)
    assert 9 <= (~finite[0, 0]).sum() <= 36


@pytest.mark.skipif(host_targets()[0].name == "generic", reason="this processor has no such mode")
def test_denormals_are_flushed_for_the_call_only():
    tiny = np.full((1, 1, 1, 4), 1e-40, np.float32)
    assert not both("[upsample]\nstride=1\nscale=2", tiny)[0].any()
    assert (tiny * 2).all()


def test_skipping_class_scores_changes_neither_detections_nor_forward():
    detector, dog = Detector(*model_files("yolov4-tiny")), shared("data", "photos", "dog.jpg")
    assert all(output.objectness for output in detector.engine._program.plan.outputs)
    batch = detector.to_input(dog)[None]
    before = detector.forward(batch)
    detector.detect(shared("data", "coco-val", "images", "000000182021.jpg"), conf=0)
    everything, few = detector.detect(dog, conf=1e-4), detector.detect(dog)
    np.testing.assert_array_equal(few.xyxy, everything[everything.confidence > 0.25].xyxy)
    np.testing.assert_equal(detector.forward(batch), before)
