import os
import pickle
import shutil
import sys
from unittest import mock

import pytest
import torch

from darknet_py import DarknetError, DarknetWarning, Detector, parse_cfg, zoo
from darknet_py.boxes import iou
from darknet_py.engines import devices, table
from darknet_py.engines.base import Runtime
from tests.support import (
    CLEAN,
    ENGINES,
    GREY,
    SCENE,
    TINY,
    TINY_FILES,
    check,
    model_files,
    open_detector,
    python,
    random_weights,
    run,
    shared,
)

# Runs commands in one process, and prints what it must not have done.
WATCHED = """
import sys
events = []
watched = "socket.connect socket.getaddrinfo socket.sendto subprocess.Popen os.fork".split()
sys.addaudithook(lambda name, args: name in watched and events.append(name))
{before}
from darknet_py.cli.main import cli
try:
    cli(sys.argv[1:])
except SystemExit as end:
    assert not end.code
{after}
"""


def watch(tmp_path, *args, before="", after=""):
    """Run a command with an empty home folder, and no CI variable to make libraries go quiet."""
    (home := tmp_path / "home").mkdir()
    env = {
        k: v
        for k, v in os.environ.items()
        if k not in ("CI", "PYTEST_CURRENT_TEST") and not k.startswith(("XDG_", "ORT_"))
    }
    output = python(
        WATCHED.format(before=before, after=after),
        *args,
        env=env | {"HOME": str(home), "USERPROFILE": str(home)},
    )
    return output, [
        path for path in home.rglob("*") if path.is_file() and "matplotlib" not in path.parts
    ]


def test_detecting_is_light_and_tells_nobody(tmp_path):
    after = "print(events, [*sys.modules.keys() & {'torch', 'onnx', 'cv2', 'openvino_telemetry'}])"
    output, written = watch(tmp_path, "detect", *TINY, SCENE, "--device=cpu", after=after)
    assert output.endswith("[] []\n") and not written


@pytest.mark.parametrize(
    "args",
    [
        ["detect", SCENE, "--engine=openvino", "--precision=int8", "--calibration", SCENE],
        ["export", "x.onnx"],
    ],
    ids=["int8", "onnx"],
)
def test_extras_tell_nobody(tmp_path, args):
    after = "print([e for e in events if 'socket' in e], 'openvino_telemetry' in sys.modules)"
    output, written = watch(tmp_path, *args, *TINY, after=after)
    assert output.endswith("[] False\n") and not written


def test_without_openvino_only_its_engine_is_missing(tmp_path):
    before = "sys.modules['openvino'] = None"
    output, _ = watch(tmp_path, "detect", *TINY, SCENE, before=before)
    assert f"{len(CLEAN)} objects" in output
    with mock.patch.dict(sys.modules, openvino=None):
        assert (
            'pip install ".[openvino]"'
            in run("detect", *TINY, SCENE, "--engine=openvino", status=1).stderr
        )


def test_the_users_own_openvino_keeps_its_converter():
    code = "import darknet_py.engines.openvino.library"
    code += "; from openvino import convert_model; print(convert_model.__name__)"
    # Without this library, the converter has nothing to report with.
    assert (
        python(f"import sys; sys.modules['openvino_telemetry'] = None; {code}") == "convert_model\n"
    )


@pytest.mark.parametrize("engine", ENGINES)
def test_the_callers_torch_settings_stay(engine):
    def settings():
        return (
            torch.backends.cudnn.allow_tf32,
            torch.get_num_threads(),
            torch.get_rng_state().tolist(),
        )

    before = settings()
    with torch.autocast("cpu"):
        found = open_detector(engine, *TINY_FILES, threads=1).detect(SCENE)
    assert settings() == before
    assert found.confidence[0] == pytest.approx(CLEAN[0]["score"], abs=1e-5)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("precision", ["fp16", "bf16", "int8"])
