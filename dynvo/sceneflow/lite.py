"""What lies between lite's layers, on B×H×W×C maps. Each is the twin of a kernel in csrc/network/lite.h."""

import torch
from torch import Tensor
from torch.nn import functional

from dynvo.imaging.grid import CELL
from dynvo.sceneflow import se3
from dynvo.sceneflow.projection import centres

DEPTH_GAIN = 20  # cells of flow that are about as sure as one unit of scaled inverse depth


def blocks(image: Tensor, side: int) -> Tensor:
    """Each square of a B×C×H×W image as channels, which convolutions handle far faster."""
    return functional.pixel_unshuffle(image, side).permute(0, 2, 3, 1).contiguous()


def normalised(features: Tensor) -> Tensor:
    return 2 * functional.normalize(features, dim=-1)


def coarse_grid(
    inverse_depth: Tensor, scale: Tensor, intrinsics: Tensor, origin: int
) -> tuple[Tensor, Tensor]:
    """The cells' scaled inverse depths, and the intrinsics of their grid, which starts at pixel `origin`."""
    coarse = torch.cat([intrinsics[:, :2], intrinsics[:, 2:] - origin], 1) / CELL
    return centres(inverse_depth) / scale[:, None, None], coarse


def with_depth(trunk: Tensor, cell_inverse_depth: Tensor) -> Tensor:
    level = cell_inverse_depth.abs().log().clamp(-5, 2) + 1
    steps = [(5 * level.diff(dim=n, append=level.narrow(n, -1, 1))).tanh() for n in (1, 2)]
    return torch.cat(
        [trunk, torch.stack([level, *steps, (cell_inverse_depth < 0).float()], -1).to(trunk.dtype)], -1
    )


def in_metres(field: Tensor, scale: Tensor) -> Tensor:
    return se3.scaled(field, 1 / scale[:, None, None, None])


def with_cues(motion: Tensor, cues: Tensor, scale: Tensor) -> Tensor:
    """The cue of depth is brought from 1/metres to the scale of the flow's pixels."""
    depth = (cues[..., 2:3] * (CELL * DEPTH_GAIN / scale[:, None, None, None])).clamp(-8, 8)
    return torch.cat([motion, cues[..., :2], depth, cues[..., 3:]], -1).clamp(-50, 50)


def targets(seen: Tensor, motion: Tensor, revision: Tensor, logits: Tensor) -> tuple[Tensor, Tensor]:
    """With their confidence. The network mixes its own revision with the patch's finer, shorter step."""
    units = seen.new_ones(3)
    units[2].fill_(1 / DEPTH_GAIN)  # in place, as a copy would wait for the device
    chosen = torch.lerp(revision[..., :3], motion[..., 8:11] / CELL, revision[..., 3:].sigmoid())
    return seen + units * chosen, logits.sigmoid() / units**2
