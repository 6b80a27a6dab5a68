"""Faults in a cfg, its limits, and other people's cfgs."""

import json
import re
import warnings

import numpy as np
import pytest

from darknet_py import DarknetError, DarknetWarning, Detector, limits, parse_cfg, parse_cfg_text
from tests.support import FIELD, random_weights, run, shared, shared_names

NET = "[net]\nwidth=32\nheight=32\nchannels=3\n"  # four lines
CONV = "[convolutional]\nfilters=6\n"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("[convolutional]\nfilters=2S5", ":6: filters=2S5 .*not a whole number"),
        ("[convolutional]\nfilters=1e3", ":6: .*not a whole number"),
        ("[convolutional]\nfilters=0", ":6: filters=0 is too small"),
        ("[convolutional]\nactivation=leeky", ":6: .*Did you mean leaky.*relu"),
        ("[convolutional]\nactivation=silu", "Did you mean swish"),
        ("[convolutional]\nactivation=leaky # x", ":6: .*comment.*relu.*leaky"),
        ("[convolutional]\nxnor=1\nstride_x=2", ":6: xnor=1 .*unequal strides"),
        ("[convolutional]\nsize=3\ndilation=2", ":7: dilation=2"),
        ("[convolutional]\ngroups=2", ":6: groups=2 must divide"),
        ("[convolutional]\nsize=33", ":5: .*32x32x3 into 0x0x1"),
        ("[convolutionl]", r":5: .*Did you mean convolutional"),
        ("[maxpool] size=2", ":5: .*not a section name"),
        ("[lstm]", ":5: .*network for text"),
        ("[crnn]", ":5: .*pad=1"),
        ("[crnn]\npad=1\nxnor=1", ":7: .*not supported"),
        ("[conv_lstm]\npad=1\nbottleneck=1", ":7: .*not supported"),
        ("[conv_lstm]\npad=1\nlstm_activation=mish", ":7: .*not one of tanh"),
        ("[local]\nsize=5\npad=1", ":7: .*number of pixels"),
        ("[lrn]\nsize=99", ":6: .*too large"),
        ("[implicit_add]", ":5: .*YOLOR"),
        ("[detection]\ncoords=4", ":5: .*Set output=294"),
        ("[detection]", ":5: .*set coords=4"),
        ("[net]", ":5: a second"),
        ("[softmax]\nspatial=1", ":6: .*not supported"),
        ("[reorg3d]\nreverse=1", ":6: .*not supported"),
        ("[maxpool]\nsize=2\npadding=4", ":7: padding=4"),
        (CONV + "[route]\nlayer=-1", ":7: .*no layers= line.*layer\\?"),
        (CONV + "[route]\nlayers=1", ":8: .*points to layer 1"),
        (CONV + "[route]\nlayers=-1\uff0c0", ":8: .*fullwidth comma"),
        (CONV + "[route]\nlayers=-1,", ":8: .*ends in a comma"),
        (CONV + "[shortcut]\nfrom=0\nweights_type=per_channel", ":9: .*normalization"),
        (CONV + "[yolo]\nclasses=1\nmask=1", ":9: mask has 1"),
        (
            CONV + "[yolo]\nclasses=2",
            r"(?s):6: filters=6 .*line 7.*Set filters=7, that is 1 \* \(5 \+ 2\)",
        ),
        (CONV + "[yolo]\nclasses=1\n[maxpool]", ":9: .*is a head"),
        (
            CONV + "[yolo]\nclasses=1\n[route]\nlayers=0\n[conv]\nfilters=7\n[yolo]\nclasses=2",
            ":14: classes=2 differs",
        ),
        ("[convolutional]\nfilters=2000000000", ":6: filters=2000000000"),
        ("[convolutional]\nfilters=900000000", ":5: .*parameters, past the limit"),
        ("[upsample]\nstride=100000", ":5: .*activations, past the limit"),
        ("[maxpool]\nsize=500000\nstride=1", ":5: .*past the limit"),
        ("[upsample]\nstride=100\n[maxpool]\nsize=3000\nstride=1", ":7: .*BFLOPs, past the limit"),
        ("[upsample]\nstride=999999999\n" * 900, ":5: "),
        (CONV + "[yolo]\nnum=900000000", ":8: .*at most"),
    ],
    ids=lambda text: text[:30],
)
def test_a_fault_is_refused_with_its_line_and_cause(body, message):
    with pytest.raises(DarknetError, match=message):
        parse_cfg_text(NET + body, "x.cfg")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (CONV + "filters=9", ":7: filters is repeated. Line 6 wins"),
        (CONV + "strid=2", ":7: .*Did you mean stride"),
        (CONV + "activation=", ":7: activation= has no value"),
        (CONV + "stride 2", ":7: .*not key=value"),
        (CONV + "[yolo]\nclasses=1\nanchors=3", ":9: anchors has 1 values"),
    ],
)
def test_what_darknet_passes_over_draws_a_warning(body, message):
    with pytest.warns(DarknetWarning, match=message):
        assert parse_cfg_text(NET + body).nodes[0].shape == (6, 32, 32)


