"""A caller's arrays and torch tensors as BGR pixels."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, TypeGuard

import numpy as np

from darknet_py.arrays import Pixels
from darknet_py.errors import UsageError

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
            "A picture tensor is (channels, height, width), RGB, and uint8 or floats in 0..1, but "
            f"this one is {tensor.dtype}, {tuple(tensor.shape)}."
        )
    if floats:
        low, high = map(float, tensor.detach().aminmax())
        if not (low >= -_ROUNDING and high <= 1 + _ROUNDING):
            raise UsageError(
                f"A picture tensor of floats is in 0..1, but this one goes from {low:g} to "
                f"{high:g}. Divide it by 255, or leave out its normalization."
            )
        tensor = (tensor.float() * 255).round().clamp(0, 255).to(torch.uint8)
    planes = tensor.numpy(force=True)
    return from_rgb(np.moveaxis(planes, 0, -1)) if planes.ndim == 3 else planes
