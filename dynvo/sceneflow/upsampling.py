"""Convex upsampling: each pixel is a mix of the 3×3 cells around its own."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from dynvo.imaging.grid import CELL
from dynvo.sceneflow import se3
from dynvo.sceneflow.maps import Encoded, Step
from dynvo.sceneflow.network import Raft3D
from dynvo.sceneflow.projection import centres


def by_cell(pixels: Tensor) -> Tensor:
    """B×H×W×C to B×h×w×64×C."""
    return pixels.unflatten(2, (-1, CELL)).unflatten(1, (-1, CELL)).transpose(2, 3).flatten(3, 4)


def by_pixel(cells: Tensor) -> Tensor:
    """The reverse of `by_cell`."""
    return cells.unflatten(3, (CELL, CELL)).transpose(2, 3).flatten(3, 4).flatten(1, 2)


def sources_in_half(inverse_depth: np.ndarray) -> np.ndarray:
    """For each pixel, its neighbour most alike in depth, as an index among every second row and column."""
    half = inverse_depth[::2, ::2]
    (v0, v1), (u0, u1) = (
        (np.arange(n) // 2, np.minimum((np.arange(n) + 1) // 2, (n - 1) // 2)) for n in inverse_depth.shape
    )
    sources, nearest = (
        np.zeros(inverse_depth.shape, np.int32),
        np.full(inverse_depth.shape, np.inf, np.float32),
    )
    for v, u in ((v0, u0), (v0, u1), (v1, u0), (v1, u1)):
        apart = np.abs(half.take(v, 0).take(u, 1) - inverse_depth)
        np.copyto(sources, v[:, None] * half.shape[1] + u, where=apart < nearest)
        np.minimum(nearest, apart, out=nearest)
    return sources


class Upsampler:
    """Takes B×h×w×C maps to B×h×w×P×C, at all of each cell's 64 pixels or at its B×P `places`."""

    def __init__(self, network: Raft3D, frame: Encoded, step: Step, places: Tensor | None = None) -> None:
        self.edge_aware, update = network.architecture.traits.edge_aware_upsampling, network.update_block

        def chosen(pixels: Tensor) -> Tensor:
            if places is None:
                return pixels
            return pixels.gather(
                3, places[:, None, None, :, None].expand(*pixels.shape[:3], -1, pixels.shape[4])
            )

        logits = chosen(update.read(update.mask, step.hidden.permute(0, 3, 1, 2)).unflatten(-1, (9, -1)).mT)
        if self.edge_aware:  # a pixel prefers the cells at its own depth
            inverse_depth = frame.inverse_depth[..., None]
            own = chosen(by_cell(inverse_depth))
            apart = (own.abs() / self._neighbours(centres(inverse_depth)).mT.abs()).log().abs()
            logits = logits - (own > 0) * (10 * apart).clamp(max=4)
        self.weights = logits.softmax(-1)

    def _neighbours(self, values: Tensor) -> Tensor:
        """B×h×w×9×C."""
        height, width = values.shape[1:3]
        padded = functional.pad(
            values[:, None], (0, 0, 1, 1, 1, 1), "replicate" if self.edge_aware else "constant"
        )
        return torch.stack(
            [padded[:, 0, y : y + height, x : x + width] for y in range(3) for x in range(3)], 3
        )

    def __call__(self, values: Tensor) -> Tensor:
        with torch.autocast(values.device.type, enabled=False):
            return self.weights @ self._neighbours(values)

    def field(self, field: Tensor) -> Tensor:
        return se3.exp(self(se3.log(field)))
