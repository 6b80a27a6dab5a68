from pathlib import Path

import numpy as np

from darknet_py import parse_cfg
from tests.support import FIELD, SCENE, run


def test_only_the_needed_lines_change():
    base = (FIELD / "commented.cfg").read_bytes().replace(b"\n", b"\r\n") + b"# caf\xe9\r\n"
    Path("base.cfg").write_bytes(base)
    run("new", "base.cfg", "--names", FIELD / "many.names", "-o", "x.cfg", "--size", "96x128")
    network, lines = parse_cfg("x.cfg"), Path("x.cfg").read_bytes().split(b"\r\n")
    assert (network.width, network.height, network.classes, network.layers[4].filters) == (
        96,
        128,
        80,
        170,
    )
    assert b"max_batches=160000" in lines and b"steps=128000,144000" in lines
    gone = {line.split(b"=")[0].strip() for line in set(base.split(b"\r\n")) - set(lines)}
    assert gone == {b"width", b"height", b"filters", b"classes"}
    assert b"".join(lines).count(b"#") == base.count(b"#")


def test_a_bundled_base_and_force():
    arguments = "new", "yolov4-tiny", "--names", FIELD / "tiny.names", "-o", "x.cfg"
    run(*arguments)
    assert [node.shape.channels for node in parse_cfg("x.cfg").outputs] == [24, 24]
    assert "--force" in run(*arguments, status=1).stderr
    assert "Did you mean yolov3?" in run("new", "yolo3", *arguments[2:], "--force", status=2).stderr


def test_anchors_land_on_the_sizes_in_the_data():
    sizes, rng = np.array([[4, 8], [16, 6], [20, 24], [48, 40]]), np.random.default_rng(0)
    Path("a.png").write_bytes(SCENE.read_bytes())
    boxes = np.repeat(sizes, [80, 30, 50, 40], axis=0) * rng.uniform(0.97, 1.03, (200, 2)) / 64
    Path("a.txt").write_text("".join(f"0 .5 .5 {w} {h}\n" for w, h in boxes))
    options = "--names", FIELD / "tiny.names", "--anchors", ".", "-o", "x.cfg"
    told = run("new", FIELD / "tiny.cfg", *options).stderr
    assert "64x64: 4,8, 16,6, 48,40, 20,24" in told and "200 boxes" in told
    assert "anchors is 0.97" in told and "100.0% are above 0.5" in told
    # They keep the order of the base's, whose third is its largest.
    np.testing.assert_allclose(parse_cfg("x.cfg").heads[0].all_anchors, sizes[[0, 1, 3, 2]], atol=1)
