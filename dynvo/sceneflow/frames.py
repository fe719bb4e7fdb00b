"""From an image and a sensor's depth to what the network takes."""

from typing import NamedTuple

import cv2
import numpy as np

from dynvo.imaging.filters import blur, fill_holes, local_contrast, to_grey
from dynvo.imaging.grid import CELL
from dynvo.sceneflow.architecture import Architecture

MEAN, STD = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)  # ImageNet's


class Prepared(NamedTuple):
    """One frame, padded at the right and bottom to whole cells."""

    image: np.ndarray  # C×H×W, as the encoder takes it
    grey: np.ndarray  # H×W, lightly blurred, with white at 1
    inverse_depth: np.ndarray  # H×W, in 1/metres; in holes, minus that of a pixel nearby
    scale: np.ndarray  # the factor that brings these depths into the range that the network knows

    @property
    def contrast(self) -> np.ndarray:
        """`local_contrast` of the grey image, which a grey encoder has already."""
        return self.image[0] if len(self.image) == 1 else local_contrast(self.grey)


def whole_cells(image: np.ndarray, inverse_depth: np.ndarray) -> list[np.ndarray]:
    below, beside = (-n % CELL for n in inverse_depth.shape)
    if not (below or beside):
        return [image, inverse_depth]
    return [cv2.copyMakeBorder(m, 0, below, 0, beside, cv2.BORDER_REPLICATE) for m in (image, inverse_depth)]


def prepare(image: np.ndarray, inverse_depth: np.ndarray, architecture: Architecture) -> Prepared:
    """`image` is uint8, RGB or grey; `inverse_depth` is float32, with 0 in holes."""
    image, inverse_depth = whole_cells(image, inverse_depth)
    grey = blur(to_grey(image))
    if architecture.traits.colour:
        planes = np.empty((3, *grey.shape), np.float32)
        np.copyto(planes, np.atleast_3d(image).transpose(2, 0, 1))
        planes -= 255 * MEAN[:, None, None]
        planes *= 1 / (255 * STD[:, None, None])
    else:
        planes = local_contrast(grey)[None]
    inverse_depth = fill_holes(inverse_depth)
    ranked = np.sort(inverse_depth[::CELL, ::CELL], None)
    ranked = ranked[ranked.searchsorted(np.float32(0)) :] if ranked[-1] > 0 else -ranked[::-1]
    typical = ranked[round((1 - architecture.depth_quantile) * (len(ranked) - 1))]
    return Prepared(planes, grey, inverse_depth, np.array(architecture.scaled_depth * typical, np.float32))
