"""Tests whether depth belongs to its image: its edges should lie on the image's."""

from collections.abc import Iterable

import cv2
import numpy as np

from dynvo.datasets.frames import Frame
from dynvo.datasets.images import MAX_DEPTH_STEP

WIDTH = 160  # pixels, at which edges are compared
ZOOMS = 1.05 ** np.arange(-8, 10)  # between the two cameras' fields of view
MAX_SHIFT, NEAR = 20, 4  # pixels: how far the search goes, and what still counts as registered
FEWEST_EDGES, MIN_CORRELATION = 200, 0.1  # with less, the frames tell nothing


def is_misregistered(frames: Iterable[Frame]) -> bool:
    """True where the depth's edges fit clearly better once it is zoomed or shifted."""
    maps = [_edges(frame) for frame in frames]
    if sum(np.count_nonzero(steps) for _, steps in maps) < FEWEST_EDGES:
        return False
    scores = np.array([sum(_correlation(*pair, zoom) for pair in maps) for zoom in ZOOMS])
    near = slice(MAX_SHIFT - NEAR, MAX_SHIFT + NEAR + 1)
    return bool(
        scores.max() > max(2 * scores[np.isclose(ZOOMS, 1), near, near].max(), MIN_CORRELATION * len(maps))
    )


def agreement(frames: Iterable[Frame]) -> float:
    """The mean correlation between the edges of depth and image, as they lie."""
    return float(np.mean([_correlation(*_edges(frame), 1)[MAX_SHIFT, MAX_SHIFT] for frame in frames] or [0]))


def _edges(frame: Frame) -> tuple[np.ndarray, np.ndarray]:
    """The strength of the image's edges, and 1 where the depth steps."""
    assert frame.depth is not None
    size = WIDTH, max(3, round(WIDTH * frame.image.shape[0] / frame.image.shape[1]))
    around = np.ones((3, 3), np.uint8)
    image = cv2.resize(frame.image, size, interpolation=cv2.INTER_AREA).astype(np.float32)
    gradient = np.sqrt(np.atleast_3d(cv2.morphologyEx(image, cv2.MORPH_GRADIENT, around)).max(2))
    depth = cv2.resize(frame.depth, size, interpolation=cv2.INTER_NEAREST_EXACT)
    depth = np.where(
        depth > 0, depth, cv2.dilate(depth, around, iterations=3)
    )  # an edge's shadow is behind it
    nearest = cv2.erode(np.where(depth > 0, depth, np.float32(1e9)), around)
    steps = (cv2.dilate(depth, around) > (1 + 2 * MAX_DEPTH_STEP) * nearest).astype(np.float32)
    return gradient, steps


def _correlation(gradient: np.ndarray, steps: np.ndarray, zoom: float) -> np.ndarray:
    """Normalised cross-correlation of the two maps' fine detail, at each shift."""
    height, width = steps.shape
    warp = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), 0, zoom)
    fine_image, fine_depth = (
        each - cv2.GaussianBlur(each, (0, 0), 4)
        for each in (gradient, cv2.warpAffine(steps, warp, (width, height)))
    )
    products = cv2.matchTemplate(np.pad(fine_image, MAX_SHIFT), fine_depth, cv2.TM_CCORR)
    return products / (np.linalg.norm(fine_image) * np.linalg.norm(fine_depth) + 1e-6)
