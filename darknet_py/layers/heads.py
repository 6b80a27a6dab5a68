"""Detection heads. Their box arithmetic runs on NumPy arrays and on torch tensors alike."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from darknet_py import limits
from darknet_py.arrays import Floats, Pair
from darknet_py.errors import DarknetError, suggest, warn
from darknet_py.formats.cfg import Option
from darknet_py.layers.base import (
    Layer,
    Node,
    Shape,
    aside,
    choice,
    flag,
    integer,
    key,
    number,
    section,
)
from darknet_py.layers.ops import Math, Tensor
from darknet_py.layers.tree import Tree

_NMS_KINDS = ("default", "greedynms", "diounms", "cornersnms")


def _read_nms_kind(option: Option, index: int) -> str:
    if option.word in _NMS_KINDS:
        return option.word
    warn(f"{option.error('is unknown, so plain IoU is used.')}{suggest(option.word, _NMS_KINDS)}")
    return "default"


@dataclass(frozen=True, kw_only=True)
class Head(Layer):
    """Reads its input as `entries` values for each anchor of each cell."""

    ignored = Layer.ignored + (
        "jitter random resize max map ignore_thresh truth_thresh iou_thresh "
        "iou_thresh_kind iou_loss max_delta focal_loss label_smooth_eps objectness_smooth "
        "iou_normalizer obj_normalizer cls_normalizer delta_normalizer uc_normalizer "
        "counters_per_class show_details embedding_layer track_history_size sim_thresh "
        "dets_for_track dets_for_show track_ciou_norm "
    )
    objectness_entry: ClassVar[int] = 4
    # False for a head whose values are laid out otherwise, and whose input has one size only.
    reads_by_cell: ClassVar[bool] = True

    classes: int = integer(20)
    num: int = integer(1)
    anchors: tuple[float, ...] = key(lambda option, index: option.numbers(), ())
    # Only OpenCV's reader, and so our stand-in for it, applies these two when detecting.
    thresh: float | DarknetError = aside(Option.number, 0.2)
    nms_threshold: float | DarknetError = aside(Option.number, 0.0)

    @property
    def entries(self) -> int:
        return self.objectness_entry + 1 + self.classes

    @property
    def used_anchors(self) -> Sequence[int]:
        return range(self.num)

    @property
    def channels(self) -> int:
        return len(self.used_anchors) * self.entries

    @cached_property
    def all_anchors(self) -> Floats:
        """The (num, 2) widths and heights, cut or padded as Darknet does."""
        values = (*self.anchors, *[0.5] * (2 * self.num))[: 2 * self.num]
        return np.array(values, np.float32).reshape(-1, 2)

    @cached_property
    def own_anchors(self) -> Floats:
        return self.all_anchors[list(self.used_anchors)]

    @property
    def distance_power(self) -> float | None:
        """The exponent of the distance term in this head's NMS, or None for plain IoU."""
        return None

    def check(self, node: Node, earlier: Sequence[Node]) -> None:
        if max(self.num, len(self.used_anchors)) > limits.ANCHORS:
            raise self.error(f"a head may have at most {limits.ANCHORS:,} anchors.", "num")
        if wrong := [i for i in self.used_anchors if not 0 <= i < self.num]:
            raise self.error(
                f"mask has {wrong[0]}, but num={self.num} gives anchors 0 to {self.num - 1}. "
                "Correct mask or num.",
                "mask",
            )
        if node.shape.channels != self.channels:
            self._refuse_channels(node.shape.channels, earlier)

    def remark(self) -> None:
        if len(self.anchors) != 2 * self.num:
            fate = (
                "the rest are dropped" if len(self.anchors) > 2 * self.num else "the rest are 0.5"
            )
            message = (
                f"anchors has {len(self.anchors)} values, but num={self.num} takes {2 * self.num}"
            )
            warn(str(self.error(f"{message}: {fate}.", "anchors")))

    def _refuse_channels(self, found: int, earlier: Sequence[Node]) -> None:
        count = len(self.used_anchors)
        head = f"the [{self.kind}] on line {self.line}"
        head += f", which has {count} anchors and {self.classes} classes"
        product = f"{count} * ({self.entries - self.classes} + {self.classes})"
        feeder = earlier[-1].layer if earlier else self
        for name in feeder.resized_to(self.channels):
            raise feeder.error(
                f"{name}={found} does not fit {head}.\n"
                f"Set {name}={self.channels}, that is {product}.",
                name,
            )
        raise self.error(
            f"{found} channels do not fit {head}.\n"
            f"Give it a convolution with filters={self.channels}, that is {product}."
        )

    def grid(self, source: Shape) -> Pair:
        """Its columns and rows."""
        return source.width, source.height

    def by_anchor(self, ops: Math, raw: Tensor) -> Tensor:
        """Arrange (..., channels, height, width) as (..., rows, columns, anchors, entries)."""
        cells = raw.swapaxes(-3, -2).swapaxes(-2, -1)
        return cells.reshape(*cells.shape[:-1], len(self.used_anchors), self.entries)

    def objectness_floor(self, conf: float) -> float:
        """The raw objectness below which no score can pass `conf`."""
        return math.log(conf / (1 - conf)) if 0 < conf < 1 else -math.inf

    def decode(
        self, ops: Math, raw: Tensor, cells: Tensor, anchors: Tensor, grid: Pair, size: Pair
    ) -> Tensor:
        """Turn (..., entries) into (..., 5 + classes): the box in pixels, objectness, class values.

        `cells` holds each item's column and row, and `anchors` its anchor. `grid` and `size` are
        the width and height of the head and of the network's input.
        """
        stride = ops.constant(np.divide(size, grid, dtype=np.float32))
        centres, extents = self.box(ops, raw, cells, anchors, stride)
        return ops.concat([centres, extents, self.confidences(ops, raw)], -1)

    def decode_all(self, ops: Math, raw: Tensor, size: Pair) -> Tensor:
        """Decode (..., channels, height, width) to (..., rows, columns, anchors, 5 + classes)."""
        entries = self.by_anchor(ops, raw)
        rows, columns = entries.shape[-4:-2]
        cells = np.stack(
            np.meshgrid(*(np.arange(n, dtype=np.float32) for n in (columns, rows))), -1
        )
        places = ops.constant(cells[:, :, None]), ops.constant(self.own_anchors)
        return self.decode(ops, entries, *places, (columns, rows), size)

    def box(
        self, ops: Math, raw: Tensor, cells: Tensor, anchors: Tensor, stride: Tensor
    ) -> tuple[Tensor, Tensor]:
        raise NotImplementedError

    def confidences(self, ops: Math, raw: Tensor) -> Tensor:
        raise NotImplementedError

    def scores(self, rows: Tensor) -> Tensor:
        """The final score of each class, from decoded rows."""
        return rows[..., 4:5] * rows[..., 5:]


