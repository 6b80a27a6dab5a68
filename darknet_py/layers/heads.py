"""Detection heads. Their box arithmetic runs on NumPy arrays and on torch tensors alike."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar

import numpy as np

from darknet_py import limits
from darknet_py.arrays import Floats, Pair
from darknet_py.errors import DarknetError, suggest, warn
from darknet_py.formats.cfg import Option
from darknet_py.formats.names import read_tree
from darknet_py.formats.paths import PathFinder
from darknet_py.layers.base import Layer, Node, aside, choice, flag, integer, key, number, section
from darknet_py.layers.ops import Math, Tensor

_NMS_KINDS = ("default", "greedynms", "diounms", "cornersnms")


def _read_nms_kind(option: Option, index: int) -> str:
    if option.word in _NMS_KINDS:
        return option.word
    warn(f"{option.error('is unknown, so plain IoU is used.')}{suggest(option.word, _NMS_KINDS)}")
    return "default"


@dataclass(frozen=True)
class Tree:
    """Each class's parent, or -1 for a root."""

    parents: tuple[int, ...] = field(repr=False)
    file: str = field(compare=False)

    @classmethod
    def read(cls, option: Option, index: int) -> Tree:
        return cls(read_tree(PathFinder(option.path).find(option.text)), option.text)

    def __str__(self) -> str:
        return self.file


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

    @staticmethod
    def cells(grid: Pair) -> Floats:
        """Each cell's column and row, as (rows, columns, 1, 2)."""
        columns, rows = (np.arange(n, dtype=np.float32) for n in grid)
        return np.stack(np.meshgrid(columns, rows), -1)[:, :, None]

    def split_anchors(self, cells: Tensor) -> Tensor:
        """View (..., channels) as (..., anchors, entries)."""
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
        certainty = 1 - ops.sigmoid(raw[..., 1:8:2]).sum(-1)[..., None] / 4
        return ops.concat([ops.sigmoid(raw[..., 8:9]), ops.sigmoid(raw[..., 9:]) * certainty], -1)


@section("region")
@dataclass(frozen=True, kw_only=True)
class Region(Head):
    """The YOLOv2 head. Its anchors are measured in cells."""

    ignored = Head.ignored + (
        "bias_match rescore absolute log sqrt object_scale noobject_scale class_scale coord_scale "
        "mask_scale"
    )
    unsupported = "classfix background"

    coords: int = integer(4)
    softmax: bool = flag()
    tree: Tree | None = key(Tree.read, None)
    thresh: float | DarknetError = aside(Option.number, 0.001)

    @property
    def parents(self) -> tuple[int, ...]:
        return self.tree.parents if self.tree else ()

    def check(self, node: Node, earlier: Sequence[Node]) -> None:
        if self.coords != 4:
            raise self.error(f"coords={self.coords} is not supported. A box has 4.", "coords")
        if self.tree and len(self.parents) != self.classes:
            raise self.error(
                f"the tree has {len(self.parents)} lines, but classes={self.classes}.", "tree"
            )
        super().check(node, earlier)

    def objectness_floor(self, conf: float) -> float:
        # A raw class value can be above 1, and so lift a low objectness over the threshold.
        return super().objectness_floor(conf) if self.softmax or self.parents else -math.inf

    def box(
        self, ops: Math, raw: Tensor, cells: Tensor, anchors: Tensor, stride: Tensor
    ) -> tuple[Tensor, Tensor]:
        centres = (ops.sigmoid(raw[..., :2]) + cells) * stride
        return centres, ops.exp(raw[..., 2:4]) * anchors * stride

    def confidences(self, ops: Math, raw: Tensor) -> Tensor:
        values = raw[..., 5:]
        if self.parents:
            values = self._walk_tree(ops, values)
        elif self.softmax:
            values = ops.softmax(values, -1)
        return ops.concat([ops.sigmoid(raw[..., 4:5]), values], -1)

    def _walk_tree(self, ops: Math, logits: Tensor) -> Tensor:
        """Take a softmax among siblings, then multiply along the path from the root."""
        parents = np.array(self.parents)
        ends = [*np.flatnonzero(np.diff(parents)) + 1, len(parents)]
        runs = [ops.softmax(logits[..., a:b], -1) for a, b in zip([0, *ends], ends, strict=False)]
        # A last column of ones stands above the roots, whose parent is -1.
        values = ops.concat([*runs, runs[0][..., :1] * 0 + 1], -1)
        above = np.append(parents, -1)
        while (above >= 0).any():  # each round doubles the length of path that is covered
            values, above = values * values[..., above], above[above]
        return values[..., :-1]

    def scores(self, rows: Tensor) -> Tensor:
        if not self.parents:
            return super().scores(rows)
        # Only the deepest likely class is named, and objectness does not scale it.
        likely = rows[:, 5:] > 0.5
        deepest = likely & (np.cumsum(likely[:, ::-1], axis=1)[:, ::-1] == 1)
        return rows[:, 5:] * deepest
