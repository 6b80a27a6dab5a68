"""The DetectionModel style."""

import sys

import cv2

cfg, weights, size, *pictures = sys.argv[1:]
model = cv2.dnn_DetectionModel(cv2.dnn.readNet(cfg, weights))
model.setInputParams(size=(int(size), int(size)), scale=1 / 255, swapRB=True)
for number, picture in enumerate(pictures):
    model.setNmsAcrossClasses(number % 3 == 1)
    classes, scores, boxes = model.detect(cv2.imread(picture), 0.3, 0 if number % 3 == 2 else 0.4)
    for class_id, score, box in zip(classes, scores, boxes, strict=True):
        print(class_id, score, *box)