@dataclass(frozen=True, kw_only=True)
class MaskedHead(Head):
    """A head of the YOLOv3 family: some of the anchors, measured in input pixels."""

    mask: tuple[int, ...] = key(lambda option, index: option.integers(), ())
    scale_x_y: float = number(1.0)
    nms_kind: str = key(_read_nms_kind, "default")
    beta_nms: float = number(0.6)

    @property
    def used_anchors(self) -> Sequence[int]:
        return self.mask or range(self.num)

    @property
    def distance_power(self) -> float | None:
        # Despite its name, greedynms has a distance term too, and ignores beta_nms.
        return {"greedynms": 0.6, "diounms": self.beta_nms}.get(self.nms_kind)

    def centres(self, offsets: Tensor, cells: Tensor, stride: Tensor) -> Tensor:
        return (offsets * self.scale_x_y - (self.scale_x_y - 1) / 2 + cells) * stride


@section("yolo")
@dataclass(frozen=True, kw_only=True)
class Yolo(MaskedHead):
    # With new_coords, the convolution before the head has applied the sigmoid already.
    new_coords: bool = flag()

    def objectness_floor(self, conf: float) -> float:
        return conf if self.new_coords else super().objectness_floor(conf)

    def box(
        self, ops: Math, raw: Tensor, cells: Tensor, anchors: Tensor, stride: Tensor
    ) -> tuple[Tensor, Tensor]:
        offsets, growth = raw[..., :2], raw[..., 2:4]
        if self.new_coords:
            return self.centres(offsets, cells, stride), growth * growth * 4 * anchors
        return self.centres(ops.sigmoid(offsets), cells, stride), ops.exp(growth) * anchors

    def confidences(self, ops: Math, raw: Tensor) -> Tensor:
        return raw[..., 4:] if self.new_coords else ops.sigmoid(raw[..., 4:])


@section("Gaussian_yolo")
@dataclass(frozen=True, kw_only=True)
class GaussianYolo(MaskedHead):
    """Each of x, y, width and height is followed by its uncertainty."""

    objectness_entry = 8

    yolo_point: str = choice("center", "left_top", "right_bottom")

    def box(
        self, ops: Math, raw: Tensor, cells: Tensor, anchors: Tensor, stride: Tensor
    ) -> tuple[Tensor, Tensor]:
        points = self.centres(ops.sigmoid(raw[..., 0:4:2]), cells, stride)
        extents = ops.exp(raw[..., 4:8:2]) * anchors
        shift = {"left_top": 0.5, "right_bottom": -0.5}.get(self.yolo_point)
        return (points + extents * shift if shift else points), extents

    def confidences(self, ops: Math, raw: Tensor) -> Tensor:
        first, *others = (ops.sigmoid(raw[..., n : n + 1]) for n in range(1, 8, 2))
        certainty = sum(others, first) / -4 + 1
        return ops.concat([ops.sigmoid(raw[..., 8:9]), ops.sigmoid(raw[..., 9:]) * certainty], -1)


