"""A mover's appearance: a histogram of its cells' brightness and hue."""

import numpy as np

from dynvo.depth.intake import Measurement
from dynvo.direct.frame import Frame
from dynvo.objects.tracks import COLOURS, NONE

RATE = 0.15  # a frame


def colour_bins(measurement: Measurement, frame: Frame, cells: np.ndarray) -> np.ndarray:
    """Of these cells: 6 levels of brightness, by 3 of red's share and 3 of blue's."""
    image, pixels = measurement.original, frame.at_centres(measurement.lens.sources)[cells]
    colours = image.reshape(image.shape[0] * image.shape[1], -1)[pixels] + np.full(3, 8, np.float32)
    brightness = colours.sum(1)
    hues = (16 * colours[:, ::2] / brightness[:, None] - (16 / 3 - 1.5)).clip(0, 2).astype(int)
    return (np.sqrt(brightness / 790) * 6).astype(int) * 9 + hues @ (3, 1)


def learn_colours(tracks: np.ndarray, of_cell: np.ndarray, bins: np.ndarray) -> None:
    """In place, from some cells' tracks, or NONE, and their bins."""
    counts = np.bincount((of_cell - NONE) * COLOURS + bins, minlength=COLOURS * (len(tracks) + 1))
    counts = counts[COLOURS:].reshape(-1, COLOURS)
    rate = np.maximum(1 / (tracks["frames"] + 1), RATE)[:, None]
    tracks["colours"] += rate * (counts / counts.sum(1, keepdims=True) - tracks["colours"])


def likeness(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The Bhattacharyya coefficient of histograms, from 0 to 1."""
    return np.sqrt(a * b).sum(-1)
