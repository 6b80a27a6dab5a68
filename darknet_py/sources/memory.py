"""A caller's arrays and torch tensors as BGR pixels, and any one picture as a frame."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, TypeGuard

import numpy as np
from PIL import Image

from darknet_py.arrays import Pixels
from darknet_py.errors import UsageError
from darknet_py.formats.sequences import kind_of
from darknet_py.sources.frames import Frame
from darknet_py.sources.listing import is_video
from darknet_py.urls import is_url

if TYPE_CHECKING:
    from torch import Tensor

_ROUNDING = 0.5 / 255


def is_tensor(value: object) -> TypeGuard[Tensor]:
    # Whoever has a tensor has imported torch already.
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def from_rgb(array: Pixels) -> Pixels:
    channels = array.shape[2] if array.ndim == 3 else 1
    if channels == 4:
        return array[:, :, [2, 1, 0, 3]]
    return array[:, :, ::-1] if channels == 3 else array


def from_tensor(tensor: Tensor) -> Pixels:
    """Take a picture as torch has them: channels first, RGB, and uint8 or else in 0..1."""
    import torch

    floats = tensor.is_floating_point()
    channels_last = tensor.ndim == 3 and tensor.shape[2] <= 4 < tensor.shape[0]
    is_picture = tensor.ndim in (2, 3) and tensor.numel() and not channels_last
    if not (is_picture and (floats or tensor.dtype == torch.uint8)):
        raise UsageError(
            "An image tensor is (channels, height, width), RGB, and uint8 or floats in 0..1, but "
            f"this one is {tensor.dtype}, {tuple(tensor.shape)}."
        )
    if floats:
        low, high = map(float, tensor.detach().aminmax())
        if not (low >= -_ROUNDING and high <= 1 + _ROUNDING):
            raise UsageError(
                f"An image tensor of floats is in 0..1, but this one goes from {low:g} to "
                f"{high:g}. Divide it by 255, or leave out its normalization."
            )
        tensor = (tensor.detach().float() * 255).round_().clamp_(0, 255).to(torch.uint8)
    planes = tensor.numpy(force=True)
    return from_rgb(np.moveaxis(planes, 0, -1)) if planes.ndim == 3 else planes


def is_batch(given: object) -> bool:
    """Whether this is several pictures that are all there already."""
    if isinstance(given, np.ndarray) or is_tensor(given):
        return given.ndim == 4
    return isinstance(given, list | tuple)


def is_single(source: object) -> bool:
    if isinstance(source, np.ndarray) or is_tensor(source):
        return source.ndim < 4
    return isinstance(source, str | os.PathLike | int | bytes | bytearray | Image.Image | Frame)


def _has_frames(source: str) -> bool:
    kind = kind_of(source) if os.path.isfile(source) else "other"
    if kind != "other":
        return kind != "picture"
    return is_url(source) or os.path.isdir(source) or is_video(source)


def single_frame(picture: Any, rgb: bool = False, index: int = 0) -> Frame:
    """One picture as a frame. What only `stream` takes is refused."""
    if is_tensor(picture):
        return Frame(from_tensor(picture), index=index, borrowed=True)
    if isinstance(picture, np.ndarray):
        return Frame(from_rgb(picture) if rgb else picture, index=index, borrowed=True)
    source = os.fspath(picture) if isinstance(picture, str | os.PathLike) else ""
    if (source and _has_frames(source)) or isinstance(picture, int | Iterator):
        raise UsageError(
            f"{source or type(picture).__name__}: is not one image. For a video, several pages, "
            "a folder, a camera, a URL or an iterator, use: for found in detector.stream(source)"
        )
    return Frame(picture, source, index=index)
