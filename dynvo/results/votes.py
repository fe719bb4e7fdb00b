"""What views say of points in the world. This is free-space carving, by majority."""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from dynvo.result import STATIC, UNKNOWN

# Two depths agree within this share of the depth, plus three sigmas of a common sensor's inverse depth.
POSE_TOLERANCE, INVERSE_DEPTH_TOLERANCE = 0.015, 0.006
FAR_BEHIND = 0.1  # a further share of the depth, which no drift of the poses explains


class View(NamedTuple):
    """Undistorted, and all of one size."""

    frame: int
    depth: np.ndarray  # float16 metres, with 0 for holes
    colours: np.ndarray  # uint8, grey or RGB
    labels: Callable[[], np.ndarray]


class Votes:
    def __init__(self, count: int) -> None:
        self.agree, self.against, self.far_behind, self.missed = np.zeros((4, count), np.int32)
        # Over the views that agree: the sums of colour and of squared inverse depth, and the first and last.
        self.colours, self.density = np.zeros((count, 3), np.float32), np.zeros(count, np.float32)
        self.witnesses = np.full((count, 2), -1, np.int32)

    def take(self, number: int, view: View, points: np.ndarray, projected: np.ndarray, reach: float) -> None:
        """`projected` has u, v and inverse depth of the points with these numbers."""
        u, v, inverse_depth = projected
        height, width = view.depth.shape
        inside = (u > 0) & (u < width - 1) & (v > 0) & (v < height - 1)
        inside = np.flatnonzero(inside & (inverse_depth * reach > 1) & (inverse_depth < 100))
        points, inverse_depth = points[inside], inverse_depth[inside]
        pixels = np.rint(v[inside]).astype(int) * width + np.rint(u[inside]).astype(int)
        depth, labels = view.depth.astype(np.float32), view.labels().take(pixels)
        tolerance = POSE_TOLERANCE + INVERSE_DEPTH_TOLERANCE / inverse_depth
        measured = depth.take(pixels)
        same = np.abs(measured * inverse_depth - 1) < tolerance
        behind = cv2.erode(depth, np.ones((3, 3), np.uint8)).take(pixels) * inverse_depth - 1 - tolerance
        self.against[points[(behind > 0) | same & (labels != STATIC) & (labels != UNKNOWN)]] += 1
        self.far_behind[points[behind > FAR_BEHIND]] += 1
        self.missed[points[measured == 0]] += 1

        same &= labels == STATIC
        agree = points[same]
        self.agree[agree] += 1
        self.colours[agree] = (
            self.colours.take(agree, 0) + view.colours.reshape(depth.size, -1).take(pixels[same], 0)[:, :3]
        )
        self.density[agree] += inverse_depth[same] ** 2
        self.witnesses[agree[self.witnesses[agree, 0] < 0], 0] = number
        self.witnesses[agree, 1] = number

    def refuted(self) -> np.ndarray:
        """Views saw through it, or saw it move: it is a mover that stood still, or a wrong depth."""
        return (self.against >= np.maximum(self.agree, 1)) | (self.far_behind > 1)

    def confirmed(self) -> np.ndarray:
        """One view is enough only if no other found a hole there, as they do in the sky."""
        return self.agree > (self.missed > 0)
