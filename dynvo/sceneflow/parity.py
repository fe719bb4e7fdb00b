"""How far each kernel is from its twin, on inputs that reach its edge cases.

The twins run on the CPU, so that nothing about a GPU, such as TF32, is part of the reference.
"""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor

from dynvo.imaging.grid import CELL
from dynvo.sceneflow import correlation, dense_se3, dispatch, induced, laplacian, patches, se3
from dynvo.sceneflow.cuda.compiler import CudaError
from dynvo.sceneflow.cuda.launches import EMBEDDING_WIDTHS
from dynvo.sceneflow.projection import backproject, pixel_grid, project

CPU = torch.device("cpu")
TOLERANCE = 1e-3  # of the twin's largest value, or largest gradient
FIRST_USE = 5, 11, 3  # height, width and radius


class Case(NamedTuple):
    name: str
    kernel: Callable[..., Tensor]
    twin: Callable[..., Tensor]
    inputs: tuple[Any, ...]  # on the CPU; gradients are compared for those that require one


def _in_float64(twin: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """For a twin whose own rounding would otherwise be most of the difference."""
    return lambda *inputs: twin(*(a.double() if isinstance(a, Tensor) else a for a in inputs)).float()


def cases(height: int, width: int, radius: int, channels: tuple[int, ...]) -> Iterator[Case]:
    """A batch of two grids, with a Dense-SE3 case for each embedding's `channels`."""
    random, grid = torch.Generator().manual_seed(0), (2, height, width)

    def uniform(*shape: int) -> Tensor:
        return torch.rand(shape, generator=random)

    def normal(*shape: int) -> Tensor:
        return torch.randn(shape, generator=random)

    def learned(*tensors: Tensor) -> list[Tensor]:
        return [tensor.clone().requires_grad_() for tensor in tensors]

    cells, size = pixel_grid(height, width, CPU), max(height, width, 8)
    intrinsics = torch.tensor([[1.2, 1.1, 0.4, 0.3], [0.9, 1, 0.5, 0.6]]) * size
    field = se3.exp(0.04 * normal(*grid, 6))

    # Some points are too near, and some targets too far off, to count.
    points = backproject(cells, torch.where(uniform(*grid) < 0.05, 1e-3, 1 + 3 * uniform(*grid)), intrinsics)
    target = project(points, intrinsics).clamp(max=size) + 0.3 * normal(*grid, 3)
    target[..., :2] += 400 * (uniform(*grid, 2) < 0.03)
    field[..., 2].clamp_(max=0.05)  # and none comes close to the limit, where rounding would decide
    for n, count in enumerate(channels):
        maps = learned(target, uniform(*grid, 3), normal(*grid, count) / count**0.5)
        inputs = field, points, *maps, intrinsics, radius, bool(n % 2)
        yield Case(f"dense_se3 ({count} channels)", dense_se3.kernel, _in_float64(dense_se3.twin), inputs)

    def look_up(kind: type) -> Callable[..., Tensor]:
        return lambda first, second, at: kind(first, second, 4)(at)

    at = torch.cat([cells + 4 * normal(*grid, 2), uniform(*grid, 1)], -1)
    at[0, 0, 0, 0], at[1, 0, 0, 1] = 1e6, -1e6
    features = learned(*normal(2, *grid, 70))
    yield Case("lookup", look_up(correlation.Kernel), look_up(correlation.Twin), (*features, at))

    def joined(function: Callable[..., induced.Induced]) -> Callable[..., Tensor]:
        return lambda *inputs: torch.cat(function(*inputs), -1)

    # Small and large rotations, with quaternions of either sign.
    twists = torch.cat([0.1 * normal(*grid, 3), 0.05 * normal(*grid, 2), 2 * uniform(*grid, 1) ** 2], -1)
    motions = se3.exp(twists)
    motions[..., 3:] *= normal(*grid, 1).sign()
    inverse_depth = (0.3 + 0.5 * uniform(*grid)) * normal(*grid).sign()
    yield Case("induced", joined(induced.kernel), joined(induced.twin), (motions, inverse_depth, intrinsics))

    pixels = 2, CELL * height, CELL * width
    greys = uniform(2, *pixels)
    inverse_depths = (0.4 + 0.05 * uniform(2, *pixels)) * (uniform(2, *pixels) - 0.1).sign()
    # A pixel's weight jumps where it lands on a whole coordinate. Those that nearly do are made not to count.
    lens, by_pixel = CELL * intrinsics, field.repeat_interleave(CELL, 1).repeat_interleave(CELL, 2)
    surface = backproject(pixel_grid(*pixels[1:], CPU), 1 / inverse_depths[0].abs(), lens)
    lands = project(se3.act(by_pixel, surface), lens)[..., :2]
    inverse_depths[0, ((lands - lands.round()).abs() < 2e-3).any(-1)] = -100
    frames = greys[0], inverse_depths[0], greys[1], inverse_depths[1], lens
    yield Case("patches", patches.kernel, patches.twin, (field, *frames))

    maps = learned(normal(*grid, 3), 30 * uniform(*grid, 2) ** 3)
    yield Case("laplacian", laplacian.kernel, laplacian.twin, tuple(maps))


def on_device(inputs: tuple[Any, ...], device: torch.device) -> list[Any]:
    return [a.to(device) if isinstance(a, Tensor) else a for a in inputs]


def outcome(function: Callable[..., Tensor], inputs: tuple[Any, ...], device: torch.device) -> list[Tensor]:
    """The value, then the gradients for a fixed cotangent, all on the CPU."""
    value = function(*on_device(inputs, device)).cpu()
    learned = [a for a in inputs if isinstance(a, Tensor) and a.requires_grad]
    cotangent = torch.randn(value.shape, generator=torch.Generator().manual_seed(1))
    return [value.detach(), *(torch.autograd.grad(value, learned, cotangent) if learned else ())]


def error(case: Case, device: torch.device) -> float:
    """The largest relative error in the value and the gradients; NaN counts as infinite."""
    ours, theirs = (
        outcome(case.kernel, case.inputs, device),
        outcome(case.twin, case.inputs, CPU),
    )
    with torch.no_grad():  # inference may take a shorter way
        ours.append(case.kernel(*on_device(case.inputs, device)).cpu())
    pairs = zip(ours, [*theirs, theirs[0]], strict=True)
    errors = torch.stack([(a - b).abs().max() / (b.abs().max() + 1e-6) for a, b in pairs])
    return errors.nan_to_num(torch.inf, torch.inf).max().item()


@cache
def require_sound(device: torch.device) -> None:
    """Checks a GPU's kernels on a tiny input, once in a process, whatever mode the caller is in."""
    if not dispatch.cuda_kernels(device):
        return
    with (
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.device("cpu"),
        torch.autocast("cpu", enabled=False),
        torch.autocast(device.type, enabled=False),
    ):
        errors = {case.name: error(case, device) for case in cases(*FIRST_USE, EMBEDDING_WIDTHS)}
    for name, size in errors.items():
        if size > TOLERANCE:
            raise CudaError(f"on {device}, the kernel for {name} differs from its torch twin by {size:.2g}")
