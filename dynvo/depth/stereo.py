"""Depth from a rectified stereo pair."""

from typing import NamedTuple

import numpy as np

from dynvo.camera import Camera
from dynvo.errors import InputError
from dynvo.imaging.checks import checked_image, require_same_size
from dynvo.imaging.filters import blur, invert, to_grey
from dynvo.runtime.native import kernels, threads

# Of census bits: for a disparity that changes by a pixel, by more, and by more at an edge of the image.
PENALTIES = 8, 60, 24
LEAST_NEIGHBOURS = 26  # of like disparity, among the 49 round a pixel
BLANK = 4e-6  # the variance of the brightness's slope, over the brightness, as noise grows with that
LEAST_DISPARITY = 0.25  # pixels: the depth of what is further cannot be told from infinity


class Correction(NamedTuple):
    """Disparities are multiplied by `gain`, and then get their column's and their row's pixels."""

    gain: float
    columns: np.ndarray
    rows: np.ndarray

    def undone(self, disparities: np.ndarray) -> np.ndarray:
        return (disparities - self.columns - self.rows[:, None]) / self.gain * (disparities > 0)


def disparity(
    left: np.ndarray, right: np.ndarray, sure: bool = False, correction: Correction | None = None
) -> np.ndarray:
    """float32 pixels with 0 for holes, from uint8 grey images. `sure` leaves out blank areas, as of sky."""
    whole, found = np.empty((2, *left.shape), np.float32)
    kernels.match_stereo(left, right, 16 * max(3, round(left.shape[1] / 160)), PENALTIES, whole, threads())
    correction = correction or Correction(1, *(np.zeros(n, np.float32) for n in left.shape[::-1]))
    limits = LEAST_NEIGHBOURS, BLANK * sure, LEAST_DISPARITY
    kernels.refine_disparity(blur(left), blur(right), whole, *limits, *correction, found, threads())
    return found


def in_stereo_order(left: np.ndarray, right: np.ndarray) -> bool:
    """False if the pair is too blank to tell. Grey images in the wrong order are refused."""
    given, swapped = (np.mean(disparity(a, b) > 1) for a, b in ((left, right), (right, left)))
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
