"""Sparse matches between a left and a right image. They assume nothing about the rig, so they can test it."""

from typing import NamedTuple

import cv2
import numpy as np

from dynvo.errors import InputError

MATCHING_PIXELS = 250_000  # larger images are shrunk to this
FEATURES = 1000
MAX_DISTANCE_RATIO = 0.8  # Lowe's ratio test
NEIGHBOURS = 6
FEWEST_MATCHES = 30  # with fewer, the images tell nothing
MAX_ROW_ERROR = 2.0  # pixels at the working size: more than tracking can learn to undo


class Features(NamedTuple):
    image: np.ndarray  # uint8 grey, shrunk
    scales: np.ndarray  # the original's pixels in one of its own, along x and y
    points: np.ndarray  # N×2 float32
    descriptors: np.ndarray | None


def require_matching_rows(left: np.ndarray, right: np.ndarray) -> None:
    """Refuses a pair, at the working size, that is clearly not rectified."""
    matches = match(detect(left), detect(right))
    if len(matches) >= FEWEST_MATCHES and np.median(abs(matches[:, 0, 1] - matches[:, 1, 1])) > MAX_ROW_ERROR:
        raise InputError(
            "the rows of the left and right images do not match: the pair is not rectified, is vertical, "
            "or was not taken at one moment"
        )


def detect(image: np.ndarray) -> Features:
    """ORB features of an image of any bit depth, grey or RGB."""
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) if image.ndim == 3 else image
    sides = np.array(grey.shape[::-1])
    size = np.rint(sides * min(1, np.sqrt(MATCHING_PIXELS / grey.size))).astype(int).clip(2)
    small = cv2.resize(grey, size.tolist(), interpolation=cv2.INTER_AREA)
    # The two cameras may differ in exposure, which Lucas-Kanade does not allow for.
    small = cv2.equalizeHist(cv2.convertScaleAbs(small, alpha=255 / max(int(small.max()), 1)))
    orb = cv2.ORB.create(FEATURES, nlevels=2, edgeThreshold=16, fastThreshold=10)
    keypoints, descriptors = orb.detectAndCompute(small, None)
    points = np.array([keypoint.pt for keypoint in keypoints], np.float32).reshape(-1, 2)
    return Features(small, sides / size, points, descriptors)


def match(left: Features, right: Features) -> np.ndarray:
    """N×2×2: each match's (x, y) in the left and in the right image, to a fraction of a pixel."""
    if left.descriptors is None or right.descriptors is None or len(right.points) < 2:
        return np.empty((0, 2, 2))
    nearest = cv2.BFMatcher(cv2.NORM_HAMMING).knnMatch(left.descriptors, right.descriptors, 2)
    clear = [(a.queryIdx, a.trainIdx) for a, b in nearest if a.distance < MAX_DISTANCE_RATIO * b.distance]
    if len(clear) <= NEIGHBOURS:
        return np.empty((0, 2, 2))
    starts, guesses = left.points[[i for i, _ in clear]], right.points[[j for _, j in clear]]
    ends, found, _ = cv2.calcOpticalFlowPyrLK(
        left.image,
        right.image,
        starts,
        guesses.copy(),
        winSize=(13, 13),
        maxLevel=0,
        flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
    )
    kept = found.ravel().astype(bool) & (np.linalg.norm(ends - guesses, axis=1) < 2)
    kept &= _agrees_with_neighbours(starts, guesses - starts)
    return (np.stack([starts, ends], 1)[kept] + 0.5) * left.scales - 0.5


def _agrees_with_neighbours(points: np.ndarray, flows: np.ndarray) -> np.ndarray:
    """A false match lands anywhere, whereas true ones that are close move alike."""
    squares = np.add(*(np.square(axis[:, None] - axis) for axis in points.T))
    squares[squares < 5**2] = np.inf  # itself, and the same corner at another scale
    near = np.argpartition(squares, NEIGHBOURS, axis=1)[:, :NEIGHBOURS]
    return (np.linalg.norm(flows[near] - flows[:, None], axis=2) < 6).sum(1) >= NEIGHBOURS / 2
