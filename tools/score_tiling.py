"""Score --tile on 4x4 mosaics of COCO pictures.

python tools/score_tiling.py CFG WEIGHTS COCO_FOLDER
"""

import sys
from pathlib import Path

import cv2
import numpy as np

from darknet_py import Detector
from darknet_py.boxes import intersections, iou, scale_of
from darknet_py.datasets.opening import WHOLE, DataSet
from darknet_py.datasets.sample import Sample
from darknet_py.datasets.splitting import read_split
from darknet_py.detection.tiling import tiles_of
from darknet_py.scoring.scores import EVAL_CONF, score

CELL = (640, 480)  # no multiple of the tiles' spacing, so seams cross objects


def mosaics(folder, names, count):
    """Yield pictures with their labels."""
    samples = read_split(DataSet(Path(folder, "instances.json")), WHOLE, names)
    for start in range(0, 16 * count, 16):
        group = samples[start : start + 16]
        cells = [cv2.resize(cv2.imread(sample.path), CELL) for sample in group]
        boxes = [(one.boxes + scale_of(n % 4, n // 4)) / 4 for n, one in enumerate(group)]
        columns = [one.classes for one in group], boxes, [one.optional for one in group]
        picture = np.vstack([np.hstack(cells[n : n + 4]) for n in range(0, 16, 4)])
        yield picture, Sample("", *map(np.concatenate, columns))


def main(cfg, weights, folder):
    detector = Detector(cfg, weights)
    pictures, samples = zip(*mosaics(folder, detector.names, 18), strict=True)
    size, tile = pictures[0].shape[1::-1], (detector.network.width, detector.network.height)
    tiles = np.float32([w for w in tiles_of(size, tile) if w[2] - w[0] == tile[0]])
    for tiled in (False, True):
        results = list(detector.stream(pictures, EVAL_CONF, tile=tiled))
        scores, tallies = score(samples, results, detector.names), []
        for sample, found in zip(samples, results, strict=True):
            found, truths = found[found.confidence > 0.25], sample.boxes * scale_of(*size)
            overlaps = iou(found.xyxy[:, None], truths) * (
                found.class_id[:, None] == sample.classes
            )
            hits = np.bincount(
                overlaps.argmax(1)[overlaps.max(1, initial=0) > 0.5], minlength=len(truths)
            )
            shares = intersections(truths[:, None], tiles) / intersections(truths, truths)[:, None]
            crossed, large = (
                ((shares > 0.05) & (shares < 0.95)).any(1),
                (truths[:, 2:] - truths[:, :2] > tile).any(1),
            )
            tallies.append(np.c_[hits, crossed, large][~sample.optional])
        hits, crossed, large = np.concatenate(tallies).T
        print(f"tile={tiled}: AP50 {scores.ap50:.3f}, AP {scores.ap:.3f}")
        for name, kind in (
            ("across a seam", crossed == 1),
            ("clear of seams", crossed == 0),
            ("larger than a tile", large == 1),
        ):
            print(
                f"  {name}: {kind.sum()} objects, {(hits[kind] > 0).sum()} found, "
                f"{(hits[kind] > 1).sum()} twice"
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
