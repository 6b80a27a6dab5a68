"""A Hypothesis strategy for valid cfgs that draws on every section."""

from hypothesis import strategies as st

from darknet_py import DarknetError, parse_cfg_text
from darknet_py.layers.activations import ACTIVATIONS

small, flag = st.integers(1, 3), st.integers(0, 1)
# exp() without a maximum taken off overflows on unlucky inputs.
activation = st.sampled_from(sorted(ACTIVATIONS.keys() - {"normalize_channels_softmax"}))
sliding = {"stride": small, "stride_x": small, "stride_y": small, "antialiasing": st.integers(0, 2)}
pooling = {
    "size": st.integers(1, 5),
    "padding": st.integers(0, 4),
    "stride": small,
    "stride_x": small,
}
recurrent = {"pad": st.just(1), "output": st.integers(1, 8)}
recurring = {
    "size": small,
    "dilation": small,
    "groups": small,
    "batch_normalize": flag,
    "activation": activation,
}
earlier = st.integers(-3, 3)
several = st.lists(earlier, min_size=1, max_size=3).map(lambda ns: ",".join(map(str, ns)))


def keys(required=None, **optional):
    return st.fixed_dictionaries(required or {}, optional=optional)


BODY = {
    "convolutional": st.one_of(
        keys(
            {"filters": st.sampled_from([4, 8]), "size": st.just(3), "pad": st.just(1)},
            activation=activation,
            batch_normalize=flag,
            share_index=earlier,
        ),
        keys(
            filters=st.integers(1, 8),
            size=st.integers(1, 4),
            pad=flag,
            padding=small,
            groups=small,
            dilation=small,
            batch_normalize=flag,
            flipped=flag,
            binary=flag,
            activation=activation,
            **sliding,
        ),
    ),
    "connected": keys(output=st.integers(1, 8), batch_normalize=flag, activation=activation),
    "local": keys(filters=small, size=small, stride=small, pad=flag, activation=activation),
    "crnn": keys(recurrent, hidden=st.integers(1, 6), shortcut=flag, **recurring),
    "conv_lstm": keys(recurrent, peephole=flag, state_constrain=flag, **recurring),
    "history": keys(history_size=small),
    "implicit": keys({"filters": st.sampled_from([1, 4, 8])}, atoms=st.integers(1, 2)),
    "normalization": keys(size=st.integers(1, 5), kappa=small),
    "maxpool": keys(maxpool_depth=flag, out_channels=small, **pooling | sliding),
    "local_avgpool": keys(**pooling),
    "route": keys({"layers": several}, groups=st.integers(1, 2), group_id=flag),
    "shortcut": keys(
        {"from": several, "weights_normalization": st.sampled_from(["relu", "softmax"])},
        weights_type=st.sampled_from(["per_feature", "per_channel"]),
        activation=activation,
    ),
    "sam": keys({"from": earlier}, activation=activation),
    "scale_channels": keys({"from": earlier}, scale_wh=flag),
    "upsample": keys(stride=st.sampled_from([-2, 1, 2, 3]), scale=st.sampled_from([0.5, 2])),
    "reorg": keys(stride=st.integers(1, 2), reverse=flag),
    "reorg3d": keys(stride=small),
    "crop": keys(
        {"crop_height": st.integers(1, 9), "crop_width": st.integers(1, 9)}, noadjust=flag
    ),
    "softmax": keys(groups=st.integers(1, 2), temperature=small),
    "activation": keys(activation=activation),
    **{
        name: keys() for name in ("avgpool", "batchnorm", "dropout", "empty", "cost", "contrastive")
    },
}
# Each head's entries besides the classes, and its keys.
HEADS = {
    "yolo": (
        5,
        keys(scale_x_y=st.sampled_from([1.05, 2]), new_coords=flag, nms_kind=st.just("diounms")),
    ),
    "Gaussian_yolo": (9, keys(yolo_point=st.sampled_from(["left_top", "right_bottom"]))),
    "region": (5, keys(softmax=flag, classfix=st.just(-1))),
    "detection": (5, keys(softmax=flag, sqrt=flag)),
}


def render(sections):
    return "".join(
        f"[{name}]\n" + "".join(f"{k}={v}\n" for k, v in values.items())
        for name, values in sections
    )


@st.composite
def cfg_sections(draw):
    side = st.sampled_from([6, 8, 12, 13, 18])
    sections = [
        ("net", {"width": draw(side), "height": draw(side), "channels": draw(st.integers(1, 4))})
    ]
    sections.append(("convolutional", {"filters": 4, "size": 3, "pad": 1, "activation": "leaky"}))
    for name in draw(
        st.lists(st.sampled_from([*BODY, "convolutional", "shortcut"]), min_size=3, max_size=12)
    ):
        candidate = [*sections, (name, draw(BODY[name]))]
        try:
            if parse_cfg_text(render(candidate)).nodes[-1].shape.size < 20_000:
                sections = candidate
        except DarknetError:
            pass  # it does not fit the layers before it
    if (head := draw(st.sampled_from([*HEADS, None]))) == "detection":
        sections.append(("connected", {"output": 4 * (2 + 5 * 3), "activation": "linear"}))
        sections.append(
            (head, {"classes": 2, "num": 3, "side": 2, "coords": 4, **draw(HEADS[head][1])})
        )
    elif head:
        (entries, own), classes = HEADS[head], draw(small)
        sections.append(
            ("convolutional", {"filters": 2 * (entries + classes), "activation": "linear"})
        )
        sections.append((head, {"classes": classes, "num": 2, "anchors": "2,3,4.5,1", **draw(own)}))
    return sections
