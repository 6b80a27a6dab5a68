"""Time frames to detections on a GPU, beside the same network as plain eager PyTorch.

python tools/bench_gpu.py CFG WEIGHTS PICTURE [SIZE]
"""

import sys
import time
from functools import partial
from statistics import median

import torch
import torch.nn.functional as F

from darknet_py import DarknetGraph, Detector
from darknet_py.detection.search import select
from darknet_py.detection.settings import Settings
from darknet_py.fitting import Fit
from darknet_py.formats.pictures import load_picture

FRAMES = 256


@torch.inference_mode()
def eager(graph, tf32, frames, batch):
    """What a careful user would write: resizing, decoding and the threshold are on the GPU too."""
    torch.backends.cudnn.conv.fp32_precision = "tf32" if tf32 else "ieee"
    network, found = graph.network, []
    size = network.width, network.height
    for start in range(0, len(frames), batch):
        pixels = torch.stack(
            [torch.from_numpy(frame).cuda() for frame in frames[start : start + batch]]
        )
        images = pixels.flip(3).permute(0, 3, 1, 2).contiguous() / 255
        images = F.interpolate(images, size[::-1], mode="bilinear", align_corners=True)
        for rows in graph.decode(graph(images)):
            likely = rows[rows[:, 4] > Settings.conf].cpu().numpy()
            found.append(
                len(select(network.heads[-1], likely, Fit(size, size), Settings(), None).scores)
            )
    return found


def ours(detector, frames, batch):
    results = map(detector.detect, frames) if batch == 1 else detector.stream(frames, batch=batch)
    return list(map(len, results))


def main(cfg, weights, picture, size="416"):
    options = {"width": int(size), "height": int(size)}
    frames = [load_picture(picture).copy() for _ in range(FRAMES)]
    graph = DarknetGraph.from_cfg(cfg, **options)
    graph.load_weights(weights)
    graph.cuda().eval()
    runs = {
        "eager float32": partial(eager, graph, False),
        "eager with TF32": partial(eager, graph, True),
    }
    for precision in ("fp32", "fp16", "bf16"):
        runs[precision] = partial(
            ours, Detector(cfg, weights, device="cuda", precision=precision, **options)
        )
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}\n")
    print("| Batch | Run | ms a frame | Against eager float32 | Objects |\n|---|---|---|---|---|")
    for batch in (1, 32):
        given = frames if batch > 1 else frames[:48]
        times, objects = {name: [] for name in runs}, {}
        for _ in range(6):  # the median leaves out the first round, which warms up
            for name, run in runs.items():
                began = time.perf_counter()
                objects[name] = run(given, batch)[-1]
                times[name].append((time.perf_counter() - began) * 1000 / len(given))
        for name, own in times.items():
            ratio = median(times["eager float32"]) / median(own)
            print(f"| {batch} | {name} | {median(own):.2f} | {ratio:.1f}x | {objects[name]} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