@section("region")
@dataclass(frozen=True, kw_only=True)
class Region(Head):
    """The YOLOv2 head. Its anchors are measured in cells."""

    ignored = Head.ignored + (
        "bias_match rescore absolute log sqrt object_scale noobject_scale class_scale coord_scale "
        "mask_scale background"
    )

    coords: int = integer(4)
    softmax: bool = flag()
    classfix: int = key(lambda option, index: option.integer(), 0)
    tree: Tree | None = key(Tree.read, None)
    thresh: float | DarknetError = aside(Option.number, 0.001)

    def check(self, node: Node, earlier: Sequence[Node]) -> None:
        _check_coords(self, self.coords)
        if self.tree and len(self.tree.parents) != self.classes:
            raise self.error(
                f"the tree has {len(self.tree.parents)} lines, but classes={self.classes}.", "tree"
            )
        super().check(node, earlier)

    def objectness_floor(self, conf: float) -> float:
        # A raw class value can be above 1, and so lift a low objectness over the threshold.
        return super().objectness_floor(conf) if self.softmax or self.tree else -math.inf

    def box(
        self, ops: Math, raw: Tensor, cells: Tensor, anchors: Tensor, stride: Tensor
    ) -> tuple[Tensor, Tensor]:
        centres = (ops.sigmoid(raw[..., :2]) + cells) * stride
        return centres, ops.exp(raw[..., 2:4]) * anchors * stride

    def confidences(self, ops: Math, raw: Tensor) -> Tensor:
        values = raw[..., 5:]
        if self.tree:
            values = self.tree.from_the_root(ops, self.tree.among_siblings(ops, values))
        elif self.softmax:
            values = ops.softmax(values, -1)
        return ops.concat([ops.sigmoid(raw[..., 4:5]), values], -1)

    def scores(self, rows: Tensor) -> Tensor:
        if self.tree:  # only the deepest likely class is named, and objectness does not scale it
            likely = rows[:, 5:] > 0.5
            scores = rows[:, 5:] * (likely & (np.cumsum(likely[:, ::-1], axis=1)[:, ::-1] == 1))
        else:
            scores = super().scores(rows)
        return scores * (rows[..., 4:5] >= 0.5) if self.classfix == -1 else scores


@section("detection")
@dataclass(frozen=True, kw_only=True)
class Detection(Head):
    """The YOLOv1 head. It reads its input flat, as three blocks, and applies no sigmoid."""

    ignored = Head.ignored + (
        "rescore forced reorg object_scale noobject_scale class_scale coord_scale"
    )
    reads_by_cell = False

    classes: int = integer(1)
    coords: int = integer(1)
    side: int = integer(7)
    sqrt: bool = flag()
    softmax: bool = flag()
    anchors: tuple[float, ...] = ()  # no key here

    @property
    def channels(self) -> int:
        return self.side**2 * (self.classes + 5 * self.num)

    @cached_property
    def own_anchors(self) -> Floats:
        """Each box is measured against the whole grid."""
        return np.full((self.num, 2), self.side, np.float32)

    def remark(self) -> None:
        pass

    def check(self, node: Node, earlier: Sequence[Node]) -> None:
        _check_coords(self, self.coords)
        if node.shape.size != self.channels:
            raise self.error(
                f"[detection] needs {self.channels:,} values, that is side * side * (classes + 5 * "
                f"num), but gets {node.shape.size:,}. Set output={self.channels} before it."
            )

    def grid(self, source: Shape) -> Pair:
        return self.side, self.side

    def by_anchor(self, ops: Math, raw: Tensor) -> Tensor:
        lead, cells = tuple(raw.shape[:-3]), (self.side, self.side)
        flat, first = raw.reshape(*lead, self.channels), self.side**2 * self.classes
        second = first + self.side**2 * self.num
        classes = flat[..., :first].reshape(*lead, *cells, 1, self.classes)
        objectness = flat[..., first:second].reshape(*lead, *cells, self.num, 1)
        boxes = flat[..., second:].reshape(*lead, *cells, self.num, 4)
        return ops.concat([boxes, objectness, ops.concat([classes] * self.num, -2)], -1)

    def objectness_floor(self, conf: float) -> float:
        return -math.inf  # two negative factors give a positive score

    def box(
        self, ops: Math, raw: Tensor, cells: Tensor, anchors: Tensor, stride: Tensor
    ) -> tuple[Tensor, Tensor]:
        shares = raw[..., 2:4] * raw[..., 2:4] if self.sqrt else raw[..., 2:4]
        return (raw[..., :2] + cells) * stride, shares * anchors * stride

    def confidences(self, ops: Math, raw: Tensor) -> Tensor:
        values = ops.softmax(raw[..., 5:], -1) if self.softmax else raw[..., 5:]
        return ops.concat([raw[..., 4:5], values], -1)


def _check_coords(head: Head, coords: int) -> None:
    if coords != 4:
        raise head.error(f"coords={coords} is not supported. A box has 4: set coords=4.", "coords")
