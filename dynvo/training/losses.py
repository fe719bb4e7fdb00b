"""The paper's sequence loss, and two direct losses that make a small network learn quickly."""

import torch
from torch import Tensor
from torch.nn import functional

from dynvo.imaging.grid import CELL
from dynvo.sceneflow import se3
from dynvo.sceneflow.maps import Encoded, Step
from dynvo.sceneflow.network import Raft3D
from dynvo.sceneflow.projection import backproject, centres, pixel_grid, project, sample
from dynvo.sceneflow.upsampling import Upsampler, by_cell
from dynvo.training.samples import Sample
from dynvo.training.settings import Loss

LONGEST_FLOW = 250  # pixels
SHARPNESS = 5  # from correlations to logits


class Truth:
    """Where some pixels of a batch really go. Maps are B×M×N×C."""

    def __init__(
        self, pixels: Tensor, depth: Tensor, field: Tensor, weight: Tensor, intrinsics: Tensor
    ) -> None:
        self.field, self.intrinsics = field, intrinsics
        self.points = backproject(pixels, depth, intrinsics)
        moved = se3.act(field, self.points)
        self.target = project(moved, intrinsics)
        self.flow = self.target[..., :2] - pixels
        self.valid = (self.flow.norm(dim=-1) < LONGEST_FLOW) & (moved[..., 2] > 0.1) & (depth > 0.1)
        self.weight = weight * self.valid

    def error(self, field: Tensor) -> Tensor:
        return project(se3.act(field, self.points), self.intrinsics) - self.target

    def mean(self, error: Tensor, exponent: float) -> Tensor:
        """Of the L1 norm. An exponent under 1 keeps large errors from drowning the fractions of a pixel."""
        return (self.weight * ((error.abs().sum(-1) + 0.05) ** exponent - 0.05**exponent)).mean() / exponent


def matching_loss(first: Encoded, second: Encoded, truth: Truth) -> Tensor:
    """Cross-entropy of each cell's correlations against the four cells around its true match."""
    height, width = truth.valid.shape[1:]
    cells = pixel_grid(height, width, truth.flow.device)
    at = cells + truth.flow / CELL
    logits = (
        (SHARPNESS * first.features.flatten(1, 2) @ second.features.flatten(1, 2).mT).float().log_softmax(-1)
    )
    right = sample(logits.view(-1, height, width), at.view(-1, 1, 1, 2)).view_as(truth.valid)
    return -(right * (truth.valid & ((at >= 0) & (at <= cells[-1, -1])).all(-1))).mean()


def embedding_loss(embedding: Tensor, truth: Truth) -> Tensor:
    """Cross-entropy of affinities against whether a neighbour's true motion also suits the cell."""
    total, shifts = embedding.new_zeros(()), ((0, 1), (1, 0), (3, -2), (2, 5))
    for shift in shifts:
        error_px = truth.error(truth.field.roll(shift, (1, 2))).nan_to_num()[..., :2].norm(dim=-1)
        same = (-error_px.square()).exp()
        distance = (embedding - embedding.roll(shift, (1, 2))).square().sum(-1) + 1e-3
        log_same = functional.logsigmoid(-distance) + 0.6931
        total = total - (truth.weight * (same * log_same + 2 * (1 - same) * (-log_same.expm1()).log())).mean()
    return total / len(shifts)


def sequence_loss(
    network: Raft3D, first: Encoded, second: Encoded, steps: list[Step], batch: Sample, weights: Loss
) -> tuple[Tensor, dict[str, Tensor]]:
    """The loss, and figures to log: NaN for those that this batch has no pixels for."""
    device = batch.depth.device
    pixels = pixel_grid(batch.depth.shape[1], batch.depth.shape[2], device)[None]
    cells = pixel_grid(pixels.shape[1] // CELL, pixels.shape[2] // CELL, device)
    places = torch.randperm(CELL * CELL)[: weights.pixels_per_cell]
    at, depth, field = (
        by_cell(m)[:, :, :, places].flatten(2, 3) for m in (pixels, batch.depth[..., None], batch.field)
    )
    fine = Truth(at, depth[..., 0], field, batch.weight.repeat_interleave(len(places), 2), batch.intrinsics)
    coarse = Truth(
        centres(pixels), centres(batch.depth), centres(batch.field), batch.weight, batch.intrinsics
    )

    def flow_loss(truth: Truth, field: Tensor) -> Tensor:
        error = truth.error(field)
        depth_loss = truth.mean(weights.inverse_depth * error[..., 2:], weights.exponent)
        return weights.flow * truth.mean(error[..., :2], weights.exponent) + depth_loss

    loss = torch.zeros((), device=device)
    for step in steps:
        loss = weights.decay * loss
        revised = CELL * (step.target[..., :2] - cells)
        # With a loss on the cells themselves, only the last iteration need teach the upsampling.
        if step is steps[-1] or not weights.coarse:
            upsample = Upsampler(network, first, step, places)
            loss = loss + flow_loss(fine, upsample.field(step.field).flatten(2, 3))
            loss = loss + weights.revision * fine.mean(
                upsample(revised).flatten(2, 3) - fine.flow, weights.exponent
            )
        if weights.coarse:
            loss = loss + weights.coarse * flow_loss(coarse, step.field)
            loss = loss + weights.coarse * weights.revision * coarse.mean(
                revised - coarse.flow, weights.exponent
            )
        if weights.embedding:
            loss = loss + weights.embedding * embedding_loss(step.embedding, coarse)
    if weights.matching:
        loss = loss + weights.matching * matching_loss(first, second, coarse)

    with torch.no_grad():
        error_px = coarse.error(steps[-1].field)[..., :2].norm(dim=-1).nan_to_num()
        movers, error_px = error_px[coarse.weight > 1].mean(), error_px[coarse.valid]
        figures = {"error_px": error_px.mean(), "median_px": error_px.median(), "movers_px": movers}
    return loss, {"loss": loss.detach()} | figures | {"under_1px": (error_px < 1).float().mean()}
