"""Write the networks in cfg/ from short descriptions of their blocks.

python tools/make_cfgs.py
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path

COCO_CLASSES = 80
V3_ANCHORS = "10,13, 16,30, 33,23, 30,61, 62,45, 59,119, 116,90, 156,198, 373,326"
V4_ANCHORS = "12,16, 19,36, 40,28, 36,75, 76,55, 72,146, 142,110, 192,243, 459,401"
TINY_ANCHORS = "10,14, 23,27, 37,58, 81,82, 135,169, 344,319"
CODES_ANCHORS = "42,20, 20,42, 36,40, 110,48, 48,110, 90,98, 290,115, 115,290, 250,260"
NET = {
    "batch": 1, "subdivisions": 1, "width": 608, "height": 608, "channels": 3,
    "momentum": 0.9, "decay": 0.0005, "learning_rate": 0.001, "burn_in": 1000,
    "max_batches": 500200, "policy": "steps", "steps": "400000,450000", "scales": "0.1,0.1",
    "angle": 0, "saturation": 1.5, "exposure": 1.5, "hue": 0.1,
}  # fmt: skip
V3_HEAD = {"jitter": 0.3, "ignore_thresh": 0.7, "truth_thresh": 1}
V4_HEAD = {
    **V3_HEAD, "cls_normalizer": 1.0, "iou_normalizer": 0.07, "iou_loss": "ciou",
    "nms_kind": "greedynms", "beta_nms": 0.6,
}  # fmt: skip


class Cfg:
    """Collects sections. Each method returns the index of the layer that it added."""

    def __init__(self, classes: int = COCO_CLASSES, **net: object) -> None:
        self.classes = classes
        self.activation = "leaky"
        self.sections: list[str] = []
        self.add("net", **NET | net)

    @property
    def last(self) -> int:
        return len(self.sections) - 2

    def add(self, kind: str, **keys: object) -> int:
        number = f"# layer {self.last + 1}\n" if self.sections else ""
        lines = "".join(f"{key}={value}\n" for key, value in keys.items())
        self.sections.append(f"{number}[{kind}]\n{lines}")
        return self.last

    def conv(self, filters: int, size: int = 1, stride: int = 1) -> int:
        keys = {"filters": filters, "size": size, "stride": stride, "pad": 1}
        return self.add("convolutional", batch_normalize=1, **keys, activation=self.activation)

    def route(self, *layers: int, **keys: int) -> int:
        return self.add("route", layers=",".join(str(n - self.last - 1) for n in layers), **keys)

    def pool(self, size: int = 2, stride: int = 2) -> int:
        return self.add("maxpool", size=size, stride=stride)

    def upsample(self, filters: int) -> int:
        self.conv(filters)
        return self.add("upsample", stride=2)

    def residuals(self, count: int, inner: int, outer: int) -> int:
        for _ in range(count):
            self.conv(inner)
            self.conv(outer, 3)
            self.add("shortcut", **{"from": -3}, activation="linear")
        return self.last

    def alternate(self, filters: int, count: int) -> int:
        """1x1 convolutions of `filters` and 3x3 ones of twice as many, in turn."""
        for n in range(count):
            self.conv(*((2 * filters, 3) if n % 2 else (filters, 1)))
        return self.last

    def pyramid(self) -> int:
        """Spatial pyramid pooling."""
        source, pools = self.last, [self.pool(5, 1)]
        for size in (9, 13):
            self.route(source)
            pools.append(self.pool(size, 1))
        return self.route(*reversed(pools), source)

    def head(self, filters: int, first: int, anchors: str, **keys: object) -> int:
        """A 3x3 convolution and a head with three anchors, from number `first` on."""
        self.conv(filters, 3)
        outputs = 3 * (5 + self.classes)
        self.add("convolutional", filters=outputs, size=1, stride=1, pad=1, activation="linear")
        mask, num = f"{first},{first + 1},{first + 2}", len(anchors.split())
        return self.add("yolo", mask=mask, anchors=anchors, classes=self.classes, num=num, **keys)

    def tiny_block(self, filters: int) -> int:
        """YOLOv4-tiny's cross-stage block and its pooling. Returns the block's inner output."""
        start = self.conv(filters, 3)
        self.route(start, groups=2, group_id=1)
        first, second = self.conv(filters // 2, 3), self.conv(filters // 2, 3)
        self.route(second, first)
        inner = self.conv(filters)
        self.route(start, inner)
        self.pool()
        return inner

    def tiny_heads(self, skip: int, anchors: str, **keys: object) -> None:
        neck = self.conv(256)
        self.head(512, 3, anchors, **keys)
        self.route(neck)
        self.route(self.upsample(128), skip)
        # The official yolov3-tiny cfg says 0,1,2 here, but its weights were trained with 1,2,3.
        self.head(256, 1, anchors, **keys)


STAGES: Sequence[tuple[int, int]] = ((64, 1), (128, 2), (256, 8), (512, 8), (1024, 4))


def yolov3(pyramid: bool = False) -> Cfg:
    cfg = Cfg() if pyramid else Cfg(batch=64, subdivisions=16)
    cfg.conv(32, 3)
    ends = {}
    for filters, count in STAGES:
        cfg.conv(filters, 3, 2)
        ends[filters] = cfg.residuals(count, filters // 2, filters)
    if pyramid:
        cfg.alternate(512, 3)
        cfg.pyramid()
    for filters, first in ((512, 6), (256, 3), (128, 0)):
        neck = cfg.alternate(filters, 3 if pyramid and filters == 512 else 5)
        cfg.head(2 * filters, first, V3_ANCHORS, **V3_HEAD, random=1)
        if first:
            cfg.route(neck)
            cfg.route(cfg.upsample(filters // 2), ends[filters])
    return cfg


def yolov3_tiny() -> Cfg:
    cfg = Cfg(width=416, height=416)
    ends = {}
    for filters in (16, 32, 64, 128, 256, 512):
        ends[filters] = cfg.conv(filters, 3)
        cfg.pool(2, 1 if filters == 512 else 2)
    cfg.conv(1024, 3)
    cfg.tiny_heads(ends[256], TINY_ANCHORS, **V3_HEAD, random=1)
    return cfg


def yolov4() -> Cfg:
    cfg = Cfg(
        batch=64, subdivisions=8, momentum=0.949, learning_rate=0.0013, max_batches=500500, mosaic=1
    )
    cfg.activation = "mish"
    cfg.conv(32, 3)
    ends = {}
    for filters, count in STAGES:
        half = max(filters // 2, 64)
        start = cfg.conv(filters, 3, 2)
        bypass = cfg.conv(half)
        cfg.route(start)
        cfg.conv(half)
        cfg.residuals(count, filters // 2, half)
        cfg.route(cfg.conv(half), bypass)
        ends[filters] = cfg.conv(filters)
    cfg.activation = "leaky"
    cfg.alternate(512, 3)
    cfg.pyramid()
    necks = {512: cfg.alternate(512, 3)}
    for filters in (256, 128):
        above = cfg.upsample(filters)
        cfg.route(ends[2 * filters])
        cfg.route(cfg.conv(filters), above)
        necks[filters] = cfg.alternate(filters, 5)
    neck, keys = necks[128], {**V4_HEAD, "iou_thresh": 0.213, "max_delta": 5}
    cfg.head(256, 0, V4_ANCHORS, scale_x_y=1.2, **keys)
    for filters, first, own in (
        (256, 3, {"scale_x_y": 1.1}),
        (512, 6, {"scale_x_y": 1.05, "random": 1}),
    ):
        cfg.route(neck)
        cfg.route(cfg.conv(filters, 3, 2), necks[filters])
        neck = cfg.alternate(filters, 5)
        cfg.head(2 * filters, first, V4_ANCHORS, **own, **keys)
    return cfg


def yolov4_tiny() -> Cfg:
    schedule = {"learning_rate": 0.00261, "max_batches": 2000200, "steps": "1600000,1800000"}
    cfg = Cfg(batch=64, width=416, height=416, **schedule)
    cfg.conv(32, 3, 2)
    cfg.conv(64, 3, 2)
    *_, skip = (cfg.tiny_block(filters) for filters in (64, 128, 256))
    cfg.conv(512, 3)
    cfg.tiny_heads(skip, TINY_ANCHORS, **V4_HEAD, scale_x_y=1.05, random=0, resize=1.5)
    return cfg


def codes() -> Cfg:
    """The included detector of QR codes and barcodes, small enough to ship."""
    cfg = Cfg(2, batch=64, width=448, height=448, hue=0.5)
    cfg.conv(16, 3, 2)
    ends = []
    for filters, count in ((32, 1), (48, 1), (80, 2), (112, 1)):
        cfg.conv(filters, 3, 2)
        ends.append(cfg.residuals(count, filters // 2, filters))
    cfg.conv(64)
    cfg.pyramid()
    for inner, outer, first in ((80, 112, 6), (48, 80, 3), (32, 48, 0)):
        neck = cfg.conv(inner)
        cfg.head(outer, first, CODES_ANCHORS)
        if first:
            cfg.route(neck)
            cfg.route(cfg.upsample(inner // 2), ends[first // 3])
    return cfg


NETWORKS: dict[str, Callable[[], Cfg]] = {
    "codes": codes,
    "yolov3": yolov3,
    "yolov3-spp": lambda: yolov3(pyramid=True),
    "yolov3-tiny": yolov3_tiny,
    "yolov4": yolov4,
    "yolov4-tiny": yolov4_tiny,
}


def cfg_text(name: str) -> str:
    return "\n".join([f"# {name}, written by tools/make_cfgs.py\n", *NETWORKS[name]().sections])


if __name__ == "__main__":
    for network in NETWORKS:
        path = Path(__file__).parents[1] / "cfg" / f"{network}.cfg"
        path.write_text(cfg_text(network), newline="\n")
