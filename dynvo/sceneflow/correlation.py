"""The correlation pyramid: 7×7 samples around a position at each level, with x as the slower index.

Features are B×H×W×C; positions are (x, y, 1/Z), of which the last is not used.
Pooling is linear, so pooled features give the pooled volume.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from dynvo.sceneflow import dispatch
from dynvo.sceneflow.architecture import MARGIN, SIDE, WINDOW
from dynvo.sceneflow.projection import pixel_grid, sample


def _pooled(features: Tensor, levels: int) -> list[Tensor]:
    pyramid = [features.permute(0, 3, 1, 2)]
    for _ in range(levels - 1):
        last = pyramid[-1]
        # Sizes round down; a level with no cells left correlates with nothing.
        pyramid.append(functional.avg_pool2d(last, 2) if min(last.shape[2:]) > 1 else 0 * last[..., :1, :1])
    return pyramid


def correlation_level(features: Tensor, number: int) -> Tensor:
    """With zeros around it: B × rows × columns × channels, or for CUDA with the last two swapped."""
    level = functional.pad(_pooled(features, number + 1)[-1], (MARGIN,) * 4).permute(0, 2, 3, 1)
    return (level.mT if dispatch.cuda_kernels(features.device) else level).contiguous()


class Twin:
    """Plain torch, from the volume of all pairs."""

    def __init__(self, features1: Tensor, features2: Tensor, levels: int) -> None:
        self.volumes = [
            (features1.flatten(1, 2) @ level.flatten(2)).view(-1, *level.shape[2:])
            for level in _pooled(features2, levels)
        ]

    def __call__(self, at: Tensor) -> Tensor:
        offsets = pixel_grid(SIDE, SIDE, at.device).transpose(0, 1) - SIDE // 2
        centre = at.detach()[..., :2].reshape(-1, 1, 1, 2)
        windows = [sample(volume, centre / 2**n + offsets) for n, volume in enumerate(self.volumes)]
        return torch.stack(windows, 1).view(*at.shape[:3], -1)


class Kernel:
    """As `Twin`, for float32, correlating only what is looked up."""

    def __init__(self, features1: Tensor, features2: Tensor, levels: int) -> None:
        self.features = features1.flatten(1, 2).contiguous()
        self.levels = [correlation_level(features2, number) for number in range(levels)]

    def __call__(self, at: Tensor) -> Tensor:
        return _Lookup.apply(at.flatten(1, 2), self.features, *self.levels).view(*at.shape[:3], -1)


class _Lookup(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, at: Tensor, features: Tensor, *levels: Tensor) -> Tensor:
        ctx.save_for_backward(at, features, *levels)
        samples = at.new_empty(*at.shape[:2], WINDOW * len(levels))
        dispatch.run("lookup_forward", features, list(levels), at, samples)
        return samples

    @staticmethod
    def backward(ctx: Any, by_samples: Tensor) -> tuple[Tensor | None, ...]:
        at, features, *levels = ctx.saved_tensors
        by_features, *by_levels = (tensor.new_zeros(tensor.shape) for tensor in (features, *levels))
        dispatch.run("lookup_backward", features, levels, at, by_samples, by_features, by_levels)
        return None, by_features, *by_levels
