"""Fits the classifiers of tracks and of pairs, which are small perceptrons."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

from dynvo.objects.models import Weights
from dynvo.training.movers.record import FEATURES, TRUTH, WEIGHT, Recording

MOST_ROWS = 300_000
SHAPES = {"tracks": ((32,), 0.4, 8), "pairs": ((64, 32), 0.03, 10)}  # hidden widths, L2 penalty, epochs


def examples(clips: list[Recording], kind: str) -> np.ndarray:
    """The rows of "tracks" or "pairs". A clip's rows are much alike, so many count less each."""
    tables = [clip[kind].copy() for clip in clips if kind in clip]
    usual = np.mean([len(table) for table in tables])
    for table in tables:
        table[:, WEIGHT] /= 0.5 + len(table) / usual
    return np.concatenate(tables)


def fit_classifier(clips: list[Recording], kind: str) -> Weights:
    rows = examples(clips, kind)
    layers = fit_perceptron(rows[:, FEATURES:], rows[:, TRUTH] > 0, rows[:, WEIGHT], *SHAPES[kind])
    return {f"{kind}.{n}": layer for n, layer in enumerate(layers)}


def fit_perceptron(
    features: np.ndarray,
    truth: np.ndarray,
    weights: np.ndarray,
    widths: tuple[int, ...],
    penalty: float,
    epochs: int,
) -> list[np.ndarray]:
    """Its layers, as objects/models.py takes them. Rows are drawn by their weights."""
    rng = np.random.default_rng(0)
    drawn = rng.choice(
        len(truth), min(2 * len(truth), MOST_ROWS), p=weights.astype(float) / weights.sum(dtype=float)
    )
    mean, scale = features.mean(0), features.std(0) + 1e-3
    model = MLPClassifier(widths, alpha=penalty, batch_size=256, max_iter=epochs, random_state=0)
    with warnings.catch_warnings(
        action="ignore", category=ConvergenceWarning
    ):  # it is stopped early on purpose
        model.fit((features[drawn] - mean) / scale, truth[drawn])
    layers = [
        np.vstack(layer).astype(np.float32) for layer in zip(model.coefs_, model.intercepts_, strict=True)
    ]
    layers[0][:-1] /= scale[:, None]
    layers[0][-1] -= mean @ layers[0][:-1]
    return layers
