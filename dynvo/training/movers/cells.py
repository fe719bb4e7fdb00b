"""Trains the cell network through time, on recorded clips."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from dynvo.objects.cell_cues import EMBEDDING_CUES, RIGHT_CUES, SIDEWAYS_CUES, STATE
from dynvo.runtime.native import kernels
from dynvo.training.movers.network import CellNetwork
from dynvo.training.movers.record import CELL_ARRAYS, Recording

BATCH, WINDOW = 4, 12  # clips, and frames of each
LEARNING_RATE = 4e-3
PARTED_WEIGHT, EDGE_WEIGHT = 3.0, 0.5  # of the few links between two movers, and of those with the world


def cell_weights(share: Tensor, numbers: Tensor, travelled: Tensor) -> Tensor:
    """B×N. Small movers count for more than their area, and none counts before it has visibly moved."""
    area = torch.zeros(len(share), 256).scatter_add_(1, numbers, share).gather(1, numbers)
    mover = (40 / (area.abs() + 1)).sqrt().clamp(0.6, 3) * ((travelled - 0.5) / 2).clamp(0, 1)
    return torch.where(share > 0.3, mover, share >= 0)


def frame_loss(moving: Tensor, links: Tensor, share: Tensor, numbers: Tensor, travelled: Tensor) -> Tensor:
    weights, target = cell_weights(share, numbers, travelled), ((share - 0.2) / 0.6).clamp(0, 1)
    loss = functional.binary_cross_entropy_with_logits(moving.flatten(1), target, weights)
    # Links count wherever one of the two cells moves. Cells that are half of each say nothing.
    owners, counts = (
        (numbers * (share > 0.5)).view_as(moving),
        (weights * ((share - 0.5).abs() > 0.15)).view_as(moving),
    )
    for link, axis in enumerate((2, 1)):
        others = owners.roll(-1, axis)
        kind = torch.where(
            owners == others, owners > 0, torch.where(owners * others > 0, PARTED_WEIGHT, EDGE_WEIGHT)
        )
        both = torch.minimum(counts, counts.roll(-1, axis)) * kind
        both.select(axis, -1).zero_()  # the last have no neighbour there
        loss += functional.binary_cross_entropy_with_logits(
            links[..., link], (owners == others).float(), both
        )
    return loss


def mirrored(clip: Recording) -> Recording:
    """As a mirror shows it, left for right."""
    _, rows, columns, _ = clip["cues"].shape
    order = np.arange(rows * columns, dtype=np.int16).reshape(rows, columns)[:, ::-1].ravel()
    flipped = {name: clip[name].take(order, 1) for name in CELL_ARRAYS[1:]}
    cues = clip["cues"][:, :, ::-1].copy()
    cues[..., RIGHT_CUES] = np.roll(cues[..., RIGHT_CUES], -1, 2)
    cues.view(np.uint16)[..., SIDEWAYS_CUES] ^= 0x8000  # negated: numpy is slow on float16
    return flipped | {"cues": cues, "sources": order[flipped["sources"]]}


def clip_loss(network: CellNetwork, clips: list[Recording], blind: bool = False) -> Tensor:
    """`blind` hides the embeddings, since another scene-flow network's may mean less."""
    cues, sources, weights, share, numbers, travelled = (
        torch.from_numpy(np.stack([clip[name] for clip in clips], 1)) for name in CELL_ARRAYS
    )
    if blind:
        cues[..., EMBEDDING_CUES] = 0
    sources = sources.int() + sources.shape[2] * torch.arange(len(clips), dtype=torch.int32)[:, None, None]
    state, outputs = torch.zeros(*cues.shape[1:4], STATE), []
    for k in range(len(cues)):
        with torch.autocast("cpu", enabled=kernels.has_bfloat16()):
            state, *judged = network(
                cues[k].float(), state, sources[k].flatten(0, 1), weights[k].flatten(0, 1).float()
            )
        outputs.append(judged)
    moving, links = map(torch.cat, zip(*outputs, strict=True))
    truth = share.float(), numbers.long(), travelled.float()
    return frame_loss(moving, links, *(values.flatten(0, 1) for values in truth))


def _window(clip: Recording, rng: np.random.Generator) -> Recording:
    """Some start at the first frame, where there is no old one yet."""
    first = rng.integers(len(clip["cues"]) - WINDOW + 1) * (rng.random() < 0.8)
    return {name: clip[name][first : first + WINDOW] for name in CELL_ARRAYS}


def batches(clips: list[Recording], rng: np.random.Generator) -> Iterator[list[Recording]]:
    """Without end. The clips of a batch have one size."""
    while True:
        waiting: dict[tuple, list[Recording]] = defaultdict(list)
        for n in rng.permutation(len(clips)):
            (batch := waiting[clips[n]["cues"].shape[1:]]).append(clips[n])
            if len(batch) == min(BATCH, (len(clips) + 1) // 2):
                yield waiting.pop(clips[n]["cues"].shape[1:])


def train_cells(
    network: CellNetwork, clips: list[Recording], steps: int, rate: float = LEARNING_RATE
) -> Iterator[float]:
    """Trains in place, and yields each step's loss."""
    rng, clips = np.random.default_rng(0), [clip for clip in clips if len(clip.get("cues", ())) >= WINDOW]
    network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimiser = torch.optim.AdamW(network.parameters(), rate, betas=(0.9, 0.98), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, rate, steps, pct_start=0.05, cycle_momentum=False
    )
    for _, batch in zip(range(steps), batches(clips, rng), strict=False):
        batch = [_window(clip, rng) for clip in batch]
        batch = [mirrored(clip) if rng.random() < 0.5 else clip for clip in batch]
        loss = clip_loss(network, batch, blind=rng.random() < 0.15)
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 0.5)
        optimiser.step()
        schedule.step()
        yield loss.item()
