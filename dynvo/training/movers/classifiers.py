"""Fits the classifiers of claims, pairs and tracks, which are small perceptrons."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from dynvo.objects.models import Weights
from dynvo.training.movers.record import FEATURES, TRUTH, WEIGHT, Recording

BATCH, LEARNING_RATE = 512, 6e-3


class Recipe(NamedTuple):
    widths: tuple[int, ...]  # of the hidden layers
    decay: float
    noise: float  # on the standardised features, so that no fine detail of generated scenes decides
    most_steps: int


RECIPES = {
    "claims": Recipe((48, 16), 0.02, 0.05, 16_000),
    "pairs": Recipe((64, 32), 0.1, 0.1, 12_000),
    "tracks": Recipe((96,), 0.3, 0.3, 6_000),
}


def examples(clips: list[Recording], kind: str) -> np.ndarray:
    """The rows of one kind in RECIPES. A clip's rows are much alike, so many count less each."""
    tables = [clip[kind].astype(np.float32) for clip in clips if len(clip.get(kind, ()))]
    usual = np.mean([len(table) for table in tables])
    for table in tables:
        table[:, WEIGHT] /= 0.25 + len(table) / usual
    return np.concatenate(tables)


def fit_classifier(clips: list[Recording], kind: str) -> Weights:
    rows = examples(clips, kind)
    layers = fit_perceptron(rows[:, FEATURES:], rows[:, TRUTH] > 0, rows[:, WEIGHT], RECIPES[kind])
    return {f"{kind}.{n}": layer for n, layer in enumerate(layers)}


def fit_perceptron(
    features: np.ndarray, truth: np.ndarray, weights: np.ndarray, recipe: Recipe
) -> list[np.ndarray]:
    """Its layers, as objects/models.py takes them."""
    torch.manual_seed(0)
    mean, scale = features.mean(0, dtype=float), features.std(0, dtype=float) + 1e-3
    mean, scale = mean.astype(np.float32), scale.astype(np.float32)
    x, y, w = (
        torch.as_tensor(a).float() for a in ((features - mean) / scale, truth, weights / weights.mean())
    )
    linear = [nn.Linear(*sizes) for sizes in pairwise([x.shape[1], *recipe.widths, 1])]
    model = nn.Sequential(*(step for layer in linear for step in (layer, nn.ReLU())))[:-1]
    steps = min(recipe.most_steps, 100 + 30 * len(x) // BATCH)
    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=recipe.decay, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, LEARNING_RATE, steps, pct_start=0.05)
    for _ in range(steps):
        batch = torch.randint(len(x), (BATCH,))
        given = x[batch]
        log_odds = model(given + recipe.noise * torch.randn_like(given))[:, 0]
        optimiser.zero_grad()
        functional.binary_cross_entropy_with_logits(log_odds, y[batch], w[batch]).backward()
        optimiser.step()
        schedule.step()
    layers = [torch.vstack([layer.weight.T, layer.bias]).detach().numpy() for layer in linear]
    layers[0][:-1] /= scale[:, None]
    layers[0][-1] -= mean @ layers[0][:-1]
    return layers
