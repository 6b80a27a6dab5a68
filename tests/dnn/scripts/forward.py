"""The commonest tutorial style: forward, a loop over the rows, and NMSBoxes."""

import sys

import cv2
import numpy as np

cfg, weights, size, *pictures = sys.argv[1:]
net = cv2.dnn.readNetFromDarknet(cfg, weights)
net.setPreferableBackend(cv2.dnn.DNN_BACKEND_OPENCV)
net.setPreferableTarget(cv2.dnn.DNN_TARGET_CPU)
names = net.getLayerNames()
outputs = [names[i - 1] for i in net.getUnconnectedOutLayers()]
for picture in pictures:
    image = cv2.imread(picture)
    height, width = image.shape[:2]
    net.setInput(
        cv2.dnn.blobFromImage(image, 1 / 255, (int(size), int(size)), swapRB=True, crop=False)
    )
    boxes, confidences, classes = [], [], []
    for output in net.forward(outputs):
        for row in output:
            class_id = np.argmax(row[5:])
            if row[5 + class_id] > 0.3:
                x, y, w, h = row[:4] * [width, height, width, height]
                boxes.append([int(x - w / 2), int(y - h / 2), int(w), int(h)])
                confidences.append(float(row[5 + class_id]))
                classes.append(class_id)
    kept = cv2.dnn.NMSBoxes(boxes, confidences, 0.3, 0.4)
    if len(kept) > 0:
        for i in kept.flatten():
            print(classes[i], confidences[i], *boxes[i])
