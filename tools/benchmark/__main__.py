"""Run the benchmark's tables, by default all, and write them and a chart into docs/.

tools/bench [frame] [forward] [commands] [untuned] [precision] [training]
"""

import compileall
import re
import sys
import tempfile
import warnings
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from PIL import Image

from benchmark import models
from benchmark.timing import HERE, busy_neighbour, in_process, whole_commands
from benchmark.training import rates
from darknet_py import Detector
from darknet_py.boxes import iou
from darknet_py.charts import chart
from darknet_py.datasets.opening import open_dataset
from darknet_py.engines.base import Runtime
from darknet_py.engines.table import gains
from darknet_py.scoring import EVAL_CONF, score
from darknet_py.threads import usable_cores

PEERS = Path(sys.argv[1])  # the bin/ of an environment with OpenCV 4 and ncnn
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
    "openvino": "OpenVINO",
    "onnxruntime": "ONNX Runtime",
    "torch": "PyTorch",
    "darknet": "Darknet",
}
DOCS = models.ROOT / "docs"
speedups = {}  # for the chart


def markdown(heading, rows):
    return "\n".join(
        "| " + " | ".join(map(str, row)) + " |" for row in [heading, ["---"] * len(heading), *rows]
    )


def agreement(ours, theirs):
    """How many of OpenCV's boxes we have too. It resizes otherwise, so borderline ones differ."""
    same = (iou(theirs[:, None, 1:], ours[:, 1:]) > 0.5) & (theirs[:, :1] == ours[:, 0])
    return f"{same.any(1).sum()} of {len(theirs)}"


def against_opencv(label, job):
    got = in_process(job, ["opencv_frame", "ours_frame", "ours_dnn"], PEERS)
    theirs, ours, stand_in = got.values()
    speedups[label] = theirs.ms / ours.ms
    ratios = f"**{theirs.ms / ours.ms:.2f}x**", f"{theirs.ms / stand_in.ms:.2f}x"
    memory = f"{theirs.megabytes:.0f} / {ours.megabytes:.0f}"
    return [
        label,
        f"{theirs.ms:.1f}",
        f"{ours.ms:.1f}",
        *ratios,
        memory,
        agreement(stand_in.result, theirs.result),
    ]


FRAME_HEADING = [
    "",
    "OpenCV, ms",
    "Ours, ms",
    "Ratio",
    "Through `dnn`",
    "Peak MB, theirs / ours",
    "Same boxes",
]


def frame():
    rows = [against_opencv(name, models.job(name, size)) for name, size in MAIN.items()]
    mean = geometric_mean(speedups[name] for name in MAIN)
    return markdown(
        FRAME_HEADING, [*rows, ["Geometric mean", "", "", f"**{mean:.2f}x**", "", "", ""]]
    )


def forward():
    rows = []
    for name, size in MAIN.items():
        job = models.converted(models.job(name, size), PEERS)
        # Debian's Darknet is from before YOLOv4.
        peers = [peer for peer in FORWARD_PEERS if peer != "darknet" or name.startswith("yolov3")]
        ours, *others = in_process(
            job, [f"{who}_forward" for who in ("ours", *peers)], PEERS
        ).values()
        for peer, theirs in zip(peers, others, strict=True):
            expected = ours.result
            if peer == "darknet":
                last = expected[-np.prod(job["last_head"]) :].reshape(job["last_head"])
                expected = 1 / (1 + np.exp(-last[:, 4].ravel()))
            tolerance = 0.02 if peer == "darknet" else 0.002  # its batch norm has another epsilon
            np.testing.assert_allclose(theirs.result, expected, tolerance, tolerance, err_msg=peer)
        cells = [f"{one.ms:.1f} ({one.megabytes:.0f})" for one in (ours, *others)]
        lead = min(one.ms for one in others) / ours.ms
        rows.append([name, *cells, *["-"] * (len(FORWARD_PEERS) - len(peers)), f"**{lead:.2f}x**"])
    return markdown(["ms (peak MB)", "Ours", *FORWARD_PEERS.values(), "Against the best"], rows)


def whole_command(label, name, source, rounds):
    job, is_video = models.job(name, MAIN[name]), source.suffix == ".mp4"
    commands = {
        "opencv": [
            PEERS / "python",
            HERE / "opencv_job.py",
            job["cfg"],
            job["weights"],
            job["size"],
            source,
            *["out.mp4"] * is_video,
        ],
        "ours": [
            Path(sys.executable).with_name("darknet-py"),
            "detect",
            "--cfg",
            job["cfg"],
            "--weights",
            job["weights"],
            source,
            "--json",
            "--device=cpu",
            *["--no-save"] * (not is_video),
        ],
    }
    with tempfile.TemporaryDirectory() as folder:
        theirs, ours = whole_commands(commands, rounds, folder).values()
    assert len(theirs.result) == len(ours.result)
    times = f"{theirs.ms / 1000:.2f}", f"{ours.ms / 1000:.2f}", f"**{theirs.ms / ours.ms:.2f}x**"
    return [
        f"{label}, {name}",
        *times,
        f"{theirs.megabytes:.0f} / {ours.megabytes:.0f}",
        f"{sum(theirs.result)} / {sum(ours.result)}",
    ]


