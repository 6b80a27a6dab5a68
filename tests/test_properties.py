"""What must hold for any cfg."""

import numpy as np
import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st

from darknet_py import DarknetError, DarknetGraph, Network, parse_cfg, parse_cfg_text
from darknet_py.layers import SECTIONS
from darknet_py.weights import read_weights, weights_bytes
from tests.networks import BODY, HEADS, cfg_sections, render
from tests.support import ENGINES, TINY_FILES, is_available, open_detector, random_weights


def test_the_generator_knows_every_section():
    assert {*BODY, *HEADS} == {layer.kind for layer in SECTIONS.values()}


@given(cfg_sections())
def test_a_network_prints_and_parses_to_itself(sections):
    network = parse_cfg_text(render(sections))
    assert parse_cfg_text(network.to_cfg()) == network


@given(cfg_sections())
def test_predicted_shapes_and_sizes_are_those_of_the_running_module(tmp_path, sections):
    network = parse_cfg_text(render(sections))
    graph, shapes = DarknetGraph(network).eval(), []
    for module in graph.layers:
        module.register_forward_hook(lambda module, inputs, output: shapes.append(output.shape))
    graph(torch.rand(2, *network.shape))
    assert shapes == [(2, *node.shape) for node in network.nodes]
    floats = sum(
        t.numel() for t in (*graph.parameters(), *graph.buffers()) if t.is_floating_point()
    )
    graph.save_weights(tmp_path / "saved.weights")
    assert 20 + 4 * floats == weights_bytes(network) == (tmp_path / "saved.weights").stat().st_size


# OpenVINO's own convolution gets these wrong.
OVER_PADDED = [
    ("net", {"width": 9, "height": 13, "channels": 1}),
    ("convolutional", {"padding": 1, "stride_y": 2}),
]
NARROW = [
    ("net", {"width": 5, "height": 6, "channels": 1}),
    ("convolutional", {"size": 4, "stride_x": 3}),
]
DEEP = [
    ("net", {"width": 12, "height": 6, "channels": 1}),
    ("convolutional", {"filters": 4, "size": 3, "pad": 1}),
    ("softmax", {}),
    ("maxpool", {"antialiasing": 1, "maxpool_depth": 1}),
]


@settings(max_examples=250)
@given(cfg_sections())
@example(DEEP)
@example(OVER_PADDED)
@example(NARROW)
def test_engines_agree_with_the_plain_graph(sections):
    network = parse_cfg_text(render(sections))
    weights, graph = random_weights(network), DarknetGraph(network).eval()
    graph.set_weights(weights)
    images = np.random.default_rng(0).random((2, *network.shape), np.float32)
    with torch.no_grad():
        expected = graph(torch.from_numpy(images))
    for engine in filter(is_available, ENGINES):
        for got, want in zip(
            open_detector(engine, network, weights).forward(images), expected, strict=True
        ):
            np.testing.assert_allclose(got, want.numpy(), 2e-3, 2e-3, err_msg=engine)


@given(cfg_sections(), st.randoms(use_true_random=False), st.sampled_from(["\n", "\r\n", "\r"]))
def test_spacing_comments_and_line_ends_change_nothing(sections, random, end):
    lines = []
    for line in render(sections).splitlines():
        lines += random.choice([[], [""], ["# [x] a=1"], ["  ; é, 2"]])
        comment = "" if line.startswith("activation=") else random.choice(["", "# 3,4", " ;x=1"])
        lines.append(
            "".join(random.choice(["", "", " ", "\t", "\xa0"]) + char for char in line) + comment
        )
    assert parse_cfg_text(end.join(lines)) == parse_cfg_text(render(sections))


@settings(max_examples=300)
@given(cfg_sections(), st.data())
def test_any_text_gives_a_network_or_an_error(sections, data):
    text = render(sections)
    for _ in range(3):
        start = data.draw(st.integers(0, len(text)))
        piece = data.draw(
            st.text(max_size=6) | st.sampled_from(["0", "-1", "999999999", ",", "\n[yolo]\n"])
        )
        text = text[:start] + piece + text[start + data.draw(st.integers(0, 2)) :]
    try:
        assert isinstance(parse_cfg_text(text, "x.cfg"), Network)
    except DarknetError as error:
        assert str(error).startswith("x.cfg")


@given(st.binary(max_size=600))
def test_any_bytes_are_refused_as_a_cfg_and_as_weights(tmp_path, data):
    (path := tmp_path / "junk").write_bytes(data)
    with pytest.raises(DarknetError, match="junk"):
        parse_cfg(path)
    with pytest.raises(DarknetError, match="junk"):
        read_weights(parse_cfg(TINY_FILES[0]), path)
