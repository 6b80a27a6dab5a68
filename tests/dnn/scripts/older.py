"""The style from before OpenCV 4.5.4, whose indices came as columns."""

import sys

import cv2 as cv
import numpy as np


def column(indices):
    """OpenCV 4.14 itself needs this mend, to be compared with. The stand-in gets none."""
    return indices if "darknet_py" in sys.modules else np.reshape(indices, (-1, 1))


cfg, weights, size, *pictures = sys.argv[1:]
net = cv.dnn.readNet(weights, cfg)
names = net.getLayerNames()
outputs = [names[i[0] - 1] for i in column(net.getUnconnectedOutLayers())]
for picture in pictures:
    frame = cv.imread(picture)
    net.setInput(
        cv.dnn.blobFromImage(frame, 0.00392, (int(size), int(size)), [0, 0, 0], 1, crop=False)
    )
    rows = np.vstack(net.forward(outputs))
    rows = rows[rows[:, 5:].max(1) > 0.4]
    boxes = rows[:, :4] * (frame.shape[1::-1] * 2)
    boxes[:, :2] -= boxes[:, 2:] / 2
    boxes, scores = boxes.astype(int).tolist(), rows[:, 5:].max(1).tolist()
    for i in column(cv.dnn.NMSBoxes(boxes, scores, 0.4, 0.4)):
        i = i[0]
        print(rows[i, 5:].argmax(), scores[i], *boxes[i])
    assert net.getPerfProfile()[0] / cv.getTickFrequency() > 0
