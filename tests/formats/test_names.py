import pytest

from darknet_py import DarknetError, DarknetWarning, parse_cfg, parse_cfg_text
from darknet_py.loading import class_names
from tests.support import TINY_FILES

NETWORK = parse_cfg(TINY_FILES[0])
CLASSIFIER = parse_cfg_text("[net]\nwidth=1\nheight=1\nchannels=2\n[softmax]")


@pytest.mark.parametrize(
    "data",
    [
        b"a b\nc\n#d",
        b"\xef\xbb\xbfa b\r\nc\r\n#d\r\n\r\n \r\n",
        b"a b \rc\t\r#d\r",
        *("\ufeffa b\r\nc\r\n#d".encode(e) for e in ("utf-16-le", "utf-16-be")),
    ],
)
def test_names_as_editors_save_them(tmp_path, data):
    (path := tmp_path / "x.names").write_bytes(data)
    assert class_names(NETWORK, path) == ("a b", "c", "#d")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"a\n\nb\nc", "4 names.*3 classes. Line 2 is blank"),
        (b"", "0 names"),
        (b"a\ncaf\xe9\nc", ":2: .*UTF-8"),
        ("a\nb\nc".encode("utf-16-le"), "UTF-8"),
        (b"<html>\n<p>\n</html>", "HTML"),
    ],
)
def test_bad_names_are_explained(tmp_path, data, message):
    (path := tmp_path / "x.names").write_bytes(data)
    with pytest.raises(DarknetError, match=message):
        class_names(NETWORK, path)


def test_a_data_file_finds_paths_from_its_folder_then_from_the_current_one(tmp_path):
    (tmp_path / "my set#1").mkdir()
    (tmp_path / "my set#1" / "x.names").write_text("a\nb\nc")
    for written in ("x.names", "my set#1\\x.names  # from Windows", '"my set#1/x.names"'):
        (data := tmp_path / "my set#1" / "x.data").write_text(
            f"\ufeffclasses= 3\r\nnames = {written}\r\n", "utf-8"
        )
        assert class_names(NETWORK, data) == ("a", "b", "c")
    data.write_text("\nnames = gone.names")
    with pytest.raises(DarknetError, match=r"x\.data:2: .*gone\.names"):
        class_names(NETWORK, data)


def test_default_names():
    assert class_names(NETWORK, None) == ("red", "green", "blue")
    assert class_names(CLASSIFIER, None) == ("0", "1")
    with pytest.warns(DarknetWarning, match="COCO"):
        assert class_names(parse_cfg_text(NETWORK.with_classes(80).to_cfg()), None)[16] == "dog"


def test_a_classifier_takes_the_first_names_of_a_longer_list():
    assert class_names(CLASSIFIER, ["a", "b", "c"]) == ("a", "b")
