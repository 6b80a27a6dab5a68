import hashlib
import socket
import threading
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

import make_cfgs
from darknet_py import DarknetError, Detector, parse_cfg, parse_cfg_text, zoo
from darknet_py.formats.names import read_names
from tests.support import SCENE, model_files, records, run, shared


@pytest.mark.parametrize("name", zoo.MODELS)
def test_bundled_cfgs_are_what_the_script_writes(name):
    assert zoo.MODELS[name].cfg.read_text() == make_cfgs.cfg_text(name)


@pytest.mark.parametrize("name", [name for name, model in zoo.MODELS.items() if model.urls])
def test_bundled_cfgs_are_the_official_networks_and_settings(name):
    ours, official = (
        parse_cfg(zoo.MODELS[name].cfg),
        parse_cfg(shared("conformance", "zoo", name, "model.cfg")),
    )
    if name == "yolov3-tiny":
        assert ours != official
        official = parse_cfg_text(
            official.with_layers(replace(official.layers[23], mask=(1, 2, 3))).to_cfg()
        )
    assert ours == official

    def settings(network, index):
        options = network.parts[index].section.options.values()
        # Layer numbers were compared above, where they are absolute.
        return {
            o.key: o.word if o.word[0].isalpha() else o.numbers()
            for o in options
            if o.key != "layers"
        }

    for index in range(len(ours.parts)):
        assert settings(ours, index) == settings(official, index)


def test_coco_names_are_darknets():
    assert read_names(zoo.COCO_NAMES) == read_names(shared("data", "coco-val", "coco.names"))


def test_a_bundled_cfg_takes_a_users_weights():
    weights, dog = model_files("yolov4-tiny")[1], shared("data", "photos", "dog.jpg")
    (record,) = records(
        run("detect", "--model", "yolov4-tiny", "--weights", weights, dog, "--json")
    )
    assert [one["label"] for one in record["detections"]] == ["dog", "truck", "bicycle", "car"]


def test_a_missing_cfg_is_not_replaced_and_a_mistyped_name_is_corrected():
    message = run("detect", "--cfg", "yolov3.cfg", "--weights", "x", SCENE, status=1).stderr
    assert "--model yolov3 --weights FILE" in message
    assert (
        "Did you mean yolov4-tiny?"
        in run("detect", "--model", "yolo4-tiny", SCENE, status=2).stderr
    )


@pytest.fixture
def mirrors(tmp_path, monkeypatch):
    """The codes model as if fetched: from a dead port, three bad places and a good one."""
    weights, asked = zoo.MODELS["codes"].weights.read_bytes(), []
    for folder, data in (("page", b"<html>"), ("altered", weights[:-1] + b"?"), ("good", weights)):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "codes.weights").write_bytes(data)

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            asked.append(self.path)

    with (
        ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as server,
        socket.socket() as dead,
    ):
        dead.bind(("127.0.0.1", 0))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        folders = [
            f"http://127.0.0.1:{server.server_port}/{name}/"
            for name in ("none", "page", "altered", "good")
        ]
        folders.insert(0, f"http://127.0.0.1:{dead.getsockname()[1]}/")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setitem(
            zoo.MODELS,
            "codes",
            zoo.Bundled(
                "codes", "", len(weights), hashlib.sha256(weights).hexdigest(), tuple(folders)
            ),
        )
        yield asked
        server.shutdown()


def test_weights_are_fetched_from_each_address_in_turn_and_only_once(mirrors):
    assert (
        Detector.from_name("codes").names == Detector.from_name("codes").names == ("qr", "barcode")
    )
    assert [path.split("/")[1] for path in mirrors] == ["none", "page", "altered", "good"]
    assert "cached" in run("models").stdout.splitlines()[1]


def test_a_failed_fetch_says_which_file_to_put_where(mirrors, tmp_path):
    model = zoo.MODELS["codes"]
    with pytest.raises(DarknetError, match=r"(?s)404.*SHA-256.*put it at .*cache.codes\.weights"):
        zoo.fetch_weights(replace(model, folders=model.folders[:-1]))
    assert not list((tmp_path / "cache").iterdir())
