"""Cues from each cell's 8×8 pixels, carried into the other frame by the cell's motion.

Correlation on the coarse grid finds a match to about a pixel; these cues give the fraction.
Pixels count less the further their depth is from the cell's. The ten cues are:
0, 1  the Lucas-Kanade step (x, y) that is left, in pixels;  2  the inverse depth that is left;
3, 4, 5  the texture along x, along y, and their correlation;
6, 7  the brightness error before and after that step;  8, 9  the shares in view, and of like depth.

Grey images are B×H×W with white at 1.
Inverse depths are negative where they are guesses. Nothing here has a gradient.
"""

import torch
from torch import Tensor
from torch.nn import functional

from dynvo.imaging.grid import CELL
from dynvo.sceneflow import dispatch, se3
from dynvo.sceneflow.architecture import CUES
from dynvo.sceneflow.projection import backproject, centres, pixel_grid, project, sample

FLOOR = 1e-5  # the variance of a grey level's noise


def twin(
    field: Tensor,
    grey1: Tensor,
    inverse_depth1: Tensor,
    grey2: Tensor,
    inverse_depth2: Tensor,
    intrinsics: Tensor,
) -> Tensor:
    def spread(cells: Tensor) -> Tensor:
        return cells.repeat_interleave(CELL, 1).repeat_interleave(CELL, 2)

    def total(pixels: Tensor) -> Tensor:
        return functional.avg_pool2d(pixels, CELL, divisor_override=1)

    def level(variance: Tensor) -> Tensor:
        return (variance / FLOOR).log1p() / 4

    d = inverse_depth1.abs()
    pixels = pixel_grid(d.shape[1], d.shape[2], d.device)
    to = project(se3.act(spread(field), backproject(pixels, 1 / d, intrinsics)), intrinsics)
    at = to[..., :2]
    near = 1 / (1 + (10 * (d / spread(centres(d)) - 1)).square())
    weight = near * ((at >= 0) & (at <= pixels[-1, -1])).all(-1)
    share = 1 / (total(weight) + 1e-3)

    def covariance(a: Tensor, b: Tensor) -> Tensor:
        return total(weight * a * b) * share - total(weight * a) * total(weight * b) * share**2

    wider = functional.pad(grey1, (1, 1, 1, 1), "replicate")
    gx, gy = (wider[:, 1:-1, 2:] - wider[:, 1:-1, :-2]) / 2, (wider[:, 2:, 1:-1] - wider[:, :-2, 1:-1]) / 2
    r = grey1 - sample(grey2, at)
    pairs = (gx, gx), (gx, gy), (gy, gy), (gx, r), (gy, r), (r, r)
    xx, xy, yy, xr, yr, rr = (covariance(*pair) for pair in pairs)
    damping = FLOOR + 0.02 * (xx + yy)
    xx, yy = xx + damping, yy + damping
    du, dv = ((a * b - xy * c) / (xx * yy - xy * xy) for a, b, c in ((yy, xr, yr), (xx, yr, xr)))

    error = sample(inverse_depth2, at) - to[..., 2]
    measured = (inverse_depth1 > 0) & (sample((inverse_depth2 <= 0).float(), at) == 0)
    alike = measured * weight / (1 + (10 * error / d).square())
    steps = [du.clamp(-3, 3), dv.clamp(-3, 3), total(alike * error) / (total(alike) + 1e-3)]
    texture = [level(xx), level(yy), xy / (xx * yy).sqrt()]
    errors = [level(rr), level((rr - du * xr - dv * yr).clamp(min=0))]
    return torch.stack(
        [*steps, *texture, *errors, total(weight) / total(near), total(alike) / total(near)], -1
    )


def kernel(field: Tensor, *frames: Tensor) -> Tensor:
    """As `twin`, for float32."""
    cues = field.new_empty(*field.shape[:3], CUES)
    dispatch.run("compare_patches", field, *frames, cues)
    return cues
