import weakref

import pytest
import torch
from torch import nn

from darknet_py import DarknetError, DarknetGraph, parse_cfg_text
from tests.support import TINY_FILES


def loaded(**size):
    graph = DarknetGraph.from_cfg(TINY_FILES[0], **size)
    graph.load_weights(TINY_FILES[1])
    return graph.eval()


def test_it_is_an_ordinary_module():
    graph, other, seen = loaded(), DarknetGraph.from_cfg(TINY_FILES[0]).eval(), []
    for module in graph.modules():
        if isinstance(module, nn.Conv2d | nn.BatchNorm2d):
            module.register_forward_hook(lambda module, *_: seen.append(type(module)))
    other.load_state_dict(graph.state_dict())
    images = torch.rand(3, 3, 64, 64)
    rows = graph.decode(graph(images))
    assert (seen.count(nn.Conv2d), seen.count(nn.BatchNorm2d)) == (5, 3)
    torch.testing.assert_close(other.decode(other(images[1:2]))[0], rows[1])
    rows.sum().backward()
    assert all(parameter.grad.any() for parameter in graph.parameters())


def test_an_input_of_another_size_decodes_as_that_size():
    graph, wide, images = loaded(), loaded(width=96, height=48), torch.rand(1, 3, 48, 96)
    torch.testing.assert_close(graph.decode(graph(images)), wide.decode(wide(images)))


def test_an_output_is_freed_after_its_last_reader():
    graph, outputs, alive = loaded(), [], []

    def watch(module, inputs, output):
        alive.append([n for n, earlier in enumerate(outputs) if earlier() is not None])
        outputs.append(weakref.ref(output))

    for module in graph.layers:
        module.register_forward_hook(watch)
    with torch.no_grad():
        graph(torch.rand(1, 3, 64, 64))
    # Layer 8 joins layers 7 and 2. Layers 4 and 5 are one tensor, the first head's input.
    assert alive[8:10] == [[2, 4, 5, 7], [4, 5, 8]]


def test_a_classifier_gives_probabilities_and_no_boxes():
    graph = DarknetGraph(
        parse_cfg_text("[net]\nwidth=4\nheight=4\nchannels=3\n[avgpool]\n[softmax]\n[cost]")
    )
    images = torch.rand(2, 3, 4, 4)
    torch.testing.assert_close(graph(images), [images.mean((2, 3)).softmax(1)])
    with pytest.raises(DarknetError, match="classify"):
        graph.decode(graph(images))
