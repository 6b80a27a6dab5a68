"""Evaluates each line of calls.txt on Darknet models, and prints what comes back as JSON.

It runs on real OpenCV 4 for the record, and on the stand-in for the test.
"""

import json
import sys
from pathlib import Path

import cv2
import numpy as np

calls, cfg, weights, sorter_cfg, sorter_weights, picture = sys.argv[1:]
bgr = cv2.imread(picture)
blob = cv2.dnn.blobFromImage(bgr, 1 / 255, (64, 64), swapRB=True)
SHAPE = (1, 3, 96, 64)


def net():
    made = cv2.dnn.readNet(weights, cfg)
    made.setInput(blob)
    return made


def model(kind="DetectionModel", files=(weights, cfg), **options):
    made = getattr(cv2.dnn, kind)(*files)
    made.setInputParams(**{"scale": 1 / 255, "size": (64, 64), "swapRB": True} | options)
    return made


def sorter(**options):
    return model("ClassificationModel", (sorter_weights, sorter_cfg), size=(32, 32), **options)


def after(made, change, ask=lambda made: made.forward()):
    change(made)
    return ask(made)


def layer(key):
    found = net().getLayer(key)
    return found.name, found.type, found.blobs, found.outputNameToIndex("x"), found.preferableTarget


def named_input(made):
    made.setInputsNames(inputBlobNames=["picture"])
    made.setInputShape(inputName="picture", shape=blob.shape)
    made.setInput(blob=blob, name="picture")


def summary(value):
    """An array as its shape, its type and a few values."""
    if isinstance(value, cv2.UMat):
        return ["UMat", summary(value.get())]
    if isinstance(value, np.ndarray):
        flat = np.asarray(value).ravel()
        return [list(value.shape), value.dtype.name, flat[:: max(len(flat) // 11, 1) | 1].tolist()]
    return [summary(one) for one in value] if isinstance(value, (list, tuple)) else value


buffers = [np.fromfile(path, np.uint8) for path in (cfg, weights)]


def outcome(call):
    try:
        return summary(eval(call))
    except Exception as error:
        return {"failed": f"{type(error).__name__}: {error}"}


print(json.dumps({call: outcome(call) for call in Path(calls).read_text().splitlines()}))
