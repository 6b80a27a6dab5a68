"""Record what the scripts in tests/dnn print on real OpenCV 4, and time them beside the stand-in.

python tools/record_opencv.py PYTHON_WITH_OPENCV_4 REFERENCE_FOLDER
"""

import json
import subprocess
import sys
import time
from pathlib import Path

TESTS = Path(__file__).parents[1] / "tests" / "dnn"
MODELS = {"yolov4-tiny": 416, "yolov3-tiny": 320, "yolo-fastest-1.1": 320, "yolo-lite-coco": 224}
ONE_LINE = "import darknet_py.dnn; darknet_py.dnn.install()\n"
LAYERS = """import cv2, json, sys
net = cv2.dnn.readNet(*sys.argv[1:3])
print(json.dumps([net.getLayerNames(), net.getUnconnectedOutLayers().tolist()]))"""
DATA = TESTS.with_name("data")
SURFACE = [
    TESTS / "calls.txt",
    *(DATA / "field-cases" / f"tiny.{suffix}" for suffix in ("cfg", "weights")),
    *(DATA / f"sorter.{suffix}" for suffix in ("cfg", "weights")),
    DATA / "field-cases" / "scene.png",
]
# Each class's members, with the keywords that the bindings' stubs give them, and the constants.
BINDINGS = """import ast, cv2, json, pathlib
stubs = ast.parse(pathlib.Path(cv2.__file__).with_name("dnn").joinpath("__init__.pyi").read_text())
classes = {}
for kind in ("Net", "Layer", "Model", "DetectionModel", "ClassificationModel"):
    own = classes[kind] = {name: [] for name in dir(getattr(cv2.dnn, kind)) if name[0] != "_"}
    for node in next(x for x in stubs.body if getattr(x, "name", "") == kind).body:
        if isinstance(node, ast.FunctionDef) and node.name in own:
            own[node.name] = sorted({*own[node.name], *(x.arg for x in node.args.args[1:])})
constants = {name: value for name, value in vars(cv2.dnn).items() if isinstance(value, int)}
print(json.dumps({"classes": classes, "constants": constants}))"""


def output_of(python, code, *args):
    return subprocess.run(
        [python, "-c", code, *map(str, args)], capture_output=True, text=True, check=True
    ).stdout


def arguments(shared, name):
    model = shared / "models" / name / name
    return (
        f"{model}.cfg",
        f"{model}.weights",
        MODELS[name],
        *sorted(shared.glob("data/photos/*.jpg")),
    )


def main(python, shared):
    recorded = {
        name: {"layers": json.loads(output_of(python, LAYERS, *arguments(shared, name)))}
        for name in MODELS
    }
    recorded["bindings"] = json.loads(output_of(python, BINDINGS))
    recorded["calls"] = json.loads(output_of(python, (TESTS / "surface.py").read_text(), *SURFACE))
    for script in sorted(TESTS.glob("scripts/*.py")):
        for name in MODELS:
            recorded[name][script.stem] = output_of(
                python, script.read_text(), *arguments(shared, name)
            )
        given = arguments(shared, "yolov4-tiny")
        for who, start in ((python, ""), (sys.executable, ONE_LINE)):
            began = time.perf_counter()
            output_of(who, start + script.read_text(), *given[:3], *given[3:] * 30)
            rate = 180 / (time.perf_counter() - began)
            print(f"{script.name}, {'ours' if start else 'OpenCV'}: {rate:.1f} frames/s")
    (TESTS / "opencv-4.14.json").write_text(json.dumps(recorded) + "\n")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
