"""Each mover's motion, refined on its own pixels and smoothed over its track."""

import numpy as np

from dynvo.direct.alignment import Alignment, align
from dynvo.direct.frame import Frame
from dynvo.geometry.se3 import inverse, skew, to_vector, transform
from dynvo.objects.bodies import Bodies
from dynvo.objects.tracks import steps
from dynvo.segmentation.flow import Flow

ACCELERATION = 6.0  # m/s²: how briskly movers change their velocity
TURN_RATE = 0.15  # rad/s: turns faster than this need the pixels to insist
TURN_TIME = 0.3  # seconds over which turns are averaged
CORRELATION_FACTOR = (
    10  # a mover's samples share their errors: their information counts this many times too much
)
GOOD_FIT = 0.6
PASSES = [(1, 1, 3), (0, 1, 4)]


def about(points: np.ndarray) -> np.ndarray:
    """K×6×6: from a twist to these points' shift and the turn."""
    matrices = np.tile(np.eye(6), (len(points), 1, 1))
    matrices[:, :3, 3:] = -skew(points)
    return matrices


def prior_about(points: np.ndarray, metres: np.ndarray, radians: float) -> np.ndarray:
    """K×6×6 information of twists that shift these points and turn about them by so much."""
    prior_sigma, jacobian = np.full((len(points), 6, 1), radians), about(points)
    prior_sigma[:, :3, 0] = metres[:, None]
    return jacobian.mT @ (jacobian / prior_sigma**2)


def measure(
    tracks: np.ndarray, bodies: Bodies, flow: Flow, previous: Frame, before: np.ndarray, pose: np.ndarray
) -> Alignment:
    """Updates the tracks in place. `before` and `pose` are the two frames' cameras."""
    frame, interval = flow.frame, flow.frame.time - previous.time
    middle = transform(pose, bodies.middle)
    start = inverse(steps(tracks, middle, interval) @ before) @ pose
    there = transform(start, bodies.middle[:, None])[:, 0]
    covariance = tracks["covariance"] + (ACCELERATION * interval) ** 2 * np.eye(3)
    prior = prior_about(there, np.sqrt(covariance.trace(0, 1, 2)) * interval, TURN_RATE * interval)

    # The network's matches place it; its own pixels then refine that.
    start = flow.fit_groups(start, bodies.of_cell, prior)
    found = align(
        bodies.samples, previous, start, prior=CORRELATION_FACTOR * prior, passes=PASSES, bounds=bodies.bounds
    )
    jacobian = about(there)[:, :3]
    noise = jacobian @ np.linalg.solve(
        found.information / CORRELATION_FACTOR + prior / 100 + np.eye(6), jacobian.mT
    )
    noise = before[:3, :3] @ (noise + _resolution(frame, there)) @ before[:3, :3].T

    # A fit that few pixels bear out may have caught the wrong likeness, and must not settle the velocity.
    inlier_ratio = (found.inliers.agreeing + 1) / (found.inliers.in_view + 2)
    noise *= np.maximum(GOOD_FIT / inlier_ratio, 1)[:, None, None] ** 4

    back = before @ found.motion
    shift = middle - transform(back, bodies.middle[:, None])[:, 0]
    gain = covariance @ np.linalg.inv(covariance + noise / interval**2)
    tracks["velocity"] += (gain @ (shift / interval - tracks["velocity"])[..., None])[..., 0]
    tracks["covariance"] = covariance - gain @ covariance
    tracks["travel"] += shift
    # Turns fade, since a body seen from one side only seems to make most of them.
    turn = to_vector(pose @ inverse(back))[:, 3:] / interval
    tracks["spin"] += (1 - np.exp(-interval / TURN_TIME)) * (turn - 1.3 * tracks["spin"])
    return found


def _resolution(frame: Frame, points: np.ndarray) -> np.ndarray:
    """K×3×3 covariances: what the sensor cannot resolve there, however many pixels there are."""
    z = np.maximum(points[:, 2], 0.1)[:, None, None]
    along_ray = (0.3 * frame.noise.inverse_depth * z) ** 2 * points[:, :, None] * points[:, None]
    return (0.5 * frame.noise.flow * z / frame.camera.fx) ** 2 * np.eye(3) + along_ray
