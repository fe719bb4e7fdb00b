"""Between pixels and points. Maps are B×H×W×C; intrinsics are B×4: fx, fy, cx, cy."""

import torch
from torch import Tensor
from torch.nn import functional

from dynvo.imaging.grid import CELL, CENTRE

MIN_DEPTH = 1e-3


def pixel_grid(height: int, width: int, device: torch.device) -> Tensor:
    """H×W×2: each pixel's (x, y)."""
    x, y = (torch.arange(n, dtype=torch.float32, device=device) for n in (width, height))
    return torch.stack(torch.meshgrid(x, y, indexing="xy"), -1)


def backproject(pixels: Tensor, depth: Tensor, intrinsics: Tensor) -> Tensor:
    """Points from B×H×W depths at H×W×2 pixels."""
    k, depth = intrinsics[:, None, None], depth[..., None]
    return torch.cat([(pixels - k[..., 2:]) / k[..., :2] * depth, depth], -1)


def project(points: Tensor, intrinsics: Tensor) -> Tensor:
    """(x, y, 1/Z) of points."""
    k, inverse_depth = intrinsics[:, None, None], points[..., 2:].clamp(min=MIN_DEPTH).reciprocal()
    return torch.cat([points[..., :2] * inverse_depth * k[..., :2] + k[..., 2:], inverse_depth], -1)


def sample(image: Tensor, at: Tensor) -> Tensor:
    """Bilinear samples of B×H×W images at B×M×N×2 pixel positions, with zeros outside."""
    # Axis by axis, since a tensor of the sizes would be a copy to the device, which waits for it.
    grid = torch.stack([(2 * at[..., n] + 1) / image.shape[2 - n] - 1 for n in (0, 1)], -1)
    return functional.grid_sample(image[:, None], grid, align_corners=False)[:, 0]


def centres(image: Tensor) -> Tensor:
    """The pixel of a B×H×W… map that stands for each cell."""
    return image[:, CENTRE::CELL, CENTRE::CELL]
