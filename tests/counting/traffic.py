"""A video of codes that cross a line both ways, with counts that are known by construction."""

from collections import Counter

import av
import cv2
import numpy as np
import zxingcpp

WIDTH, HEIGHT, LANES = 640, 480, 5
LINE = "0,240,640,240"


def _code(rng, label):
    digits = "".join(map(str, rng.integers(10, size=12)))
    if label == "qr":
        side = int(rng.integers(64, 96))
        mask, size = cv2.QRCodeEncoder.create().encode(digits), (side, side)
    else:
        symbol = zxingcpp.create_barcode(digits, zxingcpp.BarcodeFormat.EAN13)
        bars = np.array(zxingcpp.write_barcode_to_image(symbol, scale=4))[5:6]
        mask, size = np.pad(bars.repeat(40, 0), ((4, 4), (0, 0)), constant_values=255), (112, 64)
    return cv2.resize(mask, size, interpolation=cv2.INTER_AREA)


def _journeys(rng, each_lane):
    """Yield a label, a first frame, an x, and a y for each frame, which is NaN while it hides."""
    for lane in range(LANES):
        start = int(rng.integers(20))
        for turn in range(each_lane):
            # A lane's next code may come in just where the last one left.
            way, speed = rng.choice([-1, 1]), rng.uniform(5, 13)
            offsets = np.arange(-300, 300, speed)
            if (lane, turn) == (2, 1):
                hovering = 14 * np.sin(np.arange(70) / 2.2) + rng.normal(0, 2, 70)
                offsets = np.concatenate([offsets[offsets < 0], hovering, offsets[offsets > 0]])
            elif rng.random() < 0.5:
                gone = int(len(offsets) * rng.choice([0.3, 0.47, 0.65]))
                offsets[gone : gone + rng.integers(2, 7)] = np.nan
            x = 88 + 116 * lane + rng.uniform(-1, 1) * np.linspace(-8, 8, len(offsets))
            yield str(rng.choice(["qr", "barcode"])), start, x, HEIGHT / 2 + way * offsets
            start += len(offsets) + int(rng.integers(0, 12))


def write_traffic(path, seed, each_lane=5):
    """Return what --counts should hold."""
    rng = np.random.default_rng(seed)
    journeys = [(_code(rng, one[0]), *one) for one in _journeys(rng, each_lane)]
    belt = cv2.resize(rng.uniform(70, 150, (6, 8)), (WIDTH + 400, HEIGHT + 400)).astype(np.uint8)
    with av.open(str(path), "w") as container:
        stream = container.add_stream(
            "libx264", 25, {"preset": "ultrafast"}, width=WIDTH, height=HEIGHT
        )
        for number in range(max(start + len(ys) for _, _, start, _, ys in journeys)):
            canvas = belt.copy()
            for code, _, start, xs, ys in journeys:
                if 0 <= (n := number - start) < len(ys) and np.isfinite(ys[n]):
                    top, left = np.int32([ys[n], xs[n]]) + 200 - np.floor_divide(code.shape, 2)
                    canvas[top : top + code.shape[0], left : left + code.shape[1]] = code
            frame = av.VideoFrame.from_ndarray(canvas[200:-200, 200:-200].copy(), "gray")
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    down, up = (
        Counter(label for _, label, _, _, ys in journeys if (ys[0] < ys[-1]) == is_down)
        for is_down in (True, False)
    )
    line = {"line": [0, 240, 640, 240], "forward": dict(down), "backward": dict(up)}
    return {"objects": dict(down + up), "lines": [line]}
