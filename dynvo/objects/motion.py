"""Each mover's motion, refined on its own pixels and smoothed over its track."""

import numpy as np

from dynvo.direct.alignment import PLAIN, Alignment, align
from dynvo.direct.frame import Frame
from dynvo.geometry.se3 import inverse, skew, to_vector, transform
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


def about(points: np.ndarray) -> np.ndarray:
    """K×6×6: from a twist to these points' translation and the rotation."""
    matrices = np.tile(np.eye(6), (len(points), 1, 1))
    matrices[:, :3, 3:] = -skew(points)
    return matrices


def prior_about(points: np.ndarray, metres: np.ndarray, radians: float) -> np.ndarray:
    """K×6×6 information of twists that move these points and rotate about them with these sigmas."""
    prior_sigma, jacobian = np.full((len(points), 6, 1), radians), about(points)
    prior_sigma[:, :3, 0] = metres[:, None]
    return jacobian.mT @ (jacobian / prior_sigma**2)


def measure(
    tracks: np.ndarray, bodies: Bodies, flow: Flow, T_odom_previous: np.ndarray, now: Moment
) -> Alignment:
    """Aligns each body against the previous frame, and updates its Kalman filter of velocity in place."""
    frame, previous, interval = flow.frame, flow.previous, now.interval
    T_odom_camera = now.T_odom_camera
    gone = np.minimum(frame.time - tracks["time"], 1)
    middle = transform(T_odom_camera, bodies.middle)
    start = inverse(steps(tracks, middle, interval) @ T_odom_previous) @ T_odom_camera
    there = transform(start, bodies.middle[:, None])[:, 0]
    covariance = tracks["covariance"] + (ACCELERATION_SIGMA**2 * interval * gone)[:, None, None] * np.eye(3)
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
    jacobian = about(there)[:, :3]
    noise = jacobian @ np.linalg.solve(
        found.information / CORRELATION_FACTOR + prior / 100 + np.eye(6), jacobian.mT
    )
    noise = T_odom_previous[:3, :3] @ (noise + _resolution(frame, there)) @ T_odom_previous[:3, :3].T

    # A fit that few pixels bear out may have caught the wrong likeness, and must not settle the velocity.
    inlier_ratio = (found.inliers.agreeing + 1) / (found.inliers.in_view + 2)
    noise *= np.maximum(GOOD_FIT / inlier_ratio, 1)[:, None, None] ** 4

    # The little that shows of a hidden body may be a limb, which has a speed of its own.
    area = bodies.cells * (CELL * bodies.pixel) ** 2
    tracks["area"] = np.maximum(area, tracks["area"] * np.exp(-interval / AREA_TIME))
    limb_sigma = LIMB_SPEED * (1 - area / tracks["area"]) ** 2 * interval
    noise += limb_sigma[:, None, None] ** 2 * np.eye(3)

    T_odom_then = T_odom_previous @ found.motion
    translation = middle - transform(T_odom_then, bodies.middle[:, None])[:, 0]
    gain = covariance @ np.linalg.inv(covariance + noise / interval**2)
    tracks["velocity"] += (gain @ (translation / interval - tracks["velocity"])[..., None])[..., 0]
    tracks["covariance"] = covariance - gain @ covariance
    _follow_middle(tracks, middle, frame.noise.inverse_depth * bodies.middle[:, 2] ** 2, gone.clip(1e-3))
    tracks["travel"] += translation
    # Rotations fade, since a body seen from one side only seems to make most of them.
    rotation = to_vector(T_odom_camera @ inverse(T_odom_then))[:, 3:] / interval
    tracks["measured"], tracks["variance"] = (
        np.hstack([translation / interval, rotation]),
        noise.trace(0, 1, 2) / interval**2,
    )
    tracks["angular_velocity"] += (1 - np.exp(-interval / ROTATION_TIME)) * (
        rotation - 1.3 * tracks["angular_velocity"]
    )
    return found


def _follow_middle(tracks: np.ndarray, middle: np.ndarray, depth_sigma: np.ndarray, gone: np.ndarray) -> None:
    """In place. A blank body's pixels say so little that even the shift of its middle corrects its velocity.

    Those shifts share their errors, so the covariance stays as it is.
    """
    surprise = (middle - tracks["middle"]) / gone[:, None] - tracks["velocity"]
    sigma = (WANDER * tracks["size"].max(1) + depth_sigma) / gone
    variance = np.where(tracks["frames"] > 1, sigma**2 + np.vecdot(surprise, surprise) / 4, 1e12)  # Cauchy
    gain = tracks["covariance"] @ np.linalg.inv(tracks["covariance"] + variance[:, None, None] * np.eye(3))
    tracks["velocity"] += (gain @ surprise[..., None])[..., 0]
    tracks["middle"] = middle


def _resolution(frame: Frame, points: np.ndarray) -> np.ndarray:
    """K×3×3 covariances: what the sensor cannot resolve there, however many pixels there are."""
    z = np.maximum(points[:, 2], 0.1)[:, None, None]
    along_ray = (0.3 * frame.noise.inverse_depth * z) ** 2 * points[:, :, None] * points[:, None]
    return (0.5 * frame.noise.flow * z / frame.camera.fx) ** 2 * np.eye(3) + along_ray
