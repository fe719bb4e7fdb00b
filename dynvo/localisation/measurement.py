"""What the images say of the camera's pose in one frame, and how far to believe it."""

from typing import NamedTuple

import numpy as np

from dynvo.direct.alignment import COARSE_TO_FINE
from dynvo.direct.observability import partial_information
from dynvo.geometry.se3 import adjoint, inverse, to_vector
from dynvo.localisation.corners import frame_corners
from dynvo.localisation.keyframe import Keyframe, Match, Query
from dynvo.localisation.keyframes import NEARBY, Keyframes
from dynvo.localisation.pose_filter import PoseFilter
from dynvo.localisation.uncertainty import (
    WEAK_ABOVE,
    fit_covariance,
    jolt_covariance,
    motion_covariance,
    step_sigmas,
)
from dynvo.result import Status
from dynvo.segmentation.prediction import Prediction
from dynvo.segmentation.segmenter import Segmentation

CONVERGED, MOST_RESTARTS = 0.01, 3  # radians or scene depths by which a match may have moved the pose


class Fix(NamedTuple):
    T_world_camera: np.ndarray
    T_previous_camera: np.ndarray  # the camera's own motion, without any correction of its pose
    covariance: np.ndarray  # of this frame's own error, within its submap
    status: Status
    reason: str = ""
    measured: bool = True  # in every direction
    match: Match | None = None  # if it is measured against keyframes
    overlap: float = 0  # with the best of them

    def doubted(self, reason: str) -> "Fix":
        """Weak for this reason, if there is one."""
        return self._replace(status="weak", reason=reason) if reason else self


class Step(NamedTuple):
    """The camera's motion by the static cluster."""

    T_previous_camera: np.ndarray
    partial: np.ndarray | None  # its 6×6 information in the camera's frame, if some direction has none


def measure_step(segmentation: Segmentation, last: Fix) -> Step | None:
    static, previous = segmentation.static, segmentation.flow.previous
    # A sensor's depth alone can follow a blank world, but once lost, cannot tell it from a cover.
    if not static.is_valid and (last.status == "lost" or previous.noise.passive or not static.fits_depth):
        return None
    # A blind direction lasts and a poor fit does not, so the test is lenient after a measured frame.
    motion = static.alignment.motion
    information = partial_information(
        static.samples, previous, motion, None, last.measured or static.is_rough, static.is_valid
    )
    if information is not None:
        information = adjoint(motion).T @ information @ adjoint(motion)
    return Step(motion, information)


class Situation(NamedTuple):
    """What is known before the frame is matched."""

    query: Query
    last: Fix
    predicted: PoseFilter
    prediction: Prediction
    interval: float  # seconds
    units: np.ndarray  # `twist_units`
    recent: Keyframe | None  # if the camera was at it so lately that corners may stand in for the flow


def measure_pose(keyframes: Keyframes, now: Situation, step: Step | None) -> Fix | None:
    """The fix, if keyframes give the pose or the static cluster gives the step, in every direction."""
    last = now.last
    if step is None or step.partial is not None:
        # A blind direction that has lasted is not cured by keyframes.
        fix = _match(keyframes, now, None) if step is None or last.measured else None
        return fix or (_match_corners(keyframes, now) if step is None else None)
    if fix := _match(keyframes, now, step.T_previous_camera):
        return fix
    if fix := _match(keyframes, now, None):  # the cluster was a mover
        return fix.doubted("keyframes contradict the flow")
    pose, covariance = last.T_world_camera @ step.T_previous_camera, _chained(now, True)
    return Fix(pose, step.T_previous_camera, covariance, "weak", "no keyframe confirms it")


def _chained(now: Situation, measured: bool) -> np.ndarray:
    """The covariance of the last pose and a step."""
    return now.last.covariance + np.diag(step_sigmas(now.query.frame, now.units, now.interval, measured) ** 2)


def _match(keyframes: Keyframes, now: Situation, T_previous_camera: np.ndarray | None) -> Fix | None:
    """Against the keyframes where that step leads, or else where the camera should be."""
    frame, stepped = now.query.frame, T_previous_camera is not None
    guess = (
        now.predicted.T_world_camera
        if T_previous_camera is None
        else now.last.T_world_camera @ T_previous_camera
    )
    nearby, overlap = keyframes.overlapping(frame, guess, keyframes.local.numbers)
    prior = np.diag(step_sigmas(frame, now.units, now.interval, stepped) ** -2.0)
    if not nearby:
        return None
    passes = NEARBY if stepped and now.last.measured else COARSE_TO_FINE
    match = keyframes.match(nearby, now.query, guess, prior, passes)
    if not match.is_valid and passes is NEARBY:
        match = keyframes.match(nearby, now.query, guess, prior, passes := COARSE_TO_FINE)
    for _ in range(MOST_RESTARTS):  # after a long way, the solver has most likely run out of iterations
        if not match.is_valid or match.correction < CONVERGED:
            break
        match = keyframes.match(nearby, now.query, match.T_world_camera, prior, passes)
    if not match.is_valid:
        return None
    # Two frames that show the world in every direction vouch for the keyframes that they match.
    if not (stepped and now.last.measured):
        aligned = match.samples_in_sight(), frame, match.alignment.motion, now.query.weights
        if partial_information(*aligned, now.last.measured) is not None:
            return None
    return _judge(now, match, guess, T_previous_camera)._replace(overlap=overlap)


def _match_corners(keyframes: Keyframes, now: Situation) -> Fix | None:
    """Across a step too long for the flow, if the camera can have made it."""
    match = now.recent and keyframes.match_corners(now.recent, now.query, frame_corners(now.query.frame))
    if not match or not now.prediction.allows(inverse(now.last.T_world_camera) @ match.T_world_camera):
        return None
    return _judge(now, match, match.T_world_camera, None).doubted("found by corners alone")


def _judge(now: Situation, match: Match, guess: np.ndarray, step: np.ndarray | None) -> Fix:
    last, limit = now.last, WEAK_ABOVE * now.units
    covariance = fit_covariance(match, _chained(now, step is not None))
    if step is None:
        step = (
            inverse(last.T_world_camera) @ match.T_world_camera
            if last.measured
            else now.predicted.T_previous_camera
        )
    if last.measured and now.prediction.reliable and not now.prediction.binding:  # an IMU judges for itself
        predicted = last.T_world_camera @ now.prediction.T_previous_camera
        covariance += jolt_covariance(inverse(predicted) @ match.T_world_camera, now.interval)
    # A pose far from where the step led is a jump, however well it fits.
    correction, reason = np.abs(to_vector(inverse(guess) @ match.T_world_camera)) / 2, ""
    if (np.hypot(np.sqrt(covariance.diagonal()), correction) > limit).any():
        reason = "the pose jumped" if (correction > limit / 2).any() else "the fit is loose"
    elif not now.prediction.allows(step):
        reason = "an impossible change of velocity"
    covariance += motion_covariance(to_vector(step), now.units)
    return Fix(match.T_world_camera, step, covariance, "ok", match=match).doubted(reason)
