import os

import pytest
import torch

from darknet_py import DarknetError, Detector
from darknet_py.boxes import iou
from darknet_py.engines import table
from darknet_py.engines.base import Runtime
from tests.support import (
    CLEAN,
    ENGINES,
    SCENE,
    TINY,
    TINY_FILES,
    model_files,
    open_detector,
    python,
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
    [["detect", SCENE, "--precision=int8", "--calibration", SCENE], ["export", "x.onnx"]],
    ids=["int8", "onnx"],
)
def test_extras_tell_nobody(tmp_path, args):
    after = "print([e for e in events if 'socket' in e], 'openvino_telemetry' in sys.modules)"
    output, written = watch(tmp_path, *args, *TINY, after=after)
    assert output.endswith("[] False\n") and not written


def test_without_openvino_the_torch_engine_runs(tmp_path):
    output, _ = watch(tmp_path, "detect", *TINY, SCENE, before="sys.modules['openvino'] = None")
    assert f"{len(CLEAN)} objects" in output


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
    native = table.gains(Runtime(name, device, precision))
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
