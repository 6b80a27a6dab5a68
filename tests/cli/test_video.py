"""Video files, and pictures with several frames."""

import io
import shutil
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from PIL import Image

from darknet_py import DarknetError
from tests.support import (
    CLEAN,
    DATA,
    GREY,
    IN_GREY,
    SCENE,
    TINY,
    assert_same_detections,
    check,
    model_options,
    records,
    run,
    shared,
)
from tests.videos import JPEG, frames_of, write_video


def detect(*args, status=0):
    return records(run("detect", *TINY, "--json", *args, status=status))


def test_a_video_gives_a_video_of_the_same_rate_and_colours():
    write_video("a.avi", 20, (81, 61), rate=Fraction(30000, 1001))
    for _ in range(2):
        assert [record["frame"] for record in detect("a.avi", "--conf=1")] == list(range(20))
    assert list(Path("predictions").iterdir()) == [Path("predictions/a.mp4")]
    with av.open("predictions/a.mp4") as container:
        stream = container.streams.video[0]
        codec = stream.codec_context
        assert (codec.name, codec.pix_fmt, stream.frames) == ("h264", "yuv420p", 20)
        assert float(stream.average_rate) == pytest.approx(29.97, abs=0.01)
    copy, source = (
        cv2.VideoCapture(path).read()[1][:61, :81] for path in ("predictions/a.mp4", "a.avi")
    )
    assert np.median(np.abs(copy - source.astype(int))) < 4


def test_the_sample_video():
    video = shared("data", "photos", "car-detection.mp4")
    found = records(run("detect", *model_options("yolo-fastest-1.1"), video, "--json"))
    assert len(found) == len(frames_of("predictions/car-detection.mp4")) == 377
    assert any(one["label"] == "car" for record in found for one in record["detections"])


FORMATS = {
    "a.mp4": {"codec": "libx264", "movflags": "+faststart"},
    "sound.mp4": {"codec": "libx264", "movflags": "+faststart", "sound": 5},
    "fragments.mp4": {"codec": "libx264", "movflags": "+frag_keyframe+empty_moov"},
    "a.mkv": {"codec": "libx264", "sound": 5},
    "a.webm": {"codec": "libvpx", "live": "1"},
    "a.avi": {"codec": "mpeg4"},
    "a.asf": {"codec": "wmv2"},
    "a.flv": {"codec": "libx264"},
    "a.ts": {"codec": "libx264", "sound": 5},
    "a.m2ts": {"codec": "libx264"},
    "a.mpg": {"codec": "mpeg2video"},
    "a.ogv": {"codec": "libvpx"},
    "a.mjpeg": {},
    "a.mxf": {"codec": "mpeg2video"},
    "a.y4m": {"codec": "rawvideo"},
    "a.h264": {"codec": "libx264"},
    "a.m1v": {"codec": "mpeg1video"},
}


@pytest.mark.parametrize("name", FORMATS)
def test_a_whole_video_is_read_whole_under_any_name_and_a_cut_one_is_reported(name, tiny):
    write_video(name, 40, (160, 128), **FORMATS[name])
    data = Path(name).read_bytes()
    Path("in").mkdir()
    for other in ("in/a.jpg", "in/b.unknown"):
        Path(other).write_bytes(data)
    assert [found.frame for found in tiny.stream([name, "in"])] == list(range(40)) * 3
    # A bare stream gives no lengths, so only a cut that its decoder trips over can show.
    percents = [15] if name in ("a.h264", "a.m1v") else [51, 83, 93, 97, 99.7]
    for size in (int(len(data) * percent / 100) for percent in percents):
        Path(name).write_bytes(data[:size])
        with pytest.raises(DarknetError, match=rf"{name}: .*cut short"):
            list(tiny.stream(name))


def test_what_is_no_video_is_named_and_a_playlist_is_not_followed(server):
    write_video("a.ts", 5, codec="libx264")
    Path("b.mp4").write_text("not a video")
    Path("c.mp4").write_text("<html>")
    playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{server[0]}/a.ts\n#EXT-X-ENDLIST\n"
    Path("d.m3u8").write_text(playlist)
    said = run("detect", *TINY, "b.mp4", "c.mp4", "d.m3u8", ".", status=1).stderr
    assert "b.mp4: cannot be opened as a video" in said and "c.mp4: expected a video" in said
    assert not server[1]


