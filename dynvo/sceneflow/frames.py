"""From an image and a sensor's depth to what the network takes."""

from typing import NamedTuple

import cv2
import numpy as np

from dynvo.native import kernels, threads
from dynvo.sceneflow.architecture import Architecture
from dynvo.sceneflow.projection import CELL

MEAN, DEVIATION = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)  # ImageNet's


class Prepared(NamedTuple):
    """One frame, padded at the right and bottom to whole cells."""

    image: np.ndarray  # C×H×W, as the encoder takes it
    grey: np.ndarray  # H×W, lightly blurred, with white at 1
    inverse: np.ndarray  # H×W inverse depth in 1/metres; in holes, minus that of a pixel nearby
    scale: np.ndarray  # the factor that brings these depths into the range that the network knows


def to_grey(image: np.ndarray) -> np.ndarray:
    return image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)


def invert(depth: np.ndarray, sources: np.ndarray | None = None) -> np.ndarray:
    """Between depth and inverse depth; a hole (0, negative, NaN or infinite) becomes 0.

    With `sources`, int32 places counted row by row, it is of those pixels alone.
    """
    inverse = np.empty((depth if sources is None else sources).shape, np.float32)
    kernels.invert(depth.ravel(), None if sources is None else sources.ravel(), inverse.ravel(), threads())
    return inverse


def blur(grey: np.ndarray) -> np.ndarray:
    """Lightly. uint8 becomes float32 with white at 1."""
    blurred = np.empty(grey.shape, np.float32)
    kernels.blur(np.ascontiguousarray(grey), blurred, threads())
    return blurred


def local_contrast(grey: np.ndarray) -> np.ndarray:
    """Brightness less its local mean, over its local deviation: nearly the same under any exposure."""
    contrast = np.empty(grey.shape, np.float32)
    kernels.local_contrast(grey, contrast, threads())
    return contrast


def fill_holes(inverse: np.ndarray) -> np.ndarray:
    """Gives each hole minus the inverse depth of a measured pixel nearby."""
    filled = np.empty(inverse.shape, np.float32)
    kernels.fill_holes(inverse, filled, threads())
    return filled


def prepare(image: np.ndarray, inverse: np.ndarray, architecture: Architecture) -> Prepared:
    """`image` is uint8, RGB or grey; `inverse` is float32 inverse depth with 0 in holes."""
    below, beside = (-n % CELL for n in inverse.shape)
    if below or beside:
        image, inverse = (
            cv2.copyMakeBorder(m, 0, below, 0, beside, cv2.BORDER_REPLICATE) for m in (image, inverse)
        )
    grey = blur(to_grey(image))
    if architecture.official:
        planes = ((np.atleast_3d(image) / np.float32(255) - MEAN) / DEVIATION).transpose(2, 0, 1)
    else:
        planes = local_contrast(grey)[None]
    inverse = fill_holes(inverse)
    ranked = np.sort(inverse[::CELL, ::CELL], None)
    ranked = ranked[ranked.searchsorted(np.float32(0)) :] if ranked[-1] > 0 else -ranked[::-1]
    typical = ranked[round((1 - architecture.depth_quantile) * (len(ranked) - 1))]
    return Prepared(planes, grey, inverse, np.array(architecture.scaled_depth * typical, np.float32))
