"""Random networks against torch, in guarded memory, with each choice of the planner forced."""

import os
import pickle
from contextlib import ExitStack
from random import Random
from unittest import mock

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from darknet_py import DarknetError, DarknetGraph, Detector, parse_cfg_text
from darknet_py.engines.native.kernels import direct, tiling
from darknet_py.engines.native.kernels.block import Block, most_rows
from darknet_py.engines.native.kernels.toom import Scheme
from darknet_py.engines.native.targets import host_targets
from darknet_py.fitting import Fit
from tests.engines.native.guards import guarded_copy, guarding
from tests.networks import BODY, cfg_sections, keys, render, several
from tests.support import random_weights

channels = st.integers(1, 70) | st.sampled_from([4, 8, 16, 32, 48, 64, 96, 136])
activation = st.sampled_from(["linear", "leaky", "leaky", "mish"])
padding = st.sampled_from([1, 1, 1, 0, 2, 5])
stride = st.sampled_from([1, 1, 2])


@st.composite
def convolutions(draw, inputs):
    kind = draw(st.sampled_from(["3x3", "3x3", "1x1", "depthwise", "grouped", "odd"]))
    values = {"filters": draw(channels), "activation": draw(activation)}
    if kind != "1x1":
        values |= {"size": 3, "padding": draw(padding), "stride": draw(stride)}
    if kind == "depthwise":
        values |= {"filters": inputs, "groups": inputs, "size": draw(st.integers(1, 8))}
    if kind == "grouped":
        groups = draw(st.sampled_from([n for n in range(1, inputs + 1) if inputs % n == 0]))
        values |= {"groups": groups, "filters": groups * draw(st.integers(1, 140 // groups + 1))}
    if kind == "odd":
        small = st.integers(1, 3)
        values |= draw(keys(size=st.integers(1, 5), stride_x=small, stride_y=small))
        values |= draw(st.sampled_from([{}, {}, {"size": 3, "pad": 1, "dilation": 2}]))
    return values


OTHERS = {
    "maxpool": st.just({"size": 2, "stride": 2}) | BODY["maxpool"],
    "route": keys({"layers": several}) | BODY["route"],
    "shortcut": keys({"from": several}),
    **{name: BODY[name] for name in ("upsample", "avgpool", "scale_channels", "local_avgpool")},
}


@st.composite
def wide_sections(draw):
    """Few layers, but with the channel counts and sizes at which kernels differ."""
    side = st.integers(1, 31)
    depth = draw(st.sampled_from([1, 3, 3, 4]) | channels)
    sections = [("net", {"width": draw(side), "height": draw(side), "channels": depth})]
    for name in draw(st.lists(st.sampled_from([*OTHERS, *["conv"] * 9]), min_size=2, max_size=7)):
        candidate = [*sections, (name, draw(OTHERS.get(name, convolutions(depth))))]
        try:
            shape = parse_cfg_text(render(candidate)).nodes[-1].shape
        except DarknetError:
            continue  # it does not fit the layers before it
        if shape.size < 150_000:
            sections, depth = candidate, shape.channels
    if len(sections) == 1 or draw(st.booleans()):
        sections.append(("conv", {"filters": 3 * 13, "activation": "linear"}))
        sections.append(("yolo", {"classes": 8, "num": 3, "anchors": "1,1,2,2,3,3"}))
    return sections


def forcing(stack, random):
    """Make the planner choose at random among all that its kernels can do."""

    def block(target, filters, groups=1, halved=False):
        lanes, unit = target.lanes_for(filters), 4 if halved else 1
        vectors = random.randint(1, min(-(-filters // lanes), 2 if halved else 4))
        rows = random.randint(1, min(most_rows(target, vectors), 12) // unit) * unit
        return Block(rows, vectors, lanes)

    def tiles(convolution, size, halved, target, threads):
        stride = convolution.window.stride[0]
        tile = random.choice([n for n in tiling.TILES[stride] if not (halved and n % 2)])
        choice = Scheme(tile, stride), block(target, convolution.filters), random.randint(1, 30)
        return random.choice([None, *(tiling.Tiling(*choice, chunk) for chunk in (0, 16, 64))])

    stack.enter_context(mock.patch.object(direct, "choose_block", block))
    stack.enter_context(mock.patch.object(tiling, "choose_tiling", tiles))
    limit = random.choice([0, 5000, 10**9])
    stack.enter_context(mock.patch("darknet_py.engines.native.planning._CHAIN_WEIGHTS", limit))


def on_machine(stack, random):
    target, cores = random.choice(host_targets()).name, random.choice([1, 2, 2, 3, 7])
    stack.enter_context(mock.patch.dict(os.environ, DARKNET_PY_TARGET=target))
    stack.enter_context(mock.patch("darknet_py.engines.native.engine.usable_cores", lambda: cores))
    at_end = random.random() < 0.7
    stack.enter_context(guarding(at_end, share_slots=random.random() < 0.5))
    return at_end


@given(wide_sections() | wide_sections() | cfg_sections(), st.integers(0, 2**32))
def test_any_network_agrees_with_torch_and_stays_in_its_memory(sections, seed):
    network, random = parse_cfg_text(render(sections)), Random(seed)
    weights, graph = random_weights(network), DarknetGraph(network).eval()
    graph.set_weights(weights)
    images = np.random.default_rng(seed).random((2, *network.shape), np.float32)
    with torch.no_grad():
        expected = graph(torch.from_numpy(images))
    with ExitStack() as stack:
        at_end = on_machine(stack, random)
        if forced := random.random() < 0.6:
            forcing(stack, random)
        detector = Detector(network, weights, engine="native")
        if random.random() < 0.2:
            detector = pickle.loads(pickle.dumps(detector))
        outputs = detector.forward(guarded_copy(images, at_end))
    tolerance = 1e-3 if forced else 2e-4
    for got, want in zip(outputs, expected, strict=True):
        np.testing.assert_allclose(got, want, tolerance, tolerance, equal_nan=False)


VIEWS = [
    lambda pixels: pixels,
    lambda pixels: pixels[:, :, ::-1],
    lambda pixels: pixels[::-1],
    lambda pixels: pixels[:, ::-1],
    lambda pixels: pixels[::2, ::2],
    lambda pixels: pixels.transpose(1, 0, 2),
    lambda pixels: np.broadcast_to(pixels[:1], pixels.shape),
    lambda pixels: np.broadcast_to(pixels[:, :, :1], pixels.shape),
    lambda pixels: pixels.transpose(2, 0, 1).copy().transpose(1, 2, 0),
]
length = st.integers(1, 70) | st.integers(1, 700)


@given(
    length, length, st.integers(1, 40), st.integers(1, 40), st.integers(1, 5), st.integers(0, 99)
)
def test_any_picture_is_fitted_as_numpy_does_it(w, h, width, height, depth, seed):
    text = f"[net]\nwidth={width}\nheight={height}\nchannels={depth}\n[dropout]"
    network, random = parse_cfg_text(text), Random(seed + w)
    wider = np.random.default_rng(seed).integers(0, 256, (h, w, depth + random.randint(0, 1)))
    with ExitStack() as stack:
        at_end = on_machine(stack, random)
        pixels = random.choice(VIEWS)(guarded_copy(wider.astype(np.uint8), at_end)[:, :, -depth:])
        sizes = pixels.shape[1::-1], (width, height)
        engine = Detector(network, random_weights(network), engine="native").engine
        for fit in (Fit.of(*sizes, False), Fit.of(*sizes, True), Fit.centre_crop(*sizes)):
            (got,) = engine.outputs([pixels], [fit])
            np.testing.assert_allclose(got.ravel(), fit.apply(pixels).ravel(), atol=1e-6)
