"""Each mover's motion, refined on its own pixels and smoothed over its track."""

from math import exp

import numpy as np

from dynvo.direct.alignment import PLAIN, Alignment, align
from dynvo.direct.frame import Frame
from dynvo.geometry.matrices import EYE3, EYE6, inverted
from dynvo.geometry.se3 import inverse, skew, to_vector
from dynvo.imaging.grid import CELL
from dynvo.objects.bodies import Bodies
from dynvo.objects.tracks import WANDER, Moment, steps
from dynvo.segmentation.flow import Flow

ACCELERATION_SIGMA = 6.0  # m/s²: how briskly movers change their velocity
ROTATION_SIGMA = 0.15  # rad/s: rotations faster than this need the pixels to insist
ROTATION_TIME = 0.3  # seconds over which rotations are averaged
CORRELATION_FACTOR = 10  # samples share their errors: their information counts this many times too much
GOOD_FIT = 0.6  # an inlier ratio
LIMB_SPEED = 2.0  # m/s against its body
AREA_TIME = 1.5  # seconds for which a body's area is remembered
PASSES = [(1, 1, 3), (0, 1, 4)]
ROTATIONS = np.diag([0.0, 0, 0, 1, 1, 1])
LEVERS = np.pad(-skew(EYE3), ((0, 0), (0, 0), (3, 0))).reshape(3, 18)  # for a point on each axis


def _jacobians(points: np.ndarray) -> np.ndarray:
    """K×3×6: from a twist to these points' translation."""
    return (points @ LEVERS).reshape(-1, 3, 6) + EYE6[:3]


def prior_about(points: np.ndarray, metres: np.ndarray, radians: float) -> np.ndarray:
    """K×6×6 information of twists that move these points and rotate about them with these sigmas."""
    jacobian = _jacobians(points) / metres[:, None, None]
    return jacobian.mT @ jacobian + ROTATIONS / radians**2


def measure(
    tracks: np.ndarray, bodies: Bodies, flow: Flow, T_odom_previous: np.ndarray, now: Moment
) -> Alignment:
    """Aligns each body against the previous frame, and updates its Kalman filter of velocity in place."""
    frame, previous, interval = flow.frame, flow.previous, now.interval
    T_odom_camera = now.T_odom_camera
    gone = np.minimum(frame.time - tracks["time"], 1)
    middle = bodies.middle_in(T_odom_camera)
    start = inverse(steps(tracks, middle, interval) @ T_odom_previous) @ T_odom_camera
    there = bodies.middle_in(start)
    covariance = tracks["covariance"] + (ACCELERATION_SIGMA**2 * interval * gone)[:, None, None] * EYE3
    prior = prior_about(there, np.sqrt(covariance.trace(0, 1, 2)) * interval, ROTATION_SIGMA * interval)

    # The network's matches place it; its own pixels then refine that.
    start = flow.fit_groups(start, bodies.of_cell, prior)
    found = align(
        bodies.samples,
        previous,
        start,
        prior=CORRELATION_FACTOR * prior,
        passes=PASSES,
        bounds=bodies.bounds,
        steps=PLAIN,
    )
    jacobian = _jacobians(there)
    noise = jacobian @ inverted(found.information / CORRELATION_FACTOR + prior / 100 + EYE6) @ jacobian.mT
    noise = T_odom_previous[:3, :3] @ (noise + _resolution(frame, there)) @ T_odom_previous[:3, :3].T

    # A fit that few pixels bear out may have caught the wrong likeness, and must not settle the velocity.
    inlier_ratio = (found.inliers.agreeing + 1) / (found.inliers.in_view + 2)
    noise *= np.maximum(GOOD_FIT / inlier_ratio, 1)[:, None, None] ** 4

    # The little that shows of a hidden body may be a limb, which has a speed of its own.
    area = bodies.cells * (CELL * bodies.pixel) ** 2
    tracks["area"] = np.maximum(area, tracks["area"] * exp(-interval / AREA_TIME))
    limb_sigma = LIMB_SPEED * (1 - area / tracks["area"]) ** 2 * interval
    noise += limb_sigma[:, None, None] ** 2 * EYE3

    T_odom_then = T_odom_previous @ found.motion
    translation = middle - bodies.middle_in(T_odom_then)
    measured, noise = translation / interval, noise / interval**2
    gain = covariance @ inverted(covariance + noise)
    velocity, angular_velocity = tracks["velocity"], tracks["angular_velocity"]
    velocity += np.matvec(gain, measured - velocity)
    tracks["covariance"] = covariance = covariance - gain @ covariance
    _follow_middle(
        tracks, middle, frame.noise.inverse_depth * bodies.middle[:, 2] ** 2, np.maximum(gone, 1e-3)
    )
    tracks["speed_in_sigmas"] = np.sqrt(np.vecdot(velocity, np.matvec(inverted(covariance), velocity)))
    tracks["travel"] += translation
    # Rotations fade, since a body seen from one side only seems to make most of them.
    rotation = to_vector(T_odom_camera @ inverse(T_odom_then))[:, 3:] / interval
    tracks["measured"], tracks["variance"] = np.concatenate([measured, rotation], 1), noise.trace(0, 1, 2)
    angular_velocity += (1 - exp(-interval / ROTATION_TIME)) * (rotation - 1.3 * angular_velocity)
    return found


def _follow_middle(tracks: np.ndarray, middle: np.ndarray, depth_sigma: np.ndarray, gone: np.ndarray) -> None:
    """In place. A blank body's pixels say so little that even the shift of its middle corrects its velocity.

    Those shifts share their errors, so the covariance stays as it is.
    """
    surprise = (middle - tracks["middle"]) / gone[:, None] - tracks["velocity"]
    sigma = (WANDER * tracks["size"].max(1) + depth_sigma) / gone
    variance = np.where(tracks["frames"] > 1, sigma**2 + np.vecdot(surprise, surprise) / 4, 1e12)  # Cauchy
    gain = tracks["covariance"] @ inverted(tracks["covariance"] + variance[:, None, None] * EYE3)
    tracks["velocity"] += np.matvec(gain, surprise)
    tracks["middle"] = middle


def _resolution(frame: Frame, points: np.ndarray) -> np.ndarray:
    """K×3×3 covariances: what the sensor cannot resolve there, however many pixels there are."""
    z = np.maximum(points[:, 2], 0.1)[:, None, None]
    along_ray = (0.3 * frame.noise.inverse_depth * z) ** 2 * points[:, :, None] * points[:, None]
    return (0.5 * frame.noise.flow * z / frame.camera.fx) ** 2 * EYE3 + along_ray
