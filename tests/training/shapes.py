"""A small data set of drawn shapes, and a small network to find them."""

from pathlib import Path

import cv2
import numpy as np

CONV = (
    "[convolutional]\nbatch_normalize=1\nfilters={}\nsize=3\nstride={}\npad=1\nactivation=leaky\n"
)
CFG = (
    "[net]\nwidth=64\nheight=64\nchannels=3\n"
    + "".join(CONV.format(*layer) for layer in ((16, 2), (24, 2), (32, 2), (32, 1)))
    + "[convolutional]\nfilters=14\nactivation=linear\n"
    + "[yolo]\nclasses=2\nnum=2\nanchors=14,14,24,24\n"
)


def write_shapes(count=96):
    """Write the files into the current folder, and return train's options for them."""
    rng = np.random.default_rng(0)
    for n in range(count):
        picture, lines = rng.integers(0, 70, (80, 96, 3), np.uint8), []
        for left in (0, 48):
            kind, radius = rng.integers(2), int(rng.integers(9, 17))
            x, y = (
                left + int(rng.integers(radius, 48 - radius)),
                int(rng.integers(radius, 80 - radius)),
            )
            colour = rng.integers(120, 256, 3).tolist()
            if kind:
                cv2.circle(picture, (x, y), radius, colour, 3)
            else:
                cv2.rectangle(
                    picture, (x - radius, y - radius), (x + radius, y + radius), colour, -1
                )
            lines.append(f"{kind} {x / 96} {y / 80} {radius / 48} {radius / 40}\n")
        cv2.imwrite(f"{n}.png", picture)
        Path(f"{n}.txt").write_text("".join(lines))
    names = [f"{n}.png\n" for n in range(count)]
    Path("train.txt").write_text("".join(names[count // 4 :]))
    Path("valid.txt").write_text("".join(names[: count // 4]))
    Path("obj.names").write_text("square\nring\n")
    Path("obj.data").write_text("train=train.txt\nvalid=valid.txt\nnames=obj.names\n")
    Path("shapes.cfg").write_text(CFG)
    return ["train", "--cfg", "shapes.cfg", "--data", "obj.data", "--out", "run"]
