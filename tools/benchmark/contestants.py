"""Each runtime at its best settings. One runs in a process of its own, and is timed on request.

Each function takes a job, and returns the work to time and a function that gives its result.
"""

import ctypes
import json
import os
import re
import sys
import time
import warnings
from pathlib import Path

import numpy as np

CORES = len(os.sched_getaffinity(0))
CONF, IOU = 0.25, 0.45


def _size(job):
    return job["size"], job["size"]


def _frame(job):
    import cv2

    return cv2.imread(job["picture"], cv2.IMREAD_GRAYSCALE if job["grey"] else cv2.IMREAD_COLOR)


def _detector(job, **options):
    from darknet_py import Detector

    return Detector(
        job["cfg"], job["weights"], width=job["size"], height=job["size"], device="cpu", **options
    )


def _heads(outputs):
    return np.concatenate([np.asarray(output).ravel() for output in outputs])


def ours_frame(job, **options):
    detector, frame = _detector(job, **options), _frame(job)
    return lambda: detector.detect(frame, CONF, IOU), lambda found: np.c_[
        found.class_id, found.xyxy
    ]


def ours_bf16(job):
    return ours_frame(job, engine="openvino", precision="bf16")


def ours_int8(job):
    return ours_frame(job, engine="openvino", precision="int8", calibration=job["calibration"])


def opencv_frame(job):
    import cv2

    model, frame = cv2.dnn.DetectionModel(job["cfg"], job["weights"]), _frame(job)
    model.setInputParams(1 / 255, _size(job), swapRB=not job["grey"])

    def boxes(found):
        corners = np.reshape(found[2], (-1, 2, 2)).cumsum(1).reshape(-1, 4)
        return np.c_[np.ravel(found[0]), corners]

    return lambda: model.detect(frame, CONF, IOU), boxes


def ours_dnn(job):
    import darknet_py.dnn

    darknet_py.dnn.install()
    return opencv_frame(job)


def ours_forward(job):
    detector, batch = _detector(job), np.load(job["input"])
    return lambda: detector.forward(batch), _heads


def openvino_forward(job):
    sys.modules["openvino.tools.ovc"] = None  # it reports usage
    import openvino

    settings = {"INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY"}
    model = openvino.Core().read_model(job["onnx"])
    batch = np.load(job["input"])
    model.reshape(batch.shape)
    request = openvino.Core().compile_model(model, "CPU", settings).create_infer_request()
    return lambda: request.infer([batch], share_inputs=True, share_outputs=True).to_tuple(), _heads


def onnxruntime_forward(job):
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options, batch = onnxruntime.SessionOptions(), np.load(job["input"])
    options.intra_op_num_threads = CORES
    options.add_free_dimension_override_by_name("batch", 1)
    session = onnxruntime.InferenceSession(job["onnx"], options)
    return lambda: session.run(None, {"images": batch}), _heads


def torch_forward(job):
    detector, batch = _detector(job, engine="torch"), np.load(job["input"])  # folded, channels-last
    return lambda: detector.forward(batch), _heads


def ncnn_forward(job):
    import ncnn

    net, image = ncnn.Net(), np.load(job["input"])[0]
    net.opt.num_threads = CORES
    for option in (
        "use_bf16_storage",
        "use_fp16_storage",
        "use_fp16_packed",
        "use_fp16_arithmetic",
    ):
        setattr(net.opt, option, False)
    net.load_param(job["ncnn"] + ".param")
    net.load_model(job["ncnn"] + ".bin")
    names = sorted(net.output_names())

    def work():
        with net.create_extractor() as extractor:
            extractor.input("in0", ncnn.Mat(image))
            return [np.array(extractor.extract(name)[1]) for name in names]

    return work, _heads


def mnn_forward(job):
    import _mnncengine as mnn  # the package around it reports usage

    batch, interpreter = np.load(job["input"]), mnn.Interpreter(job["mnn"])
    session = interpreter.createSession({"numThread": CORES, "precision": "high"})
    given = interpreter.getSessionInput(session)
    interpreter.resizeTensor(given, batch.shape)
    interpreter.resizeSession(session)

    def on_host(array):
        return mnn.Tensor(array.shape, mnn.Halide_Type_Float, array, mnn.Tensor_DimensionType_Caffe)

    outputs = [tensor for _, tensor in sorted(interpreter.getSessionOutputAll(session).items())]
    source = on_host(batch)
    copies = [on_host(np.zeros(tensor.getShape(), np.float32)) for tensor in outputs]

    def work():
        given.copyFrom(source)
        interpreter.runSession(session)
        for tensor, copy in zip(outputs, copies, strict=True):
            tensor.copyToHostTensor(copy)
        return copies

    return work, lambda tensors: _heads(tensor.getNumpyData() for tensor in tensors)


def darknet_forward(job):
    """Debian's build of the original. Its result is its last head's objectness."""
    library = ctypes.CDLL("/usr/lib/darknet/libdarknet.so")
    library.load_network.restype = ctypes.c_void_p
    library.network_predict.restype = ctypes.POINTER(ctypes.c_float)
    net = ctypes.c_void_p(library.load_network(job["cfg"].encode(), job["weights"].encode(), 0))
    batch = np.load(job["input"])
    shape = job["last_head"]

    def objectness(pointer):
        return np.ctypeslib.as_array(pointer, shape)[:, 4].ravel()

    return lambda: library.network_predict(net, batch.ctypes.data_as(ctypes.c_void_p)), objectness


def serve(name, job):
    """Save the result, then answer each line of input with the times of a short burst."""
    warnings.simplefilter("ignore")
    work, result = globals()[name](job)
    for _ in range(1 if name == "darknet_forward" else 4):
        output = work()
    np.save(Path(job["scratch"], name), result(output))
    print("ready", flush=True)
    for _ in sys.stdin:
        times = []
        while sum(times) < 0.25:
            began = time.perf_counter()
            work()
            times.append(time.perf_counter() - began)
        # Not getrusage, whose peak starts at the parent's.
        peak = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024
        print(json.dumps({"times": times, "megabytes": peak}), flush=True)


if __name__ == "__main__":
    serve(sys.argv[1], json.loads(sys.argv[2]))
