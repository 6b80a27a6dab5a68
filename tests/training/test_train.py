import csv
import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import darknet_py
from darknet_py import parse_cfg
from darknet_py.detection import search
from darknet_py.training import learner
from darknet_py.weights import read_weights
from tests.datasets.exports import FORMS, items_in
from tests.support import DATA, FIELD, TINY_FILES, command, run
from tests.training.shapes import CFG, write_shapes

SHAPES = DATA / "stored" / "shapes.weights"


@pytest.fixture
def train():
    return write_shapes()


def history():
    return list(csv.DictReader(Path("run/history.csv").read_text().splitlines()))


def ap50(weights="run/best.weights"):
    return json.loads(
        run("eval", "--cfg", "run/model.cfg", "--weights", weights, "obj.data", "--json").stdout
    )["ap50"]


def tensors(path="run/last.weights", cfg="run/model.cfg"):
    return read_weights(parse_cfg(cfg), path).tensors


VARIANTS = {
    "plain": CFG,
    "grey, letterboxed, new_coords": CFG.replace("channels=3", "channels=1\nletter_box=1").replace(
        "=linear", "=logistic"
    )
    + "new_coords=1\nscale_x_y=2\n",
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_small_network_learns_drawn_shapes(train, variant):
    Path("shapes.cfg").write_text(VARIANTS[variant])
    result = run(*train, "--epochs", "60")
    assert ap50() > 0.9 and "left" in result.stderr and "best.weights" in result.stdout
    assert len(history()) == 60 and float(history()[-1]["loss"]) < float(history()[0]["loss"]) / 2
    assert all(
        Path("run", name).stat().st_size > 5000
        for name in ("chart.png", "batch.jpg", "report.html")
    )


@pytest.mark.parametrize("halves", [[], ["fp16"]])
def test_other_hardware_learns_in_its_own_precision(train, monkeypatch, halves):
    monkeypatch.setattr(learner, "native_halves", lambda device: halves)
    assert f"in {[*halves, 'fp32'][0]}" in run(*train, "--epochs", "40").stderr and ap50() > 0.8


def test_a_killed_run_resumes_to_the_same_weights(train):
    train += ["--device", "cpu"]
    with subprocess.Popen(
        command(*train, "--epochs", "40"), stderr=subprocess.PIPE, text=True
    ) as process:
        assert any(line.startswith("epoch 3:") for line in process.stderr)
        process.kill()
    assert 3 <= len(history()) < 40
    assert "--resume" in run(*train, status=1).stderr
    assert "epoch 3:" not in run(*train, "--resume").stderr
    assert [row["number"] for row in history()] == [str(n) for n in range(1, 41)]
    run(*train, "--epochs", "40", "--out", "whole")
    np.testing.assert_allclose(
        tensors()[4]["kernel"], tensors("whole/last.weights")[4]["kernel"], atol=1e-6
    )


def test_a_checkpoint_of_version_1_still_resumes(train):
    Path("run").mkdir()
    shutil.copy(DATA / "stored" / "checkpoint-1.pt", "run/checkpoint.pt")
    assert "Resuming after epoch 60" in run(*train, "--resume", "--epochs", "61").stderr
    assert ap50("run/last.weights") > 0.9
    Path("shapes.cfg").write_text(CFG.replace("filters=24", "filters=20"))
    assert "is not the network" in run(*train, "--resume", status=1).stderr


def test_resume_refuses_other_classes_or_data_and_says_when_it_is_finished(train):
    Path("run").mkdir()
    shutil.copy(DATA / "stored" / "checkpoint-2.pt", "run/checkpoint.pt")
    assert "has finished, after 2 epochs" in run(*train, "--resume").stderr
    assert "epoch 3:" in run(*train, "--resume", "--epochs", "3").stderr
    before = {path: path.read_bytes() for path in Path("run").glob("*.weights")}
    assert "has finished, after 3 epochs" in run(*train, "--resume", "--epochs", "3").stderr
    for name, text, message in (
        ("30.txt", "", "other images or labels"),
        ("obj.names", "cat\ndog", "the classes 'square', 'ring', not 'cat', 'dog'"),
    ):
        Path(name).write_text(text)
        told = run(*train, "--resume", "--epochs", "9", status=1).stderr
        assert message in told and "--weights run/last.weights --out NEW" in told
    assert before == {path: path.read_bytes() for path in before}
    assert Path("run/model.names").read_text() == "square\nring\n"


def test_the_rate_is_set_by_lr_and_not_by_the_cfg(train):
    Path("shapes.cfg").write_text(CFG.replace("]", "]\nbatch=64\nlearning_rate=1", 1) + "jitter=.3")
    train += ["--weights", SHAPES, "--epochs", "1", "--freeze", "0"]
    start, moved = tensors(SHAPES, "shapes.cfg")[2]["kernel"], []
    for rate in (1e-5, 1e-4):
        told = run(*train, "--lr", rate, "--out", rate).stderr
        moved.append(
            np.abs(tensors(f"{rate}/last.weights", "shapes.cfg")[2]["kernel"] - start).mean()
        )
    assert moved[1] / moved[0] == pytest.approx(10, rel=0.1)
    assert "not used: batch (use --batch); learning_rate (use --lr); jitter (no option)." in told
    assert "lr is at most 1, not 5" in run(*train, "--lr", "5", status=2).stderr


def test_a_picture_that_fires_everywhere_costs_only_its_own_objects(train, monkeypatch):
    real, calls = search._check_count, iter(range(999))

    def check(groups, settings):
        real(np.zeros(10**6, int) if next(calls) == 5 else groups, settings)

    monkeypatch.setattr(search, "_check_count", check)
    assert "fires everywhere" in run(*train, "--weights", SHAPES, "--epochs", "1").stderr
    assert 0.85 < float(history()[0]["ap50"]) < 0.99


def test_train_and_evaluate_from_python(train, capsys):
    data = FORMS["roboflow_coco"](
        {x: items_in(f"{x}.txt") for x in ("train", "valid")}, ["QR", "x"]
    )
    state = torch.get_rng_state()
    done = darknet_py.train(model="codes", data=data, out="run", epochs=1, width=96, height=64)
    assert "The heads keep their weights for 'QR'." in capsys.readouterr().err
    assert torch.equal(state, torch.get_rng_state())
    detector = darknet_py.Detector(done.cfg, done.best)
    assert detector.names == done.names == ("QR", "x") and detector.network.width == 96
    assert darknet_py.evaluate(detector, data).ap50 == pytest.approx(done.ap50)
    with pytest.raises(TypeError, match="Did you mean epochs"):
        darknet_py.train(model="codes", data=data, out="run", epoch=1)


def test_minutes_end_a_run_and_a_missing_valid_list_is_made(train):
    Path("obj.data").write_text("train=train.txt\nvalid=train.txt")
    assert "held out" in run(*train, "--minutes", "0.001").stderr
    assert len(history()) == 1 and Path("run/best.weights").exists()


def test_nan_stops_the_run_with_the_last_good_weights(train, monkeypatch):
    real, calls = learner.yolo_loss, iter(range(999))
    monkeypatch.setattr(
        learner, "yolo_loss", lambda *args: real(*args) * (np.nan if next(calls) == 20 else 1)
    )
    assert "epoch 3, because the loss became NaN" in run(*train, "--batch", "8", status=1).stderr
    assert len(history()) == 2 and np.isfinite(tensors()[0]["kernel"]).all()


@pytest.mark.parametrize(
    ("size", "message"),
    [(None, "0-3. New: 4-9. Frozen: 0-1."), (20 + 4 * 124, "0. New: 1-9. Frozen: 0.")],
)
def test_a_model_with_other_classes_or_a_backbone_is_a_start(train, size, message):
    run("new", TINY_FILES[0], "--names", "obj.names", "-o", "shapes.cfg", "--force")
    Path("start").write_bytes(TINY_FILES[1].read_bytes()[:size])
    assert message in run(*train, "--weights", "start", "--epochs", "1", "--device", "cpu").stderr
    before, after = tensors(TINY_FILES[1], TINY_FILES[0]), tensors()
    assert all(np.array_equal(before[0][name], after[0][name]) for name in before[0])
    assert not np.array_equal(before[3]["kernel"], after[3]["kernel"])


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("30.txt", "0 .5 .5 .1 .1\n2 .5 .5 .1 .1", "30.txt:2: class 2 is out of range"),
        ("30.txt", "0 40 40 9 9", "30.txt:1: '0 40 40 9 9' looks like pixels"),
        ("train.txt", "30.png\ngone.png", "train.txt:2: the image gone.png is missing"),
        ("train.txt", "30.png\n./1.png", "valid.txt:2: 1.png is in both lists (see train.txt:2)"),
        ("30.png", "?", "train.txt:7: 30.png: is not an image"),
        (
            "shapes.cfg",
            CFG.replace("[yolo]", "[region]"),
            "shapes.cfg:36: a [region] head cannot be trained",
        ),
        ("shapes.cfg", CFG + "new_coords=1", "activation=logistic"),
        ("obj.names", (FIELD / "tiny.names").read_text(), "has 3 names"),
    ],
    ids=range(8),
)
def test_faults_are_found_before_the_first_step(train, name, text, message):
    Path(name).write_text(text)
    assert message in run(*train, status=1).stderr and not Path("run").exists()


# The leader takes longer over its first validation than any other exchange may last.
SLOW_LEADER = """
import functools, time, datetime, torch.distributed as dist
from darknet_py.cli.start import main
from darknet_py.training import loop

limit = datetime.timedelta(seconds=8)
dist.init_process_group = functools.partial(dist.init_process_group, timeout=limit)
pauses, validate = iter([10]), loop.validate
loop.validate = lambda *args: time.sleep(next(pauses, 0)) or validate(*args)
main()
"""


def test_two_processes_train_together_and_wait_for_a_long_validation(train):
    Path("slow.py").write_text(SLOW_LEADER)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={port}",
    ]
    env = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo", **os.environ}
    done = subprocess.run(
        [*torchrun, "slow.py", *train, "--epochs=70", "--batch=4", "--device=cpu"],
        capture_output=True,
        text=True,
        env=env,
    )
    assert done.returncode == 0, done.stderr
    assert (
        done.stderr.count("on 2 x cpu") == done.stdout.count("best.weights") == 1 and ap50() > 0.85
    )
