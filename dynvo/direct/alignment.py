"""Direct alignment on brightness and inverse depth, by IRLS: the one solver for camera and objects."""

from typing import Any, NamedTuple

import numpy as np

from dynvo.direct.frame import Frame
from dynvo.geometry.matrices import EYE6
from dynvo.runtime.native import kernels, threads

BRIGHTNESS_NOISE = 0.2  # of local contrast
DEPTH_SHARE = 0.004  # a sensor's error in scale, on top of its noise
CORRELATION_FACTOR = 100  # samples share their errors: their information counts this many times too much
NO_PRIOR = np.zeros((6, 6))

# Passes of (level, stride over the samples, most iterations). The last takes all, at level 0.
COARSE_TO_FINE = [(2, 6, 8), (1, 4, 6), (0, 1, 6)]
FINE = [(0, 1, 5)]
MEASURE_ONLY = [(0, 1, 0)]


class Steps(NamedTuple):
    most_gain: float  # times Gauss-Newton's step, which noisy slopes and robust weights make too short
    converged: float  # a step with a smaller squared Mahalanobis length ends a pass


PLAIN, ACCELERATED = Steps(1, 1), Steps(3, 2)  # the second comes as near to the minimum, and sooner


class InlierStatistics(NamedTuple):
    """Of a body's samples, where they end up."""

    in_view: Any
    agreeing: Any  # the inliers: not occluded, and of similar brightness
    textured_in_sight: Any
    textured_agreeing: Any
    support: Any  # the weight of those that agree, by their texture and the trust where they land
    shown: Any  # the same, of all that the frame could have shown

    @property
    def textured_ratio(self) -> float:
        return self.textured_agreeing / (self.textured_in_sight + 5)


class Alignment(NamedTuple):
    motion: np.ndarray  # 4×4: takes the samples into the frame's camera
    information: np.ndarray  # 6×6, of a twist in that camera, were the samples' errors independent
    inliers: InlierStatistics
    # 3×N, in sigmas: the brightness residual; how much nearer the frame's surface is, infinite out of view;
    # and the brightness's derivative by the sample's own inverse depth.
    errors: np.ndarray
    cells: np.ndarray  # where each sample lands


def pixel_prior(frame: Frame, weight: float) -> np.ndarray:
    """The information of a motion that is known to `weight`, in 1/pixels², at the scene's depth."""
    prior = weight * frame.camera.fx**2 * EYE6
    prior[:3] *= frame.mean_inverse_depth**2
    return prior


def align(
    samples: np.ndarray,
    frame: Frame,
    start: np.ndarray,
    trust: np.ndarray | None = None,
    prior: np.ndarray = NO_PRIOR,
    passes: list[tuple[int, int, int]] = COARSE_TO_FINE,
    brightness_noise: float = BRIGHTNESS_NOISE,
    bounds: np.ndarray | None = None,
    depth_jacobians: np.ndarray | None = None,
    steps: Steps = ACCELERATED,
) -> Alignment:
    """Takes `select_samples`. `trust` weighs the frame's cells; `prior` is the information of `start`.

    With K starts, body k has the samples from bounds[k] up to bounds[k + 1].
    A keyframe's samples come with their `depth_jacobians`: see csrc/tracking/samples.h.
    """
    motions = start.reshape(-1, 4, 4).copy()
    count = len(motions)
    information, inliers = np.empty((count, 6, 6)), np.empty((count, 6))
    errors, cells = np.empty((3, len(samples)), np.float32), np.empty(len(samples), np.int32)
    noise = (
        brightness_noise,
        DEPTH_SHARE,
        frame.noise.depth_weight,
        frame.noise.sample_sigmas,
    )
    given = (
        samples,
        depth_jacobians,
        np.array([0, len(samples)]) if bounds is None else bounds,
        frame.view,
        trust,
        noise,
    )
    results = motions, information, inliers
    kernels.align(*given, passes, *steps, prior.reshape(-1, 6, 6), *results, errors, cells, threads())
    if start.ndim == 2:
        return Alignment(motions[0], information[0], InlierStatistics(*inliers[0].tolist()), errors, cells)
    return Alignment(motions, information, InlierStatistics(*inliers.T), errors, cells)
