"""The benchmark's tables. Each yields its heading and then its rows, for one vector width."""

import shutil
import sys
import tempfile
from functools import cache
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from PIL import Image

from benchmark import models
from benchmark.processors import CAN_BE_HELD, is_held
from benchmark.timing import HERE, PEERS, busy_neighbour, in_process, whole_commands
from benchmark.training import rates
from darknet_py import Detector
from darknet_py.boxes import iou
from darknet_py.datasets.opening import WHOLE, DataSet
from darknet_py.datasets.splitting import read_split
from darknet_py.scoring.scores import EVAL_CONF, score

MAIN = {
    "yolov3": 416,
    "yolov4": 416,
    "yolov3-tiny": 416,
    "yolov4-tiny": 416,
    "yolo-fastest-1.1": 320,
}
TRAINED = list(MAIN)[2:]
FORWARD_PEERS = {
    "ncnn": "ncnn",
    "mnn": "MNN",
    "openvino": "OpenVINO",
    "onnxruntime": "ONNX Runtime",
    "torch": "PyTorch",
    "darknet": "Darknet",
}
FRAME_CONTESTANTS = ["opencv_frame", "ours_frame", "ours_dnn"]
FRAME_HEADING = ["OpenCV, ms", "Ours, ms", "Ratio", "Through `dnn`", "Same boxes"]
speedups = {}  # by width and then by label, for the chart


def _ratio(value):
    return f"**{value:.2f}x**"


def _agreement(ours, theirs):
    """How many of OpenCV's boxes we have too."""
    same = (iou(theirs[:, None, 1:], ours[:, 1:]) > 0.5) & (theirs[:, :1] == ours[:, 0])
    return f"{same.any(1).sum()} of {len(theirs)}"


def _against_opencv(width, label, job):
    return _frame_row(width, label, in_process(job, FRAME_CONTESTANTS))


@cache
def _main_run(width, name):
    """One interleaved run for both the frame and the forward table, which readers compare."""
    job = models.converted(models.job(name, MAIN[name]), PEERS)
    peers = [
        peer
        for peer in (CAN_BE_HELD if is_held(width) else FORWARD_PEERS)
        if peer != "darknet" or name.startswith("yolov3")  # Debian's is from before YOLOv4
        if peer != "mnn" or job["mnn"]
    ]
    forwards = [f"{who}_forward" for who in ("ours", *peers)]
    return job, in_process(job, [*FRAME_CONTESTANTS, *forwards])


def _frame_row(width, label, results):
    theirs, ours, stand_in = (results[contestant] for contestant in FRAME_CONTESTANTS)
    speedups.setdefault(width, {})[label] = theirs.ms / ours.ms
    times = f"{theirs.ms:.1f}", f"{ours.ms:.1f}"
    ratios = _ratio(theirs.ms / ours.ms), f"{theirs.ms / stand_in.ms:.2f}x"
    return [label, *times, *ratios, _agreement(stand_in.result, theirs.result)]


def frame(width):
    yield FRAME_HEADING
    for name in MAIN:
        yield _frame_row(width, name, _main_run(width, name)[1])
    mean = geometric_mean(speedups[width][name] for name in MAIN)
    yield ["Geometric mean", "", "", _ratio(mean), "", ""]


def _check_output(peer, theirs, ours, job):
    tolerance = 0.01 if peer == "mnn" else 0.002
    if peer == "darknet":  # it gives objectness, and its batch norm has another epsilon
        last = ours[-np.prod(job["last_head"]) :].reshape(job["last_head"])
        ours, tolerance = 1 / (1 + np.exp(-last[:, 4].ravel())), 0.02
    np.testing.assert_allclose(theirs, ours, tolerance, tolerance, err_msg=peer)


def forward(width):
    yield ["Ours, ms", *FORWARD_PEERS.values(), "Against the best"]
    leads = []
    for name in MAIN:
        job, results = _main_run(width, name)
        ours, times = results["ours_forward"], {}
        for peer in FORWARD_PEERS:
            if theirs := results.get(f"{peer}_forward"):
                _check_output(peer, theirs.result, ours.result, job)
                times[peer] = theirs.ms
        leads.append(min(times.values()) / ours.ms)
        cells = [f"{times[peer]:.1f}" if peer in times else "-" for peer in FORWARD_PEERS]
        yield [name, f"{ours.ms:.1f}", *cells, _ratio(leads[-1])]
    yield ["Geometric mean", *[""] * (len(FORWARD_PEERS) + 1), _ratio(geometric_mean(leads))]


def _our_command(job, source, *options):
    program, files = Path(sys.executable).with_name("darknet-py"), (job["cfg"], job["weights"])
    model = "--cfg", files[0], "--weights", files[1], "--device=cpu"
    return [program, "detect", *model, source, "--json", *options]


