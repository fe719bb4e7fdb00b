"""ORB corners, which place a frame against a keyframe with no pose to start from."""

from typing import NamedTuple

import cv2
import numpy as np

from dynvo.camera import Camera
from dynvo.direct.frame import Frame
from dynvo.geometry.pinhole import backproject, project
from dynvo.geometry.se3 import from_vector

CORNERS = 400
MIN_MATCHES = 15
MAX_HAMMING_DISTANCE = 60  # of ORB's 256 bits
STATIC_ABOVE = 0.1  # a belief, or a sample's weight
SAMPLE_REACH = np.ones((7, 7), np.uint8)  # pixels


class Corners(NamedTuple):
    points: np.ndarray  # float32: N×2 pixels of a frame, or N×3 points in a keyframe's camera
    descriptors: np.ndarray  # N×32 bytes


def frame_corners(frame: Frame, belief: np.ndarray | None = None) -> Corners:
    """With a `belief`, only on the cells that may be static."""
    static = np.ones(frame.grey.shape, bool) if belief is None else (belief > STATIC_ABOVE).take(frame.owners)
    return _detect(cv2.convertScaleAbs(frame.grey, alpha=255), static)


def keyframe_corners(grey: np.ndarray, camera: Camera, samples: np.ndarray) -> Corners:
    """Beside the samples that still count as static. A corner on an outline takes the nearer one's depth."""
    u, v, inverse_depths = project(camera, np.eye(4), samples[samples[:, 3] > STATIC_ABOVE, :3])
    sparse = np.zeros(grey.shape, np.float32)
    sparse[v.round().astype(int), u.round().astype(int)] = inverse_depths
    inverse_depth = cv2.dilate(sparse, SAMPLE_REACH)
    pixels, descriptors = _detect(grey, inverse_depth > 0)
    u, v = pixels.T
    found = inverse_depth[v.round().astype(int), u.round().astype(int)]
    known = found > 0
    return Corners(backproject(camera, u[known], v[known], found[known]), descriptors[known])


def locate(keyframe: Corners, frame: Corners, camera: Camera) -> np.ndarray | None:
    """A rough T_camera_keyframe, by PnP in RANSAC, if the two show the same place."""
    if min(len(keyframe.points), len(frame.points)) < MIN_MATCHES:
        return None
    matches = cv2.BFMatcher(cv2.NORM_HAMMING, crossCheck=True).match(keyframe.descriptors, frame.descriptors)
    pairs = np.array([(m.queryIdx, m.trainIdx) for m in matches if m.distance < MAX_HAMMING_DISTANCE])
    if len(pairs) < MIN_MATCHES:
        return None
    points, pixels = keyframe.points[pairs[:, 0]], frame.points[pairs[:, 1]]
    solved, rotation, translation, inliers = cv2.solvePnPRansac(
        points, pixels, camera.matrix, None, iterationsCount=200, reprojectionError=3, flags=cv2.SOLVEPNP_AP3P
    )
    if not solved or len(inliers) < MIN_MATCHES or not np.isfinite(translation).all():
        return None
    return from_vector(np.append(translation, rotation))


def _detect(grey: np.ndarray, mask: np.ndarray) -> Corners:
    detector = cv2.ORB.create(CORNERS, nlevels=4, edgeThreshold=16, fastThreshold=8)
    found, descriptors = detector.detectAndCompute(grey, mask.view(np.uint8) * 255)
    if descriptors is None:
        return Corners(np.empty((0, 2), np.float32), np.empty((0, 32), np.uint8))
    return Corners(np.array([corner.pt for corner in found], np.float32), descriptors)