def test_a_video_that_breaks_half_way_keeps_its_first_half():
    write_video("a.avi", 200)
    data = Path("a.avi").read_bytes()
    Path("a.avi").write_bytes(data[: len(data) // 2])
    assert 80 < len(detect("a.avi", status=1)) == len(frames_of("predictions/a.mp4")) < 120


@pytest.mark.parametrize(
    ("name", "count", "seconds"),
    [("trimmed.mp4", 20, 2), ("night.mkv", 30, 2.64), ("camera.asf", 30, 2)],
)
def test_an_intact_video_whose_header_misleads(name, count, seconds):
    assert len(detect(DATA / "videos" / name)) == count
    with av.open(next(Path("predictions").iterdir())) as copy:
        assert copy.duration / 1e6 == pytest.approx(seconds, abs=0.08)


def test_the_copy_keeps_time_stamps_aspect_and_sound():
    times = [0, 40, 80, 500, 540, 1700, 1710, 2000]
    write_video("a.mp4", 8, codec="libx264", times=times, sound=3, aspect=Fraction(4, 3))
    detect("a.mp4")
    assert [round(1000 * frame.time) for frame in frames_of("predictions/a.mp4")] == times

    def sound(path):
        with av.open(path) as container:
            assert container.streams.video[0].sample_aspect_ratio == Fraction(4, 3)
            packets = [one for one in container.demux(audio=0) if one.size and one.pts >= 0]
            return [(one.pts * one.time_base, bytes(one)) for one in packets]

    assert sound("predictions/a.mp4") == sound("a.mp4") and sound("a.mp4")[-1][0] > 2.8


@pytest.mark.parametrize("turn", [90, 180, -90])
def test_a_rotated_video_is_searched_upright_as_opencv_shows_it(turn, tiny):
    write_video("a.mov", 1, codec="png", turn=turn)
    (found,) = tiny.stream("a.mov")
    np.testing.assert_array_equal(found[[]].draw(), cv2.VideoCapture("a.mov").read()[1])
    assert (found.width, found.height) == ((80, 60) if turn == 180 else (60, 80))


def test_frames_keep_their_own_size_and_time_goes_on_where_recordings_are_joined():
    for name, size in (("a.ts", (160, 120)), ("b.ts", (64, 240))):
        write_video(name, 20, size, "libx264")
    a, b = Path("a.ts").read_bytes(), Path("b.ts").read_bytes()
    Path("v.ts").write_bytes(a + a + b)
    assert [record["width"] for record in detect("v.ts")] == [160] * 40 + [64] * 20
    first, second = (frames_of(f"predictions/{name}.mp4") for name in ("v", "v_000040"))
    assert [round(frame.time * 25) for frame in first] == list(range(40))
    assert [(frame.width, frame.height) for frame in second] == [(64, 240)] * 20


def test_a_video_too_wide_for_the_encoder_is_saved_smaller():
    write_video("a.avi", 3, (20_000, 16), "png")
    assert [record["width"] for record in detect("a.avi")] == [20_000] * 3
    assert [frame.width for frame in frames_of("predictions/a.mp4")] == [16_384] * 3


def pages(path, kind=None, **options):
    scene, grey = (Image.open(one).convert("RGB") for one in (SCENE, GREY))
    scene.save(path, kind, save_all=True, append_images=[grey, scene], **options)


@pytest.mark.parametrize("kind", ["TIFF", "PNG", "WEBP"])
def test_each_page_or_frame_is_searched(kind, tiny):
    pages("a.dat", kind, lossless=True)
    found = detect("a.dat")
    for record, expected in zip(found, (CLEAN, IN_GREY, CLEAN), strict=True):
        assert_same_detections(record["detections"], expected)
    assert [record["frame"] for record in found] == [0, 1, 2]
    assert sorted(path.name for path in Path("predictions").iterdir())[2] == "a_000002.jpg"
    with pytest.raises(DarknetError, match=r"several pages.*stream"):
        tiny.detect("a.dat")


@pytest.mark.parametrize("name", ["a.tif", "a.gif", "a.png"])
def test_pages_that_are_cut_short_are_reported(name):
    pages(name)
    assert len(detect(name)) == 3
    data = Path(name).read_bytes()
    for percent in (40, 70, 95):
        Path(name).write_bytes(data[: len(data) * percent // 100])
        assert len(detect(name, status=1)) < 3


def test_a_phones_extra_images_and_a_tiffs_preview_are_not_frames():
    pages("a.jpg", "MPO")
    small = io.BytesIO()
    Image.new("RGB", (8, 8)).save(small, "JPEG")
    Path("b.jpg").write_bytes(JPEG + small.getvalue())
    preview = Image.new("RGB", (8, 8))
    preview.encoderinfo = {"tiffinfo": {254: 1}}
    Image.open(SCENE).save("c.tif", save_all=True, append_images=[preview])
    assert [record["frame"] for record in detect("a.jpg", "b.jpg", "c.tif")] == [0] * 3
    assert sorted(path.name for path in Path("predictions").iterdir()) == [
        "a.jpg",
        "b.jpg",
        "c.jpg",
    ]


def test_a_phones_heic_opens_upright_whatever_its_name(tiny):
    check(tiny.detect(shutil.copy(DATA / "phone.heic", "a.jpg")))
    assert_same_detections(detect(DATA / "phone.heic")[0]["detections"], CLEAN)
    assert "HEIF" not in Image.OPEN


def test_tags_need_not_be_utf8():
    write_video("a.mp4", 3)
    data = Path("a.mp4").read_bytes()
    assert b"VideoHandler" in data
    Path("a.mp4").write_bytes(data.replace(b"VideoHandler", b"Vid\xe9oHandler"))
    assert len(records(run("detect", *TINY, "a.mp4", "--json"))) == 3
