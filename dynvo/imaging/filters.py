"""Filters on images and on maps of inverse depth."""

import cv2
import numpy as np

from dynvo.runtime.native import kernels, threads


def to_grey(image: np.ndarray) -> np.ndarray:
    return image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)


def invert(depth: np.ndarray, sources: np.ndarray | None = None) -> np.ndarray:
    """Between depth and inverse depth; a hole (0, negative, NaN or infinite) becomes 0.

    With `sources`, int32 places counted row by row, it is of those pixels alone.
    """
    inverse_depth = np.empty((depth if sources is None else sources).shape, np.float32)
    kernels.invert(
        depth.ravel(), None if sources is None else sources.ravel(), inverse_depth.ravel(), threads()
    )
    return inverse_depth


def blur(grey: np.ndarray) -> np.ndarray:
    """Lightly. uint8 becomes float32 with white at 1."""
    blurred = np.empty(grey.shape, np.float32)
    kernels.blur(np.ascontiguousarray(grey), blurred, threads())
    return blurred


def local_contrast(grey: np.ndarray) -> np.ndarray:
    """Brightness less its local mean, over its local sigma: nearly the same under any exposure."""
    contrast = np.empty(grey.shape, np.float32)
    kernels.local_contrast(grey, contrast, threads())
    return contrast


def fill_holes(inverse_depth: np.ndarray) -> np.ndarray:
    """Gives each hole minus the inverse depth of a measured pixel nearby."""
    filled = np.empty(inverse_depth.shape, np.float32)
    kernels.fill_holes(inverse_depth, filled, threads())
    return filled


def smooth_over(image: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Replaces the masked pixels with a mean of the others (normalised convolution), which leaves no edge."""
    known = (~mask).astype(np.float32)
    planes = np.dstack([np.atleast_3d(image) * known[..., None], known])
    sums = cv2.blur(planes, (15, 15)) + 1e-2 * planes.mean((0, 1)) + 1e-9
    means = (sums[..., :-1] / sums[..., -1:]).astype(np.uint8).reshape(image.shape)
    return cv2.copyTo(means, mask.view(np.uint8), image.copy())
