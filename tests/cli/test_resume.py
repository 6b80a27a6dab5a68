"""--resume goes on with the same run, and with no other."""

import json
import os
import shutil
from pathlib import Path

import pytest
from PIL import Image

from tests.support import (
    CLEAN,
    DATA,
    FIELD,
    RESULT_FILES,
    SCENE,
    TINY,
    assert_same_detections,
    interruptible,
    place,
    run,
    sources,
)
from tests.videos import frames_of, write_video


def texts(*names):
    return [Path(name).read_text("utf-8") for name in names]


def stop_after(lines):
    """Leave the files as a run would that was killed while it wrote the next line."""
    whole = Path("r.jsonl").read_text().splitlines(keepends=True)
    Path("r.jsonl").write_text("".join(whole[:lines]) + whole[lines][:50])
    state = json.loads(Path("r.jsonl.run.json").read_text())
    Path("r.jsonl.run.json").write_text(json.dumps(state | {"finished": False}))


def test_a_stopped_run_resumes():
    place(SCENE, *(f"in/{n}.png" for n in range(6)))
    sources("in", *RESULT_FILES)
    whole = texts("r.jsonl", "r.csv")
    assert "--force or --resume" in run("detect", *TINY, "in", *RESULT_FILES, status=1).stderr
    stop_after(2)
    assert sources("in", *RESULT_FILES, "--resume") == [f"in/{n}.png" for n in range(2, 6)]
    assert texts("r.jsonl", "r.csv") == whole
    assert [frame["frame_id"] for frame in json.loads(*texts("r.json"))] == [1, 2, 3, 4, 5, 6]
    assert sources("in", *RESULT_FILES, "--resume") == []
    for line in whole[0].splitlines():
        assert_same_detections(json.loads(line)["detections"], CLEAN)


@pytest.mark.parametrize(("lines", "again"), [(1, 9), (2, 9), (6, 6), (9, 6)])
def test_pages_and_videos_resume_as_one_source_each(lines, again):
    place(SCENE, "in/a.png", "in/d.png")
    Image.open(SCENE).save("in/b.tif", save_all=True, append_images=[Image.open(SCENE)] * 2)
    write_video("in/c.avi", 5)
    sources("in", *RESULT_FILES)
    whole = texts("r.jsonl", "r.csv")
    stop_after(lines)
    assert len(sources("in", *RESULT_FILES, "--resume")) == again
    assert texts("r.jsonl", "r.csv") == whole and len(frames_of("predictions/c.mp4")) == 5
    assert sources("in/c.avi", *RESULT_FILES, "--resume") == []


def test_a_path_that_is_spelt_otherwise_is_the_same_picture(tmp_path, monkeypatch):
    place(SCENE, "job/in/a.png")
    Path("link").symlink_to("job/in")
    sources("job/in", "--jsonl", "job/r.jsonl")
    for spelling in ("./job/in/", tmp_path / "job/in", "link", "job/../job/in/*.png"):
        assert sources(spelling, "--jsonl", "job/r.jsonl", "--resume") == []
    place(SCENE, "job/in/b.png")
    monkeypatch.chdir("job/in")
    assert sources(".", "--no-save", "--jsonl", "../r.jsonl", "--resume") == ["b.png"]
    monkeypatch.chdir(tmp_path)
    assert sources("job/in", "--jsonl", "job/r.jsonl", "--resume") == []


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (["in", "--conf", "0.1", "--tile"], "other --conf, --tile"),
        (["in", "--classes", "red"], "other --classes"),
        (["in", "--size", "96"], "other cfg or --size"),
        (["in", "--weights", FIELD / "exported.weights"], "other weights"),
        ([SCENE], "lists none of these sources"),
    ],
)
def test_another_run_is_refused_and_changes_nothing(change, message):
    place(SCENE, "in/a.png")
    sources("in", *RESULT_FILES)
    before = texts("r.jsonl", "r.csv", "r.jsonl.run.json")
    assert (
        message
        in run("detect", *TINY, *RESULT_FILES, "--resume", "--force", *change, status=1).stderr
    )
    assert texts("r.jsonl", "r.csv", "r.jsonl.run.json") == before


