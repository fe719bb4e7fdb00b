"""Finding an old keyframe again with no pose to start from."""

from functools import cached_property

import cv2
import numpy as np

from dynvo.direct.frame import Frame
from dynvo.geometry.pinhole import backproject
from dynvo.geometry.se3 import from_vector

LEAST_MATCHES = 20


class PlaceDescriptor:
    """What is kept of a frame to recognise it by."""

    def __init__(self, frame: Frame) -> None:
        self.camera = frame.camera
        self.grey, self.inverse_depth = (
            cv2.convertScaleAbs(frame.grey, alpha=255),
            frame.inverse_depth.astype(np.float16),
        )
        small = cv2.resize(frame.grey, (10, 8), interpolation=cv2.INTER_AREA).ravel()
        self.thumbnail = (small - small.mean()) / (small.std() + 1e-3)

    @cached_property
    def corners(self) -> tuple[np.ndarray, np.ndarray | None]:
        """N×2 pixels and their descriptors. Only a lost tracker pays for them."""
        detector = cv2.ORB.create(400, nlevels=4, edgeThreshold=16, fastThreshold=8)
        found, descriptors = detector.detectAndCompute(self.grey, None)
        return np.array([corner.pt for corner in found], np.float32), descriptors

    def motion_to(self, other: "PlaceDescriptor") -> np.ndarray | None:
        """Roughly, from this camera into the other, if they see the same place."""
        (mine, my_codes), (theirs, their_codes) = self.corners, other.corners
        if my_codes is None or their_codes is None:
            return None
        matches = cv2.BFMatcher(cv2.NORM_HAMMING, crossCheck=True).match(my_codes, their_codes)
        pairs = np.array([(m.queryIdx, m.trainIdx) for m in matches if m.distance < 60], int).reshape(-1, 2)
        u, v = mine[pairs[:, 0]].T
        inverse_depth = self.inverse_depth[v.round().astype(int), u.round().astype(int)].astype(np.float32)
        known = inverse_depth > 0
        if known.sum() < LEAST_MATCHES:
            return None
        points, pixels = (
            backproject(self.camera, u[known], v[known], inverse_depth[known]),
            theirs[pairs[known, 1]],
        )
        solved, turn, shift, inliers = cv2.solvePnPRansac(
            points, pixels, self.camera.matrix, None, reprojectionError=3
        )
        return from_vector(np.append(shift, turn)) if solved and len(inliers) >= LEAST_MATCHES else None
