"""The bi-Laplacian layer, which smooths the embedding within the edges that the network draws."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from dynvo.sceneflow import dispatch


def twin(values: Tensor, weights: Tensor) -> Tensor:
    """The u that minimises Σ|u − values|² + Σ wx·|u − u to the right|² + Σ wy·|u − u below|².

    `values` is B×H×W×C and `weights` B×H×W×2. The system is tridiagonal in blocks of one row each,
    so block elimination (Thomas) solves it exactly, on any device, and autograd follows it back.
    """
    across, down = weights[:, :, :-1, 0], weights[:, :-1, :, 1]
    diagonal = 1 + functional.pad(across, (1, 0)) + functional.pad(across, (0, 1))
    diagonal = diagonal + functional.pad(down, (0, 0, 1, 0)) + functional.pad(down, (0, 0, 0, 1))
    blocks = diagonal.diag_embed() - across.diag_embed(1) - across.diag_embed(-1)
    links = down[..., None].unbind(1)

    inverses: list[Tensor] = []
    rows: list[Tensor] = []
    for n, (block, right) in enumerate(zip(blocks.unbind(1), values.unbind(1), strict=True)):
        if n:
            block = block - links[n - 1] * inverses[-1] * links[n - 1].mT
            right = right + links[n - 1] * rows[-1]
        inverses.append(torch.linalg.inv_ex(block).inverse)
        rows.append(inverses[-1] @ right)
    for n in reversed(range(len(links))):
        rows[n] = rows[n] + inverses[n] @ (links[n] * rows[n + 1])
    return torch.stack(rows, 1)


class _Solve(torch.autograd.Function):
    """Maps are B×C×H×W here. The matrix is symmetric, so the same solve gives the gradient."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, weights: Tensor) -> Tensor:
        smooth = values.new_empty(values.shape)
        dispatch.run("laplacian_solve", values, weights, smooth)
        ctx.save_for_backward(weights, smooth)
        return smooth

    @staticmethod
    def backward(ctx: Any, by_smooth: Tensor) -> tuple[Tensor, Tensor]:
        weights, smooth = ctx.saved_tensors
        by_values = smooth.new_empty(smooth.shape)
        dispatch.run("laplacian_solve", by_smooth, weights, by_values)
        across, down = (-(by_values.diff(dim=n) * smooth.diff(dim=n)).sum(1) for n in (3, 2))
        return by_values, torch.stack([functional.pad(across, (0, 1)), functional.pad(down, (0, 0, 0, 1))], 1)


def kernel(values: Tensor, weights: Tensor) -> Tensor:
    """As `twin`, which is also what the CPU runs. A GPU uses conjugate gradients, which are parallel."""
    if not dispatch.cuda_kernels(values.device):
        return twin(values, weights)
    planes = weights.permute(0, 3, 1, 2).clone(memory_format=torch.contiguous_format)
    planes[:, 0, :, -1].zero_()  # or a row's last cell would be tied to the next row's first
    return _Solve.apply(values.permute(0, 3, 1, 2), planes).permute(0, 2, 3, 1)
