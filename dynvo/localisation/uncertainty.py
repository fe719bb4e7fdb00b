"""How well a measured pose is known. Covariances are 6×6, of a twist in the camera's frame."""

from math import exp, hypot

import numpy as np

from dynvo.direct.alignment import BRIGHTNESS_NOISE, CORRELATION_FACTOR, DEPTH_SHARE
from dynvo.direct.frame import Frame
from dynvo.direct.observability import GROUPS
from dynvo.geometry.matrices import EYE6, generalised_eigh, inverted
from dynvo.localisation.keyframe import Match
from dynvo.localisation.motion_model import PROCESS_NOISE
from dynvo.runtime.native import kernels

WEAK_ABOVE = 0.02  # radians, or that share of the scene's depth
STEP_PIXELS = 1  # the sigma of a measured step
UNMEASURED_SPEED = 0.5  # radians or scene depths a second: the sigma of a step that the flow did not give
# Blur, rolling shutters and errors of scale spoil all samples alike, by these shares of a step's angle
# and of its length.
ROTATION_ERROR, SCALE_ERROR = np.repeat([0.12, 0.25], 3), 0.015
# The keyframes in use have such errors too: these shares of the last second's angle and distance.
ROTATION_DRIFT, SCALE_DRIFT, DRIFT_TIME = 0.01, 0.009, 1.0
CURVATURE_SAMPLES = 1000  # at least, if there are so many
CHANCE_FIT, GOOD_FIT = 0.2, 0.7  # inlier ratios. Between them, that share of the curvature is real
LEAST_SHARE = 0.1  # of the solver's curvature that counts as real: the estimate is no finer
JOLT_SIGMAS = 3  # of the process noise: up to that, a change of velocity is taken as real
TRANSLATION = np.repeat([1, 0], 3)


def step_sigmas(frame: Frame, units: np.ndarray, interval: float, measured: bool) -> np.ndarray:
    return units * (STEP_PIXELS / frame.camera.fx if measured else UNMEASURED_SPEED * interval)


def fit_covariance(match: Match, chained: np.ndarray) -> np.ndarray:
    """From the images' noise. `chained` is that of the last pose and the step, which also bound the error."""
    real = min((match.inlier_ratio - CHANCE_FIT) / (GOOD_FIT - CHANCE_FIT), 1) ** 2
    return inverted(real / CORRELATION_FACTOR * match.alignment.information + inverted(chained) / 4)


def sandwich_covariance(match: Match) -> np.ndarray:
    """Huber's A⁻¹ H A⁻¹, of the cost's true curvature A and the solver's information H.

    H alone takes the noise and the shading of a blank wall for texture, and is then far too sure.
    """
    frame, found, samples = match.query.frame, match.alignment, match.samples_in_sight()
    noise = BRIGHTNESS_NOISE, DEPTH_SHARE, frame.noise.depth_weight
    given = (
        samples,
        max(len(samples) // CURVATURE_SAMPLES, 1),
        frame.view,
        found.motion,
        match.query.weights,
        noise,
    )
    hessians = np.empty((2, 2, GROUPS, 6, 6))
    kernels.brightness_curvature(*given, hessians[0])
    kernels.depth_curvature(*given, hessians[1])
    curvature, gauss_newton = hessians.sum((0, 2))
    shares, directions = generalised_eigh(curvature, damped := _damped(gauss_newton))
    real = (directions * np.minimum(np.maximum(shares, LEAST_SHARE), 1)) @ (damped @ directions).T  # H⁻¹ A
    information = real.T @ _damped(found.information) @ real
    return inverted(information / CORRELATION_FACTOR + EYE6)


def _damped(information: np.ndarray) -> np.ndarray:
    """Positive definite, whatever the rounding of the kernels' float32 sums."""
    return information + np.diag(1e-5 * information.diagonal() + 1)


def motion_covariance(step: np.ndarray, units: np.ndarray) -> np.ndarray:
    """What the motion adds to a frame's error. `step` is a 6-vector, and `units` are `twist_units`."""
    distance, angle = (hypot(*part) for part in step.reshape(2, 3).tolist())
    return np.diag((ROTATION_ERROR * angle * units) ** 2 + (SCALE_ERROR * distance * TRANSLATION) ** 2)


def jolt_covariance(T_predicted_camera: np.ndarray, interval: float) -> np.ndarray:
    """A camera has inertia. What it moves beyond that is an error, and half of it is laid to this pose."""
    jolt, covariance = T_predicted_camera[:3, 3], np.zeros((6, 6))
    if (square := jolt @ jolt) > (usual := JOLT_SIGMAS**2 * PROCESS_NOISE[0] * interval**3):
        covariance[:3, :3] = np.outer(jolt, jolt) * (1 - usual / square) / 4
    return covariance


class RecentDrift:
    """The error that a frame shares with its keyframes, beside a frame of a second ago."""

    def __init__(self) -> None:
        self._distance = self._angle = 0.0
        self._links = np.zeros(6)  # variances

    def add(self, step: np.ndarray, interval: float) -> None:
        distance, angle = (hypot(*part) for part in step.reshape(2, 3).tolist())
        kept = exp(-interval / DRIFT_TIME)
        self._distance, self._angle = kept * self._distance + distance, kept * self._angle + angle
        self._links *= kept

    def add_keyframe(self, information: np.ndarray) -> None:
        """Of its links together, for a twist in its camera. Frames that are tracked against it share that."""
        self._links += inverted(information).diagonal()

    def covariance(self, depth: float) -> np.ndarray:
        rotation = (ROTATION_DRIFT * self._angle) ** 2
        translation = rotation * depth**2 + (SCALE_DRIFT * self._distance) ** 2
        return np.diag(self._links + ([translation] * 3 + [rotation] * 3))
