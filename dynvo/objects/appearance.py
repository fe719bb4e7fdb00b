"""A mover's appearance: a histogram of its cells' brightness and hue."""

import numpy as np

from dynvo.depth.intake import Measurement
from dynvo.direct.frame import Frame
from dynvo.objects.tracks import COLOURS, NONE
from dynvo.runtime.native import kernels

RATE = 0.15  # a frame


def colour_bins(measurement: Measurement, frame: Frame) -> np.ndarray:
    """Of each cell."""
    image, bins = measurement.original, np.empty(len(frame.points), int)
    pixels = image.reshape(image.shape[0] * image.shape[1], -1)
    kernels.bin_colours(frame.view, pixels, measurement.lens.sources, bins)
    return bins


def learn_colours(tracks: np.ndarray, of_cell: np.ndarray, bins: np.ndarray) -> None:
    """In place, from the cells' tracks, or NONE, and their bins."""
    counts = np.bincount((of_cell - NONE) * COLOURS + bins, minlength=COLOURS * (len(tracks) + 1))
    counts = counts[COLOURS:].reshape(-1, COLOURS)
    rate = np.maximum(1 / (tracks["frames"] + 1), RATE)[:, None]
    tracks["colours"] += rate * (counts / counts.sum(1, keepdims=True) - tracks["colours"])


def likeness(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The Bhattacharyya coefficient of histograms, from 0 to 1."""
    return np.sqrt(a * b).sum(-1)
