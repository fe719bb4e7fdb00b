"""The Dense-SE3 layer: one Gauss-Newton step for each cell's motion, over its neighbours' targets.

Maps are B×H×W×C. `target` is (x, y, 1/Z) in the other frame. Cells i and j count for each other by
σ(−|embedding_i − embedding_j|²). Gradients flow to the target, confidence and embedding.
"""

from typing import Any

import torch
from torch import Tensor

from dynvo.sceneflow import dispatch, se3

MIN_DEPTH, MAX_ERROR, RELATIVE_DAMPING, DAMPING = 0.1, 128, 1e-4, 10


def twin(
    field: Tensor,
    points: Tensor,
    target: Tensor,
    confidence: Tensor,
    embedding: Tensor,
    intrinsics: Tensor,
    radius: int,
    exact: bool,
) -> Tensor:
    """The field after its step, in plain torch: a row of cells against every row in reach at once."""
    height, width = field.shape[1:3]
    fx, fy, cx, cy = intrinsics.T[..., None, None]
    motions = se3.matrix(field.detach())
    column = torch.arange(width, device=field.device)
    in_reach = (column[:, None] - column).abs() <= radius
    steps = []
    for row in range(height):
        rows = slice(max(0, row - radius), row + radius + 1)
        near, targets, weights, embeddings = (
            m[:, rows].flatten(1, 2) for m in (points, target, confidence, embedding)
        )
        moved = motions[:, row, :, :3, :3] @ near.detach().mT[:, None] + motions[:, row, :, :3, 3:]  # B×W×3×N
        d = 1 / moved[:, :, 2].clamp(min=MIN_DEPTH)
        x, y, zero = moved[:, :, 0] * d, moved[:, :, 1] * d, torch.zeros_like(d)
        error = targets.mT[:, None] - torch.stack([fx * x + cx, fy * y + cy, d], 2)
        gain = -d if exact else 1
        by_x = [fx * term for term in (d, zero, -x * d, -x * y, 1 + x * x, -y)]
        by_y = [fy * term for term in (zero, d, -y * d, -1 - y * y, x * y, x)]
        by_d = [zero, zero, -d * d, gain * y, -gain * x, zero]
        terms = [term for column in zip(by_x, by_y, by_d, strict=True) for term in column]
        jacobian = torch.stack(terms, 2).unflatten(2, (6, 3)).flatten(3)  # B×W×6×3N

        own = embedding[:, row]
        distance = (
            own.square().sum(-1)[..., None] + embeddings.square().sum(-1)[:, None] - 2 * own @ embeddings.mT
        )
        kept = in_reach.repeat(1, near.shape[1] // width) & (moved[:, :, 2] >= MIN_DEPTH)
        kept &= error[:, :, :2].abs().amax(2) <= MAX_ERROR
        weight = (kept * torch.sigmoid(-distance))[:, :, None] * weights.mT[:, None]
        weighted = jacobian * weight.flatten(2)[:, :, None]
        hessian = weighted @ jacobian.mT
        hessian = hessian + torch.diag_embed(RELATIVE_DAMPING * hessian.diagonal(0, -2, -1) + DAMPING)
        steps.append(torch.linalg.solve_ex(hessian, weighted @ error.flatten(2)[..., None]).result[..., 0])
    return _advance(field, torch.stack(steps, 1))


def _advance(field: Tensor, step: Tensor) -> Tensor:
    return se3.compose(se3.exp(step), field.detach())


def _solve(*inputs: Any) -> list[Tensor]:
    """Each cell's twist, the lower triangle of its damped H, and its motion after that twist."""
    outputs = [inputs[0].new_empty(*inputs[0].shape[:3], n) for n in (6, 21, 7)]
    dispatch.run("dense_se3_forward", *inputs, *outputs)
    return outputs


class _Step(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> Tensor:
        step, hessian, _ = _solve(*inputs)
        ctx.settings = inputs[6:]
        ctx.save_for_backward(*inputs[:6], step, hessian)
        return step

    @staticmethod
    def backward(ctx: Any, by_step: Tensor) -> tuple[Tensor | None, ...]:
        *tensors, step, hessian = ctx.saved_tensors
        gradients = [tensor.new_empty(tensor.shape) for tensor in tensors[2:5]]
        dispatch.run("dense_se3_backward", *tensors, *ctx.settings, step, hessian, by_step, *gradients)
        return None, None, *gradients, None, None, None


def kernel(*inputs: Any) -> Tensor:
    """As `twin`, for float32. Where a gradient is wanted, torch takes the exponential."""
    return _advance(inputs[0], _Step.apply(*inputs)) if torch.is_grad_enabled() else _solve(*inputs)[2]