def _whole_command(label, name, source, rounds):
    job, is_video = models.job(name, MAIN[name]), source.suffix == ".mp4"
    script = [PEERS / "python", HERE / "opencv_job.py", job["cfg"], job["weights"], job["size"]]
    commands = {
        "opencv": [*script, source, *["out.mp4"] * is_video],
        "ours": _our_command(job, source, *["--no-save"] * (not is_video)),
    }
    theirs, ours = whole_commands(commands, rounds).values()
    assert len(theirs.result) == len(ours.result)
    return [
        f"{label}, {name}",
        f"{theirs.ms / 1000:.2f}",
        f"{ours.ms / 1000:.2f}",
        _ratio(theirs.ms / ours.ms),
        f"{theirs.megabytes:.0f} / {ours.megabytes:.0f}",
        f"{sum(theirs.result)} / {sum(ours.result)}",
    ]


def commands(width):
    yield ["OpenCV, s", "Ours, s", "Ratio", "Peak MB, theirs / ours", "Boxes, theirs / ours"]
    yield _whole_command("One image", "yolov3", models.DOG, 5)
    yield _whole_command("One image", "yolov4-tiny", models.DOG, 11)
    for name in TRAINED:
        yield _whole_command("300 JPEGs", name, models.COCO, 3)
    with tempfile.TemporaryDirectory() as folder:
        for path in sorted(models.COCO.iterdir())[:24]:
            shutil.copy(path, folder)
        for name in ("yolov3", "yolov4"):
            yield _whole_command("24 JPEGs", name, Path(folder), 1)
    video = models.DOG.with_name("car-detection.mp4")
    yield _whole_command("Video to video", "yolov4-tiny", video, 1)


def starts(width):
    yield ["Cached, s", "Nothing cached, s", "More"]
    cases = {name: (name,) for name in MAIN}
    cases["yolov4-tiny in int8"] = "yolov4-tiny", "--precision=int8", "--calibration", models.COCO
    for label, (name, *options) in cases.items():
        engine = ["--engine=openvino"] * bool(options)
        usual = _our_command(
            models.job(name, MAIN[name]), models.DOG, "--no-save", *engine, *options
        )
        # The command's folder is new each time, and with it a cache that is named from there.
        both = {"cached": usual, "cold": ["env", "DARKNET_PY_CACHE=cache", *usual]}
        cached, cold = (one.ms / 1000 for one in whole_commands(both, 3).values())
        yield [label, f"{cached:.2f}", f"{cold:.2f}", f"**{cold - cached:.2f}**"]


def untuned(width):
    yield FRAME_HEADING
    wild = {"slimyolov3-prune-0.95": 608, "yolov3-single-channel": 416, "efficientnet-cem": 416}
    resized = [(name, size) for name in ("yolov3", "yolov4-tiny") for size in (320, 608)]
    for name, size in [*wild.items(), *resized, ("yolo-lite-coco", 224)]:
        yield _against_opencv(width, f"{name}, {size}", models.job(name, size))
    Image.open(models.DOG).resize((4000, 3000)).save(large := models.WORK / "large.jpg")
    for name in TRAINED[1:]:
        yield _against_opencv(width, f"{name}, 12 megapixels", models.job(name, MAIN[name], large))
    with busy_neighbour():
        job = models.job("yolov4-tiny", 416)
        yield _against_opencv(width, "yolov4-tiny beside a busy program", job)


def precision(width):
    yield ["ms a frame", "Against OpenCV's float32", "AP50", "AP"]
    job = models.job("yolov4-tiny", 416)
    kinds = {"fp32": "ours_frame", "bf16": "ours_bf16", "int8": "ours_int8"}
    if is_held(width) or "avx512_bf16" not in Path("/proc/cpuinfo").read_text():
        del kinds["bf16"]
    got = in_process(job, ["opencv_frame", *kinds.values()])
    for kind, contestant in kinds.items():
        engine = "native" if kind == "fp32" else "openvino"
        options = {"calibration": job["calibration"]} if kind == "int8" else {}
        detector = Detector(job["cfg"], job["weights"], engine=engine, precision=kind, **options)
        samples = read_split(
            DataSet(models.COCO.with_name("instances.json")), WHOLE, detector.names
        )
        samples = [sample for sample in samples if sample.path not in job["calibration"]]
        scores = score(
            samples, detector.stream([sample.path for sample in samples], EVAL_CONF), detector.names
        )
        ms = got[contestant].ms
        lead = _ratio(got["opencv_frame"].ms / ms)
        yield [f"{kind}, {engine}", f"{ms:.1f}", lead, f"{scores.ap50:.4f}", f"{scores.ap:.4f}"]


def training(width):
    yield ["Images a second", "Ratio"]
    measured = {} if is_held(width) else rates()
    for who, rate in measured.items():
        yield [who, f"{rate:.2f}", f"**{rate / next(iter(measured.values())):.0f}x**"]


TABLES = [frame, forward, commands, starts, untuned, precision, training]