def test_a_size_that_breaks_a_join_names_one_that_works():
    with pytest.raises(DarknetError, match=r"(?s)\[route\].*70x70.*multiples of 32, such as 64x64"):
        parse_cfg(FIELD / "tiny.cfg", width=70, height=70)


def test_bad_bytes_count_only_outside_comments(tmp_path):
    clean = (FIELD / "tiny.cfg").read_bytes()
    (path := tmp_path / "x.cfg").write_bytes(
        b"# \xb2\xe2\x00\n" + clean.replace(b"size=3", b"size=3 #\xff")
    )
    assert parse_cfg(path) == parse_cfg(FIELD / "tiny.cfg")
    for data in (
        clean.replace(b"size=3", b"size=\xb3"),
        clean.decode().encode("utf-16-le"),
        clean.decode().encode("utf-16")[:-1],
    ):
        path.write_bytes(data)
        with pytest.raises(DarknetError, match="as UTF-8"):
            parse_cfg(path)


@pytest.mark.parametrize(
    ("below", "above"),
    [
        ("[empty]\n" * limits.LAYERS, "[empty]\n" * (limits.LAYERS + 1)),
        (
            "[empty]\n".ljust(limits.CFG_BYTES - len(NET), "#"),
            "[empty]\n".ljust(limits.CFG_BYTES, "#"),
        ),
        ("[connected]\noutput=325000", "[connected]\noutput=326000"),
        ("[upsample]\nstride=836", "[upsample]\nstride=837"),
    ],
    ids=["layers", "bytes", "parameters", "activations"],
)
def test_limits_hold_just_below_and_just_above(tmp_path, below, above):
    (path := tmp_path / "x.cfg").write_bytes((NET + below).encode())
    assert parse_cfg(path).width == 32
    path.write_bytes((NET + above).encode())
    with pytest.raises(DarknetError, match=r"limit|from 1 to"):
        parse_cfg(path)


REFUSED = {
    "simrdwn-ave-dense.cfg": "Set filters=30",
    "yolor-csp.cfg": r"(?s)silu.*\[shift_channels\]",
    "yolov3-spp-matrix.cfg": "share_index",
    "yolov5-vov-s.cfg": "(?s)(?=.*mishs)(?=.*fullwidth comma)",
}


@pytest.mark.parametrize("name", shared_names("wild-cfgs", "*.cfg"))
def test_other_peoples_cfgs(name):
    path = shared("wild-cfgs", name)
    if name in REFUSED:
        message = run("inspect", path, status=1).stderr
        assert re.search(rf"{name}:\d+: ", message) and re.search(REFUSED[name], message)
        return
    expected = json.loads(path.with_name("expected.json").read_text())["cfgs"][name]
    facts = json.loads(run("inspect", path, "--json").stdout)
    facts.update(layers=len(facts["layers"]), bflops=round(facts["bflops"], 3))
    for key in ("width", "height", "channels", "layers", "classes", "bflops", "weights_bytes"):
        assert facts[key] == expected[key], key
    network = parse_cfg(path)
    heads = Detector(network, random_weights(network)).forward(np.full((1, *network.shape), 0.5))
    assert [h.shape[1:] for h in heads] == [
        (h["channels"], h["grid_h"], h["grid_w"]) for h in expected["heads"]
    ]
    assert all(np.isfinite(head).all() for head in heads)


def test_clean_cfgs_draw_no_warning():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert len(parse_cfg(FIELD / "commented.cfg").layers) == 11