def test_only_the_runs_own_files_are_rebuilt():
    sources(SCENE, "--jsonl", "r.jsonl", "--csv", "r.csv")
    shutil.copy("r.csv", "other.csv")
    Path("r.csv").write_text("invoice,amount")
    for name in ("r.csv", "other.csv"):
        before, options = texts(name), ("--jsonl", "r.jsonl", "--csv", name, "--resume")
        assert f"{name}: exists already" in run("detect", *TINY, SCENE, *options, status=1).stderr
        assert texts(name) == before
    sources(SCENE, "--jsonl", "r.jsonl", "--csv", "new.csv", "--resume")
    assert texts("new.csv") == texts("other.csv")


@pytest.mark.parametrize("with_run_file", [False, True], ids=["0.1.0", "version 1"])
def test_a_stored_journal_resumes(with_run_file):
    place(SCENE, "in/a.png", "in/c.png")
    Image.open(SCENE).save("in/b.tif", save_all=True, append_images=[Image.open(SCENE)])
    shutil.copy(DATA / "stored" / "journal-1.jsonl", "r.jsonl")  # it has a.png, and b.tif's page 0
    shutil.copy(DATA / "stored" / "journal-1.csv", "r.csv")
    if with_run_file:
        shutil.copy(DATA / "stored" / "run-1.json", "r.jsonl.run.json")
    Path("r.json").write_text('[{"mine": 1}]')
    assert (
        "r.json: exists" in run("detect", *TINY, "in", *RESULT_FILES, "--resume", status=1).stderr
    )
    sources("in", *RESULT_FILES[:4], "--resume")
    lines = list(map(json.loads, Path("r.jsonl").read_text().splitlines()))
    assert [(Path(r["source"]).stem, r["frame"]) for r in lines] == [
        ("a", 0),
        ("b", 0),
        ("b", 1),
        ("c", 0),
    ]
    assert len(Path("r.csv").read_text("utf-8").splitlines()) == 1 + 4 * len(CLEAN)


@pytest.mark.parametrize(
    ("text", "message"),
    [("{", "is damaged"), ('{"format": "darknet-py run", "version": 9}', "version 9. Upgrade")],
)
def test_a_run_file_that_cannot_be_read_is_explained(text, message):
    sources(SCENE, "--jsonl", "r.jsonl")
    Path("r.jsonl.run.json").write_text(text)
    assert message in run("detect", *TINY, SCENE, "--jsonl=r.jsonl", "--resume", status=1).stderr


def test_a_run_holds_its_files_alone_until_it_ends_or_is_killed():
    Path("in").mkdir()
    for n in range(2000):
        os.symlink(SCENE, f"in/{n}.png")
    arguments = "detect", *TINY, "in", "--no-save", "--json"
    with interruptible(*arguments, *RESULT_FILES) as first:
        first.stdout.readline()  # it soon blocks on the full pipe
        for files in (["--jsonl", "./r.jsonl", "--resume"], ["--csv", "r.csv", "--force"]):
            assert "another run is writing it" in run(*arguments, *files, status=1).stderr
        first.kill()
    run(*arguments, *RESULT_FILES, "--resume")
    listed = [json.loads(line)["source"] for line in Path("r.jsonl").read_text().splitlines()]
    assert len(listed) == len(set(listed)) == 2000


def test_a_result_file_never_replaces_an_input_or_resumes_from_a_strangers():
    Path("list.txt").write_text(str(SCENE))
    Path("notes").write_text("hello")
    said = run("detect", *TINY, "list.txt", "--csv", "list.txt", "--force", status=1).stderr
    assert "is an input" in said
    assert "notes:1" in run("detect", *TINY, SCENE, "--jsonl", "notes", "--resume", status=1).stderr
    assert Path("notes").read_text() == "hello"
