"""What a field of motions does to the coarse grid. Nothing here has a gradient.

`inverse_depth` is the cells' B×H×W inverse depth, of either sign; `intrinsics` are the coarse grid's.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from dynvo.sceneflow import dispatch, se3
from dynvo.sceneflow.projection import backproject, pixel_grid, project


class Induced(NamedTuple):
    points: Tensor  # B×H×W×3, in the first camera
    seen: Tensor  # B×H×W×3: their (x, y, 1/Z) in the second
    motion: Tensor  # B×H×W×8, as the update takes it: the flow in cells, and 10 times the twist


def twin(field: Tensor, inverse_depth: Tensor, intrinsics: Tensor) -> Induced:
    cells = pixel_grid(inverse_depth.shape[1], inverse_depth.shape[2], inverse_depth.device)
    points = backproject(cells, 1 / inverse_depth.abs(), intrinsics)
    seen = project(se3.act(field, points), intrinsics)
    return Induced(points, seen, torch.cat([seen[..., :2] - cells, 10 * se3.log(field)], -1))


def kernel(field: Tensor, inverse_depth: Tensor, intrinsics: Tensor) -> Induced:
    """As `twin`, in one call instead of some eighty."""
    induced = Induced(*(field.new_empty(*inverse_depth.shape, n) for n in (3, 3, 8)))
    dispatch.run("induce", field, inverse_depth, intrinsics, *induced)
    return induced
