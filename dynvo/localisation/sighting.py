"""What the images say of the camera's pose in one frame, before the localiser acts on it."""

from typing import NamedTuple

import numpy as np

from dynvo.direct.observability import partial_information
from dynvo.geometry.se3 import adjoint
from dynvo.localisation.keyframes import Match
from dynvo.segmentation.segmenter import Segmentation


class Observed(NamedTuple):
    T: np.ndarray  # a step or a pose
    partial: np.ndarray | None = None  # its 6×6 information in the camera's frame, if some direction has none


class Sighting(NamedTuple):
    step: Observed | None = None  # T_previous_camera, by the static cluster
    pose: Observed | None = None  # T_world_camera, by the keyframes
    match: Match | None = None  # that gave the pose
    overlap: float = 0  # with the best keyframe
    doubt: str = ""  # why the pose cannot be "ok", however well it fits


def complete(observed: Observed | None) -> np.ndarray | None:
    """The step or pose, if it was observed in every direction."""
    return observed.T if observed and observed.partial is None else None


def observed_step(segmentation: Segmentation, lenient: bool, lost: bool) -> Observed | None:
    """`lenient` suits a frame after a measured one: a blind direction lasts, and a poor fit does not.

    Depth alone can follow a blank world, but cannot tell it from a cover once the camera is `lost`.
    """
    static = segmentation.static
    previous, T_previous_camera = segmentation.flow.previous, static.alignment.motion
    if not static.is_valid and (lost or previous.noise.passive or not static.fits_depth):
        return None
    information = partial_information(
        static.samples, previous, T_previous_camera, None, lenient, static.is_valid
    )
    if information is not None:
        to_previous = adjoint(T_previous_camera)
        information = to_previous.T @ information @ to_previous
    return Observed(T_previous_camera, information)


def observed_pose(match: Match, lenient: bool) -> Observed:
    frame, weights, _ = match.query
    information = partial_information(match.samples, frame, match.alignment.motion, weights, lenient)
    return Observed(match.T_world_camera, information)
