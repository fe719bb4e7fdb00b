"""Depth from a rectified stereo pair."""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from dynvo.camera import Camera
from dynvo.errors import InputError
from dynvo.imaging.checks import checked_image, require_same_size
from dynvo.imaging.filters import invert, to_grey
from dynvo.runtime.native import beside, kernels, threads

# Of census bits: for a disparity that changes by a pixel, by more, and by more at an edge of the image.
PENALTIES = 8, 60, 24
LEAST_NEIGHBOURS = 26  # of like disparity, among the 49 round a pixel
BLANK = 4e-6  # the variance of the brightness's slope, over the brightness, as noise grows with that
LEAST_DISPARITY = 0.25  # pixels: the depth of what is further cannot be told from infinity
COARSE, WIDEST_SEARCH, HEADROOM = 4, 0.4, 1.2  # a factor on the size; a share of the width; a factor
SPECK = np.ones((5, 5), np.uint8)
DISTINCT = 0.6  # the peak ratio: a match's cost over that of the best elsewhere along its row


class Correction(NamedTuple):
    """Disparities are multiplied by `gain`, and then get their column's and their row's pixels."""

    gain: float
    columns: np.ndarray
    rows: np.ndarray

    def undone(self, disparities: np.ndarray) -> np.ndarray:
        return (disparities - self.columns - self.rows[:, None]) / self.gain * (disparities > 0)


def search_range(left: np.ndarray, right: np.ndarray) -> int:
    """The disparities to search, in pixels. A coarse match looks for surfaces nearer than the usual tenth."""
    usual, (height, width) = 16 * max(3, round(left.shape[1] / 160)), (side // COARSE for side in left.shape)
    if height < 3 or COARSE * (reach := int(WIDEST_SEARCH * width)) <= usual:
        return usual
    small = np.empty((2, height, width, 1), np.uint8)
    for image, out in zip((left, right), small, strict=True):
        kernels.shrink(image[..., None], COARSE, out, threads())
    whole, ratio = np.empty((2, height, width), np.float32)
    kernels.match_stereo(small[0, ..., 0], small[1, ..., 0], reach, 2, PENALTIES, whole, ratio, threads())
    # False matches come in specks, which the erosion removes.
    nearest = cv2.erode(whole * (ratio < 1), SPECK, borderValue=(0,)).max()
    return max(usual, COARSE * min(int(HEADROOM * nearest) + 2, reach))


def match(
    left: np.ndarray,
    right: np.ndarray,
    reach: int,
    sure: bool = False,
    correction: Correction | None = None,
    sigma: float = 1,
    meanwhile: Callable[[], None] | None = None,
    step: int = 1,
) -> tuple[np.ndarray, np.ndarray]:
    """From uint8 grey images: float32 disparities with 0 for holes, and each one's sigma.

    That is `sigma` for a distinct match, and grows as another along the row fits nearly as well, as on a wire
    or a repeated façade. `sure` leaves out blank areas, as of sky. `meanwhile` is called beside the matcher.
    A `step` of 2 takes a third of the time: every second row and column is interpolated.
    """
    step, left, right = min(step, left.shape[1]), np.ascontiguousarray(left), np.ascontiguousarray(right)
    correction = correction or Correction(1, *(np.zeros(n, np.float32) for n in left.shape[::-1]))
    limits, later = (LEAST_NEIGHBOURS, BLANK * sure, LEAST_DISPARITY), kernels.later
    whole, ratio, own, other, found, sigmas = (np.empty(left.shape, np.float32) for _ in range(6))
    calls = [
        later.match_stereo(left, right, reach, step, PENALTIES, whole, ratio, 0),
        later.match_sigmas(ratio, DISTINCT, sigma, sigmas, 0),
        later.blur(left, own, 0),
        later.blur(right, other, 0),
        later.refine_disparity(own, other, whole, step, *limits, *correction, found, 0),
    ]
    with beside(calls):
        if meanwhile:
            meanwhile()
    return found, sigmas


def disparity(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return match(left, right, search_range(left, right))[0]


def distinct_share(left: np.ndarray, right: np.ndarray, least: float = 0) -> float:
    """Of the pixels, those that match at over the `least` disparity. An ambiguous match counts for less."""
    found, inflation = match(left, right, search_range(left, right), step=2)
    return float(np.mean((found > least) / inflation))


def in_stereo_order(left: np.ndarray, right: np.ndarray) -> bool:
    """False if the pair is too blank to tell. Grey images in the wrong order are refused."""
    given, swapped = (
        np.mean(match(a, b, search_range(a, b), step=2)[0] > 1) for a, b in ((left, right), (right, left))
    )
    if swapped > 1.5 * given + 0.1:
        raise InputError("the left and right images are swapped: they match only the other way round")
    if left.std() > 5 and np.array_equal(left, right):
        raise InputError("the right image is the left one again")
    return bool(given > 1.5 * swapped + 0.1)


def per_pixel(camera: Camera) -> float:
    """The inverse depth of a pixel of disparity, in 1/metres."""
    if camera.baseline is None:
        raise InputError("a right image needs the stereo baseline: give it to the Camera, in metres")
    return 1 / (camera.fx * camera.baseline)


def stereo_depth(left: np.ndarray, right: np.ndarray, camera: Camera) -> np.ndarray:
    """float32 metres on the left image's pixels, with 0 for holes. Images are uint8, RGB or grey."""
    left, right = checked_image(left, "the left image"), checked_image(right, "the right image")
    require_same_size(right, left, "the right image")
    return invert(per_pixel(camera) * disparity(to_grey(left), to_grey(right)))
