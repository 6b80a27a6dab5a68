"""Typed layers are the only truth, and a pass leaves its input alone."""

import copy
import warnings
from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from darknet_py import DarknetError, DarknetGraph, parse_cfg, parse_cfg_text
from darknet_py.folding import fold_batch_norm
from darknet_py.layers import SECTIONS, Layer
from darknet_py.layers.convolution import Convolution, Window
from darknet_py.training.augment import Augmentation
from darknet_py.weights import Weights, read_weights, write_weights
from tests.support import ENGINES, TINY_FILES, open_detector, random_weights

NET = "[net]\nwidth=6\nheight=6\nchannels=2\n"
IMAGES = np.random.default_rng(0).normal(size=(1, 2, 6, 6)).astype(np.float32)


@pytest.mark.parametrize("engine", ENGINES)
def test_an_engine_runs_a_replaced_value(engine):
    network = parse_cfg_text(NET + "[conv]\nbatch_normalize=1\nactivation=leaky")
    network = network.with_layers(replace(network.layers[0], activation="tanh"))
    one, zero = np.ones(1, np.float32), np.zeros(1, np.float32)
    tensors = {"kernel": np.ones((1, 2, 1, 1), np.float32), "bias": zero, "mean": zero}
    weights = Weights({0: {**tensors, "scale": one, "variance": one}})
    (got,) = open_detector(engine, network, weights).forward(IMAGES)
    np.testing.assert_allclose(got, np.tanh(IMAGES.sum(1, keepdims=True)), atol=1e-4)


def test_the_written_cfg_has_replaced_values_and_keeps_the_rest():
    network = parse_cfg_text(NET + "burn_in=7\n[conv]\npad=1\n[conv]\n[route]\nlayers=-1")
    changed = network.resized(8, None).with_layers(
        replace(network.layers[0], pad=False, filters=3, activation="tanh")
    )
    text = changed.to_cfg()
    assert parse_cfg_text(text) == changed != network
    assert "burn_in=7" in text and "layers=-1" in text and "pad" not in text


def test_a_pass_repeats_no_warning():
    with pytest.warns(UserWarning, match="anchors has 1"):
        network = parse_cfg_text(NET + "[conv]\nfilters=6\n[yolo]\nclasses=1\nanchors=3")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert network.resized(9, 9).with_classes(4).layers[0].filters == 9


def test_a_fault_in_a_training_key_waits_for_training():
    network = parse_cfg_text(NET + "hue=a little\n[conv]")
    with pytest.raises(DarknetError, match=":5: hue=alittle"):
        Augmentation.of(network)
    assert Augmentation.of(replace(network, net=replace(network.net, hue=0.2))).hue == 0.2


def test_folding_leaves_its_input_alone():
    network = parse_cfg(TINY_FILES[0])
    weights = read_weights(network, TINY_FILES[1])
    before = copy.deepcopy(weights.tensors)
    plain, folded = fold_batch_norm(network, weights)
    assert {name for own in folded.tensors.values() for name in own} == {"kernel", "bias"}
    assert network.layers[0].batch_normalize and not plain.layers[0].batch_normalize
    np.testing.assert_equal(weights.tensors, before)


@dataclass(frozen=True, kw_only=True)
class Gated(Layer):
    """A section that no engine has heard of, with two convolutions."""

    kind = "gated"
    normalized: bool = True

    def convolutions(self, source):
        wide = Convolution(2, 2, 3, Window(padding=2, dilation=2), self.normalized, "wide")
        return [wide, Convolution(2, 2, name="gate")]

    def folded(self):
        return replace(self, normalized=False)

    def forward(self, ops, x):
        return ops.convolve(x, "wide") * ops.sigmoid(ops.convolve(x, "gate"))


@pytest.mark.parametrize("engine", ENGINES)
def test_a_layer_may_have_several_convolutions(engine, monkeypatch):
    monkeypatch.setitem(SECTIONS, "gated", Gated)
    network = parse_cfg_text(NET + "[gated]")
    write_weights(network, weights := random_weights(network), "x.weights")
    x, own = torch.tensor(IMAGES), {k: torch.tensor(v) for k, v in weights.tensors[0].items()}
    norm = [own[f"wide.{role}"] for role in ("mean", "variance", "scale", "bias")]
    wide = F.batch_norm(F.conv2d(x, own["wide.kernel"], padding=2, dilation=2), *norm)
    expected = wide * F.conv2d(x, own["gate.kernel"], own["gate.bias"]).sigmoid()
    graph = DarknetGraph(network).eval()
    graph.load_weights("x.weights")
    torch.testing.assert_close(graph(x)[0], expected)
    (got,) = open_detector(engine, network, "x.weights").forward(IMAGES)
    np.testing.assert_allclose(got, expected, atol=1e-5)
