"""Dataset aggregation: each round records clips with the last round's models, and trains on all so far.

That is needed because what the models see depends on what they decided a frame before.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import safetensors.numpy

from dynvo.objects import models
from dynvo.scenes.clips import Clip
from dynvo.scenes.textures import texture_bank
from dynvo.training.movers.cells import train_cells
from dynvo.training.movers.classifiers import RECIPES, examples, fit_classifier
from dynvo.training.movers.network import CellNetwork
from dynvo.training.movers.record import FEATURES, TRUTH, Recording, record

FRAMES, TEXTURES = 31, 60
UNSEEN_SEED = 10**6  # clips from here on are never trained on


def recorded(folder: Path, seeds: range, weights: models.Weights, textures: np.ndarray) -> list[Recording]:
    """Each clip is kept in the folder, and read from there if it is there."""
    folder.mkdir(parents=True, exist_ok=True)
    for seed in seeds:
        if not (path := folder / f"{seed}.safetensors").exists():
            safetensors.numpy.save_file(
                record(Clip(seed, textures, FRAMES), weights), draft := folder / "draft"
            )
            draft.replace(path)
    return [safetensors.numpy.load_file(folder / f"{seed}.safetensors") for seed in seeds]


def reliability(clips: list[Recording], weights: models.Weights) -> Iterator[str]:
    """How often the track classifier is right, by its confidence."""
    rows = examples(clips, "tracks")
    confidence = models.Models(weights).judge_tracks(rows[:, FEATURES:])
    bins = np.digitize(confidence, [0.15, 0.5, 0.85, 0.95])
    for own in (bins == n for n in np.unique(bins)):
        yield f"confidence {confidence[own].mean():.2f}: {rows[own, TRUTH].mean():.0%} of {own.sum()} right"


def train(out: Path, rounds: int, count: int, steps: int) -> Iterator[str]:
    """Writes `out`/round_N.safetensors, and yields lines of progress. `count` clips are recorded a round."""
    weights, textures, clips = models.shipped(), texture_bank(TEXTURES, photos=True), []
    for number in range(rounds):
        clips += (
            fresh := recorded(out / "clips", range(number * count, (number + 1) * count), weights, textures)
        )
        if not (path := out / f"round_{number}.safetensors").exists():
            # The classifiers read the cell network's output, so the last round leaves that as it is.
            if number + 1 < rounds:
                network = CellNetwork().take(weights)
                yield f"round {number}: loss {np.mean(list(train_cells(network, clips, steps))[-100:]):.3f}"
                weights = weights | network.give()
            for kind in RECIPES:  # `confidence` must be true of the newest models' tracks
                weights = weights | fit_classifier(fresh if kind == "tracks" else clips, kind)
            models.save(weights, path)
        weights = safetensors.numpy.load_file(path)
        yield f"wrote {path}"
    seeds = range(UNSEEN_SEED, UNSEEN_SEED + max(count // 4, 4))
    yield from reliability(
        recorded(out / f"unseen_{rounds}", seeds, weights, texture_bank(TEXTURES, seed=1)), weights
    )
