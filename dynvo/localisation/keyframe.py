"""One keyframe, and a frame's match against some."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dynvo.direct.alignment import Alignment
from dynvo.direct.frame import Frame
from dynvo.direct.observability import twist_units
from dynvo.geometry.se3 import to_vector
from dynvo.localisation.corners import Corners, keyframe_corners
from dynvo.localisation.snapshot import Snapshot

LANDMARKS = 48  # samples that stand for a keyframe when overlaps are judged
MIN_SUPPORT, MIN_INLIER_RATIO = 15, 0.35  # of a valid match: the inliers' weight, and their share
OCCLUDED = 4  # sigmas of inverse depth, as in csrc/tracking/align.h
SURE_INLIER_RATIO = 0.45  # of one that had no pose to start from


@dataclass
class Keyframe:
    number: int  # its row in `Keyframes.T_world_keyframe` and `Keyframes.submaps`
    samples: np.ndarray  # `select_samples`, in its own camera
    snapshot: Snapshot | None  # one from a saved map has only its corners
    last_used: float  # the time of the last frame that was aligned against it
    weight: float  # of all its samples
    twist: np.ndarray  # its camera's, per second
    corners: Corners | None = None  # once they have been needed

    def find_corners(self) -> Corners:
        if self.corners is not None:
            return self.corners
        assert self.snapshot
        return keyframe_corners(self.snapshot.grey, self.snapshot.camera, self.samples)

    @cached_property
    def landmarks(self) -> np.ndarray:
        return self.samples[np.arange(LANDMARKS) * (len(self.samples) - 1) // (LANDMARKS - 1), :3]


class Query(NamedTuple):
    """A frame that is to be aligned against keyframes."""

    frame: Frame
    weights: np.ndarray  # of its cells
    twist: np.ndarray  # its camera's, per second, which a rolling shutter turns into shear


@dataclass
class Match:
    """A frame aligned against some keyframes at once."""

    query: Query
    keyframes: list[Keyframe]
    T_world_camera: np.ndarray
    alignment: Alignment
    samples: np.ndarray  # of all those keyframes, in the camera that the alignment started from
    readout_jacobians: np.ndarray  # 3×N: how they move with the readout time

    @property
    def is_valid(self) -> bool:
        inliers = self.alignment.inliers
        return inliers.support >= max(MIN_SUPPORT, MIN_INLIER_RATIO * inliers.shown)

    @property
    def inlier_ratio(self) -> float:
        return self.alignment.inliers.support / max(self.alignment.inliers.shown, MIN_SUPPORT)

    @property
    def is_sure(self) -> bool:
        inliers = self.alignment.inliers
        return inliers.support >= max(MIN_SUPPORT, SURE_INLIER_RATIO * inliers.shown)

    def samples_in_sight(self) -> np.ndarray:
        """Less those behind a nearer surface, or in a depth sensor's hole: someone may be too near for it."""
        frame, found = self.query.frame, self.alignment
        shown = frame.noise.passive or frame.measured.take(found.cells)
        return self.samples.compress((found.errors[1] < OCCLUDED) & shown, 0)

    @property
    def correction(self) -> float:
        """Radians or scene depths from the pose that it started from."""
        return float((np.abs(to_vector(self.alignment.motion)) / twist_units(self.query.frame)).max())

    def confirms(self, tolerance: float) -> bool:
        return self.is_sure and self.correction < tolerance
