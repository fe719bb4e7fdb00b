"""The paper's sequence loss, and direct losses that make a small network learn quickly."""

import torch
from torch import Tensor
from torch.nn import functional

from dynvo.imaging.grid import CELL
from dynvo.sceneflow import se3
from dynvo.sceneflow.maps import Encoded, Step
from dynvo.sceneflow.network import Raft3D
from dynvo.sceneflow.projection import backproject, pixel_grid, project, sample
from dynvo.sceneflow.upsampling import Upsampler
from dynvo.training.samples import Sample
from dynvo.training.settings import Loss

LONGEST_FLOW = 250  # pixels
SHARPNESS = 5  # from correlations to logits
SHIFTS = (0, 1), (1, 0), (3, -2), (2, 5)  # to the cells whose embeddings are compared


class Truth:
    """Where some pixels of a batch really go. Maps are B×M×N×C; estimates may have more axes before those."""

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
        penalty = (error.abs().sum(-1) + 0.05) ** exponent - 0.05**exponent
        return (self.weight * penalty).mean((-3, -2, -1)) / exponent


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


def _neighbours(cells: Tensor) -> Tensor:
    """A …×h×w×C map at each of SHIFTS, on a new first axis."""
    return torch.stack([cells.roll(shift, (-3, -2)) for shift in SHIFTS])


def _stacked(steps: list[Step]) -> list[Tensor]:
    """Their fields, targets, confidences and embeddings, with the iterations on a new first axis."""
    return [torch.stack(maps) for maps in list(zip(*steps, strict=True))[:4]]


def embedding_losses(embeddings: Tensor, truth: Truth) -> Tensor:
    """Cross-entropy of affinities against whether a neighbour's true motion also suits the cell.

    `embeddings` is I×B×h×w×C, and there is a loss for each of those iterations.
    """
    error_px = truth.error(_neighbours(truth.field)).nan_to_num()[..., :2].norm(dim=-1)
    same = (-error_px.square()).exp()[:, None]
    distance = (embeddings - _neighbours(embeddings)).square().sum(-1) + 1e-3
    log_same = functional.logsigmoid(-distance) + 0.6931
    entropy = same * log_same + 2 * (1 - same) * (-log_same.expm1()).log()
    return -(truth.weight * entropy).mean((0, 2, 3, 4))


def imitation_loss(steps: list[Step], taught: list[Step]) -> Tensor:
    """How far a network's answers are from a teacher's: its matches, their confidence, and the affinities."""

    def answers(some: list[Step]) -> tuple[Tensor, ...]:
        _, target, confidence, embedding = _stacked(some)
        affinity = (-(embedding - _neighbours(embedding)).square().sum(-1)).sigmoid()
        return CELL * target[..., :2], (confidence + 1e-4).log(), affinity

    pixels, confidence, affinity = (
        (a - b).abs() for a, b in zip(answers(steps), answers(taught), strict=True)
    )
    return (pixels.clamp(max=20) + 0.05).pow(0.6).mean() + confidence.mean() + 8 * affinity.mean()


def sequence_loss(
    network: Raft3D, first: Encoded, second: Encoded, steps: list[Step], batch: Sample, weights: Loss
) -> tuple[Tensor, dict[str, Tensor]]:
    """The loss, and figures to log: NaN for those that this batch has no pixels for."""
    device, places = batch.depth.device, batch.places
    cells = pixel_grid(batch.depth.shape[1], batch.depth.shape[2], device)
    pixels = CELL * cells[:, :, None] + torch.stack([places % CELL, places // CELL], -1)[:, None, None]
    maps = pixels, batch.depth, batch.field, batch.weight[..., None].expand_as(batch.depth)
    coarse = Truth(*(m[:, :, :, 0] for m in maps), batch.intrinsics)  # type: ignore[call-arg]
    fine = Truth(*(m[:, :, :, 1:].flatten(2, 3) for m in maps), batch.intrinsics)  # type: ignore[call-arg]

    def flow_losses(truth: Truth, fields: Tensor, revised: Tensor) -> Tensor:
        error = truth.error(fields)
        return (
            weights.flow * truth.mean(error[..., :2], weights.exponent)
            + truth.mean(weights.inverse_depth * error[..., 2:], weights.exponent)
            + weights.revision * truth.mean(revised - truth.flow, weights.exponent)
        )

    # The iterations lie along a first axis, since a GPU's time goes by the number of operations.
    fields, targets, _, embeddings = _stacked(steps)
    revised = CELL * (targets[..., :2] - cells)
    decays = weights.decay ** torch.arange(len(steps) - 1, -1, -1, device=device)
    # With a loss on the cells themselves, only the last iteration need teach the upsampling.
    taught = slice(-1 if weights.coarse else 0, None)
    each = zip(steps[taught], torch.cat([se3.log(fields[taught]), revised[taught]], -1), strict=True)
    upsampled = torch.stack([Upsampler(network, first, step, places[:, 1:])(m) for step, m in each])
    twists, flows = upsampled.flatten(3, 4).split([6, 2], -1)
    loss = (decays[taught] * flow_losses(fine, se3.exp(twists), flows)).sum()
    if weights.coarse:
        loss = loss + weights.coarse * (decays * flow_losses(coarse, fields, revised)).sum()
    if weights.embedding:
        loss = loss + weights.embedding * (decays * embedding_losses(embeddings, coarse)).sum()
    if weights.matching:
        loss = loss + weights.matching * matching_loss(first, second, coarse)

    with torch.no_grad():  # with NaN for masks, since a selection would wait for the device
        error_px = coarse.error(steps[-1].field)[..., :2].norm(dim=-1).nan_to_num()
        known = error_px.masked_fill(~coarse.valid, torch.nan)
        figures = {
            "error_px": known.nanmean(),
            "median_px": known.flatten().nanmedian(0).values,
            "movers_px": error_px.masked_fill(coarse.weight <= 1, torch.nan).nanmean(),
            "under_1px": (known < 1).sum() / coarse.valid.sum(),
        }
    return loss, {"loss": loss.detach()} | figures
