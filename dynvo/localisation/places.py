"""Place recognition: finding an old keyframe again with no pose to start from."""

from functools import cached_property

import cv2
import numpy as np

from dynvo.direct.frame import Frame
from dynvo.geometry.pinhole import backproject
from dynvo.geometry.se3 import from_vector

MIN_MATCHES = 20
MAX_HAMMING_DISTANCE = 60  # of ORB's 256 bits


class PlaceDescriptor:
    """What is kept of a frame to recognise it by."""

    def __init__(self, frame: Frame) -> None:
        self.camera, self.time = frame.camera, frame.time
        self.grey = cv2.convertScaleAbs(frame.grey, alpha=255)
        self.inverse_depth = frame.inverse_depth.astype(np.float16)
        small = cv2.resize(frame.grey, (10, 8), interpolation=cv2.INTER_AREA).ravel()
        self.thumbnail = (small - small.mean()) / (small.std() + 1e-3)

    def similarity(self, other: "PlaceDescriptor") -> float:
        """The normalised cross-correlation of the thumbnails, from -1 to 1."""
        return float(self.thumbnail @ other.thumbnail) / len(self.thumbnail)

    @cached_property
    def corners(self) -> tuple[np.ndarray, np.ndarray | None]:
        """N×2 pixels and their ORB descriptors. Only a lost tracker pays for them."""
        detector = cv2.ORB.create(400, nlevels=4, edgeThreshold=16, fastThreshold=8)
        found, descriptors = detector.detectAndCompute(self.grey, None)
        return np.array([corner.pt for corner in found], np.float32), descriptors

    def locate(self, other: "PlaceDescriptor") -> np.ndarray | None:
        """A rough T_other_self, by PnP in RANSAC, if the two show the same place."""
        (mine, my_descriptors), (theirs, their_descriptors) = self.corners, other.corners
        if my_descriptors is None or their_descriptors is None:
            return None
        matches = cv2.BFMatcher(cv2.NORM_HAMMING, crossCheck=True).match(my_descriptors, their_descriptors)
        close = [(m.queryIdx, m.trainIdx) for m in matches if m.distance < MAX_HAMMING_DISTANCE]
        pairs = np.array(close, int).reshape(-1, 2)
        u, v = mine[pairs[:, 0]].T
        inverse_depth = self.inverse_depth[v.round().astype(int), u.round().astype(int)].astype(np.float32)
        known = inverse_depth > 0
        if known.sum() < MIN_MATCHES:
            return None
        points = backproject(self.camera, u[known], v[known], inverse_depth[known])
        solved, rotation, translation, inliers = cv2.solvePnPRansac(
            points, theirs[pairs[known, 1]], self.camera.matrix, None, reprojectionError=3
        )
        return (
            from_vector(np.append(translation, rotation)) if solved and len(inliers) >= MIN_MATCHES else None
        )