def test_lower_precision_finds_the_same_objects_or_says_that_it_gains_nothing(
    engine, precision, recwarn
):
    files, dog = model_files("yolov4-tiny"), shared("data", "photos", "dog.jpg")
    options = {
        "precision": precision,
        "calibration": dog.with_name("*.jpg") if precision == "int8" else None,
    }
    name, device = engine.split(":")
    if precision not in table.ENGINES[name].precisions:
        with pytest.raises(DarknetError, match=f"{precision} needs the .* engine"):
            open_detector(engine, *files, **options)
        return
    detector = open_detector(engine, *files, **options)
    exact, *_, rough = (
        open_detector(engine, *files).detect(dog, 0.55),
        *(detector.detect(dog) for _ in range(4)),
    )
    native = table.gains(detector.network, Runtime(name, device, precision))
    assert native != any("gain nothing" in str(w.message) for w in recwarn)
    assert native == (abs(exact.confidence[0] - rough.confidence[0]) > 1e-5)
    alike = (iou(exact.xyxy[:, None], rough.xyxy) > 0.8) & (
        exact.class_id[:, None] == rough.class_id
    )
    assert len(exact) == 3 and alike.any(1).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device": "cuda:99"}, "no device cuda:99"),
        ({"device": "cdua"}, "Did you mean cuda"),
        ({"engine": "openvin"}, "Did you mean openvino"),
        ({"precision": "int8"}, "calibration"),
    ],
)
def test_a_bad_choice_is_explained(options, message):
    with pytest.raises(DarknetError, match=message):
        Detector(*TINY_FILES, **options)


@pytest.mark.parametrize(
    ("model", "features", "faster"),
    [
        ("yolov3", "avx2", []),
        ("yolov3", "avx512vnni avx512bf16", ["int8"]),
        ("yolov3", "avx512vnni amx-bf16", ["bf16", "int8"]),
        ("yolo-fastest-1.1", "avx512vnni amx-bf16", []),
    ],
)
def test_a_lower_precision_is_used_only_where_it_beats_native(model, features, faster, monkeypatch):
    network = parse_cfg(zoo.MODELS[model].cfg if model in zoo.MODELS else model_files(model)[0])
    monkeypatch.setattr(
        "darknet_py.engines.native.rivals.host_features", lambda: set(features.split())
    )
    monkeypatch.setattr(
        "darknet_py.engines.openvino.engine.fast_precisions", lambda _: table.PRECISIONS
    )
    lower = table.PRECISIONS[1:]
    assert [p for p in lower if table.gains(network, Runtime("auto", "cpu", p))] == faster


def test_a_precision_that_gains_nothing_says_so_and_runs_native():
    with pytest.warns(DarknetWarning, match="gain nothing from bf16"):
        detector = Detector(*TINY_FILES, device="cpu", precision="bf16")
    assert str(detector.engine.runtime) == "native, cpu, fp32"


def test_int8_calibrates_once_for_each_model_and_set_of_pictures(monkeypatch):
    from darknet_py.engines.openvino import quantizing

    monkeypatch.setattr(quantizing, "_calibrate", spy := mock.Mock(wraps=quantizing._calibrate))

    def scores(weights=TINY_FILES[1], **options):
        options |= {"engine": "openvino", "precision": "int8", "calibration": "typical.png"}
        detector = pickle.loads(pickle.dumps(Detector(TINY_FILES[0], weights, **options)))
        return detector.detect(SCENE).confidence.tolist()

    shutil.copy(SCENE, "typical.png")
    assert scores() == scores() and spy.call_count == 1
    assert scores()[0] == pytest.approx(CLEAN[0]["score"], abs=0.05)
    scores(width=96)
    scores(random_weights(parse_cfg(TINY_FILES[0])))
    shutil.copy(GREY, "typical.png")
    scores()
    assert spy.call_count == 4


def test_auto_passes_over_a_gpu_that_torch_lists_but_cannot_use(monkeypatch):
    def too_old(*shape, device):
        raise RuntimeError("CUDA error: no kernel image is available\nmore")

    monkeypatch.setattr(devices, "_may_have_gpu", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", too_old)
    with pytest.warns(
        DarknetWarning, match=r"cuda:0 is passed over.*no kernel image is available$"
    ):
        check(Detector(*TINY_FILES).detect(SCENE))
    with pytest.raises(DarknetError, match=r"fails on cuda: .*no kernel image"):
        Detector(*TINY_FILES, device="cuda")


def test_a_device_that_works_passes_the_probe():
    assert devices._fault("cpu") == ""
