"""What a user of OpenCV 4 would write: pictures to JSON, or a video to an annotated video.

python opencv_job.py CFG WEIGHTS SIZE SOURCE [OUT.mp4]
"""

import json
import os
import sys

import cv2

cfg, weights, size, source, *video_out = sys.argv[1:]
model = cv2.dnn.DetectionModel(cfg, weights)
model.setInputParams(1 / 255, (int(size), int(size)), swapRB=True)


def report(frame):
    found = [
        {"class_id": int(kind), "confidence": float(score), "box": box.tolist()}
        for kind, score, box in zip(*model.detect(frame, 0.25, 0.45), strict=True)
    ]
    print(json.dumps({"detections": found}))
    return found


if video_out:
    capture = cv2.VideoCapture(source)
    shape = int(capture.get(cv2.CAP_PROP_FRAME_WIDTH)), int(capture.get(cv2.CAP_PROP_FRAME_HEIGHT))
    writer = cv2.VideoWriter(
        video_out[0], cv2.VideoWriter.fourcc(*"mp4v"), capture.get(cv2.CAP_PROP_FPS), shape
    )
    while (frame := capture.read()[1]) is not None:
        for one in report(frame):
            cv2.rectangle(frame, one["box"], (0, 255, 0), 2)
            cv2.putText(frame, str(one["class_id"]), one["box"][:2], 0, 0.6, (0, 255, 0), 2)
        writer.write(frame)
    writer.release()
elif os.path.isdir(source):
    for name in sorted(os.listdir(source)):
        report(cv2.imread(os.path.join(source, name)))
else:
    report(cv2.imread(source))
