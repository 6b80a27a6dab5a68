import gzip
import struct
from dataclasses import replace

import numpy as np
import pytest
import torch

from darknet_py import DarknetError, DarknetGraph, Detector, parse_cfg, parse_cfg_text
from darknet_py.weights import read_starting_weights, read_weights
from tests.support import CLEAN, DATA, FIELD, SCENE, TINY_FILES, assert_same_detections, model_files

NETWORK, GOOD = parse_cfg(TINY_FILES[0]), TINY_FILES[1].read_bytes()
BACKBONE = GOOD[: 20 + 4 * (4 * 4 + 4 * 27 + 4 * 4 + 4 * 36)]  # the first two convolutions


def with_float(position, value):
    return GOOD[: 20 + 4 * position] + struct.pack("<f", value) + GOOD[24 + 4 * position :]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "has 0 bytes.*needs 2,692"),
        (GOOD[:-4], "has 2,688 bytes"),  # not to be taken for the short header
        ((FIELD / "old-header.weights").read_bytes() + b"\1\2\3\4", "has 2,692 bytes.*needs 2,688"),
        (BACKBONE, "(?s)after layer 1.*backbone"),
        ((FIELD / "other.weights").read_bytes(), "(?s)fit classes=5.*filters=20 on line"),
        (with_float(30, float("inf")), "layer 0 holds NaN or infinity in its kernel"),
        (with_float(12, -1), "negative values in its variance"),
        (gzip.compress(GOOD), "archive"),
        (b"\n <HTML><title>404</title>", "HTML"),
        (TINY_FILES[0].read_bytes(), "this is text"),
        (SCENE.read_bytes(), "an image"),
        (b"\x89HDF\r\n" + bytes(99), "Keras"),
    ],
    ids=range(12),
)
def test_a_file_that_does_not_fit_is_explained(tmp_path, data, message):
    (path := tmp_path / "x.weights").write_bytes(data)
    with pytest.raises(DarknetError, match=message):
        read_weights(NETWORK, path)


@pytest.mark.parametrize("name", ["tiny", "old-header", "exported"])
def test_loading_then_saving_gives_the_same_bytes_also_by_way_of_pt(tmp_path, name):
    source = FIELD / f"{name}.weights"
    for step in (tmp_path / "x.pt", tmp_path / "x.weights"):
        graph = DarknetGraph.from_cfg(TINY_FILES[0])
        graph.load_weights(source)
        graph.save_weights(source := step)
    assert source.read_bytes() == (FIELD / f"{name}.weights").read_bytes()


def test_official_weights_survive_a_round_trip(tmp_path):
    cfg, weights = model_files("yolov4-tiny")
    graph = DarknetGraph.from_cfg(cfg)
    graph.load_weights(weights)
    graph.save_weights(tmp_path / "x.weights")
    assert (tmp_path / "x.weights").read_bytes() == weights.read_bytes()


def test_a_long_version_on_a_short_header_reads_the_one_that_fits(tmp_path):
    (path := tmp_path / "x.weights").write_bytes(GOOD[:16] + GOOD[20:])
    found = Detector(TINY_FILES[0], path).detect(SCENE, clip=False)
    assert_same_detections(found.to_dict()["detections"], CLEAN)


def test_a_custom_model_needs_only_classes_and_filters():
    text = (
        TINY_FILES[0]
        .read_text()
        .replace("classes=3", "classes=5")
        .replace("filters=16", "filters=20")
    )
    detector = Detector(parse_cfg_text(text), FIELD / "other.weights")
    assert detector.names == ("0", "1", "2", "3", "4")
    assert [head.shape for head in detector.forward(np.zeros((1, 3, 64, 64)))] == [
        (1, 20, 4, 4),
        (1, 20, 8, 8),
    ]


def test_dontload_is_for_training_only(tmp_path):
    network = NETWORK.with_layers(replace(NETWORK.layers[9], dontload=True))
    (path := tmp_path / "x.weights").write_bytes(GOOD[: -4 * (16 + 16 * 8)])
    assert sorted(read_starting_weights(network, path).tensors) == [0, 1, 3, 4]
    with pytest.raises(DarknetError, match="dontload=1"):
        read_weights(network, path)


class Trap:
    def __reduce__(self):
        return open, ("sprung", "w")


def test_a_pt_file_runs_no_code(tmp_path):
    torch.save({"format": "darknet-py weights", "version": 1, "tensors": Trap()}, "x.pt")
    with pytest.raises(DarknetError, match="not a darknet-py weights file"):
        read_weights(NETWORK, "x.pt")
    assert not (tmp_path / "sprung").exists()


def test_a_pt_file_of_version_1_still_opens():
    found = Detector(TINY_FILES[0], DATA / "stored" / "weights-1.pt").detect(SCENE, clip=False)
    assert_same_detections(found.to_dict()["detections"], CLEAN)


def test_a_pt_file_of_another_version_or_network_is_explained():
    stored = DATA / "stored" / "weights-1.pt"
    with pytest.raises(DarknetError, match=r"tensor 4\.bias .*classes=3"):
        read_weights(NETWORK.with_classes(5), stored)
    torch.save(torch.load(stored) | {"version": 99}, "x.pt")
    with pytest.raises(DarknetError, match=r"version 99.*Upgrade"):
        read_weights(NETWORK, "x.pt")