def commands():
    rows = [whole_command("One picture", name, models.DOG, 9) for name in ("yolov3", "yolov4-tiny")]
    rows += [whole_command("300 JPEGs", name, models.COCO, 3) for name in TRAINED]
    with busy_neighbour():
        rows.append(whole_command("300 JPEGs beside a busy program", "yolov4-tiny", models.COCO, 1))
    rows.append(
        whole_command("Video to video", "yolov4-tiny", models.DOG.with_name("car-detection.mp4"), 3)
    )
    return markdown(
        ["", "OpenCV, s", "Ours, s", "Ratio", "Peak MB, theirs / ours", "Boxes, theirs / ours"],
        rows,
    )


def untuned():
    wild = {"slimyolov3-prune-0.95": 608, "yolov3-single-channel": 416, "efficientnet-cem": 416}
    cases = [
        *wild.items(),
        *((name, size) for name in ("yolov3", "yolov4-tiny") for size in (320, 608)),
    ]
    rows = [against_opencv(f"{name}, {size}", models.job(name, size)) for name, size in cases]
    Image.open(models.DOG).resize((4000, 3000)).save(large := models.WORK / "large.jpg")
    rows += [
        against_opencv(f"{name}, 12 megapixels", models.job(name, MAIN[name], large))
        for name in TRAINED[1:]
    ]
    with busy_neighbour():
        rows.append(
            against_opencv("yolov4-tiny beside a busy program", models.job("yolov4-tiny", 416))
        )
    return markdown(FRAME_HEADING, rows)


def precision():
    job = models.job("yolov4-tiny", 416)
    kinds = {"fp32": "ours_frame", "bf16": "ours_bf16", "int8": "ours_int8"}
    if not gains(None, Runtime(device="cpu", precision="bf16")):
        del kinds["bf16"]
    got, rows = in_process(job, ["opencv_frame", *kinds.values()], PEERS), []
    for kind, contestant in kinds.items():
        calibration = job["calibration"] if kind == "int8" else None
        detector = Detector(
            job["cfg"], job["weights"], device="cpu", precision=kind, calibration=calibration
        )
        samples = open_dataset(models.COCO.with_name("instances.json"), detector.names)
        samples = [sample for sample in samples if sample.path not in job["calibration"]]
        scores = score(samples, detector.stream([sample.path for sample in samples], EVAL_CONF))
        ms = got[contestant].ms
        rows.append(
            [
                kind,
                f"{ms:.1f}",
                f"**{got['opencv_frame'].ms / ms:.2f}x**",
                f"{scores.ap50:.4f}",
                f"{scores.ap:.4f}",
            ]
        )
    return markdown(["", "ms a frame", "Against OpenCV's float32", "AP50", "AP"], rows)


def training():
    measured = rates()
    slowest = measured["Debian's Darknet"]
    rows = [[who, f"{rate:.2f}", f"**{rate / slowest:.0f}x**"] for who, rate in measured.items()]
    return markdown(["", "Pictures a second", "Ratio"], rows)


def machine():
    facts = Path("/proc/cpuinfo").read_text()
    name, family = (re.search(rf"{key}\s*: (.*)", facts)[1] for key in ("model name", "cpu family"))
    units = [
        flag
        for flag in ("avx2", "avx512f", "avx512_vnni", "avx512_bf16", "amx_tile")
        if flag in facts
    ]
    return f"Processor: {name} (family {family}; {', '.join(units)}), {usable_cores()} cores."


def publish(tables):
    page = DOCS / "performance.md"
    text = page.read_text()
    for name, table in tables.items():
        text = re.sub(
            rf"(?s)(<!-- {name} -->\n).*?(<!-- end -->)", rf"\g<1>{table}\n\2", text, count=1
        )
    page.write_text(text)
    if not {"frame", "untuned"} <= tables.keys():
        return
    with chart(DOCS / "speed.png") as axes:
        bars = axes.barh(list(speedups)[::-1], list(speedups.values())[::-1])
        axes.bar_label(bars, fmt="%.1fx", padding=3)
        axes.axvline(1, color="black", linewidth=1)
        axes.set_xlabel("a frame to detections in float32, times OpenCV 4.14's speed")


warnings.simplefilter("ignore")
compileall.compile_dir(models.ROOT / "darknet_py", quiet=1)  # as an installed package is
chosen, results = sys.argv[2:], {}
for make in (machine, frame, forward, commands, untuned, precision, training):
    if not chosen or make.__name__ in chosen:
        results[make.__name__] = make()
        print(results[make.__name__], end="\n\n", flush=True)
publish(results)
