"""The one solver that refines the camera's and the objects' motions, on brightness and inverse depth."""

from typing import Any, NamedTuple

import numpy as np

from dynvo.frame import Frame
from dynvo.native import kernels, threads

BRIGHTNESS_NOISE = 0.2  # of local contrast
DEPTH_SHARE = 0.004  # a sensor's error in scale, on top of its noise
SENSOR_DEPTH_WEIGHT = 0.3  # depth is seldom taken at the very moment of the image
STEREO_DEPTH_WEIGHT = 0.05  # neighbouring disparities share their errors
CORRELATED = 100  # samples share their errors: their information counts this many times too much
NO_PRIOR = np.zeros((6, 6))
# A stereo keyframe's depths err together, which this many times their deviation allows for. The turn is then
# found from the directions that its samples move in, and only the scale from how far.
DEPTH_DOUBT = 2
SETTLED = 1  # squared deviations: a shorter step ends a pass

# Passes of (level, stride over the samples, most iterations). The last takes all, at level 0.
COARSE_TO_FINE = [(2, 4, 4), (1, 2, 4), (0, 1, 6)]
FINE = [(0, 1, 5)]
MEASURE_ONLY = [(0, 1, 0)]


class Tally(NamedTuple):
    """Of a body's samples, where they end up."""

    in_view: Any
    agreeing: Any  # in sight, and of like brightness
    textured_in_sight: Any
    textured_agreeing: Any
    support: Any  # the weight of those that agree, by their texture and the trust where they land
    shown: Any  # the same, of all that the frame could have shown


class Alignment(NamedTuple):
    motion: np.ndarray  # 4×4: takes the samples into the frame's camera
    information: np.ndarray  # 6×6, of a twist in that camera, were the samples' errors independent
    tally: Tally
    # 3×N deviations: of brightness; by which the frame is nearer there, which is infinite out of view;
    # and of brightness for each 1/metre of the sample's own inverse depth.
    errors: np.ndarray
    cells: np.ndarray  # where each sample lands


def align(
    samples: np.ndarray,
    frame: Frame,
    start: np.ndarray,
    trust: np.ndarray | None = None,
    prior: np.ndarray = NO_PRIOR,
    passes: list[tuple[int, int, int]] = COARSE_TO_FINE,
    brightness_noise: float = BRIGHTNESS_NOISE,
    bounds: np.ndarray | None = None,
    levers: np.ndarray | None = None,
) -> Alignment:
    """Takes `select_samples`. `trust` weighs the frame's cells; `prior` is the information of `start`.

    With K starts, body k has the samples from bounds[k] up to bounds[k + 1].
    A keyframe's samples come with their `levers`: see csrc/samples.h.
    """
    motions = start.reshape(-1, 4, 4).copy()
    count = len(motions)
    information, tally = np.empty((count, 6, 6)), np.empty((count, 6))
    errors, cells = np.empty((3, len(samples)), np.float32), np.empty(len(samples), np.int32)
    noise = (
        brightness_noise,
        DEPTH_SHARE,
        STEREO_DEPTH_WEIGHT if frame.stereo else SENSOR_DEPTH_WEIGHT,
        DEPTH_DOUBT * frame.stereo,
    )
    given = (
        samples,
        levers,
        np.array([0, len(samples)]) if bounds is None else bounds,
        frame.view,
        trust,
        noise,
    )
    results = motions, information, tally, errors, cells
    kernels.align(*given, passes, SETTLED, prior.reshape(-1, 6, 6), *results, threads())
    if start.ndim == 2:
        return Alignment(motions[0], information[0], Tally(*tally[0].tolist()), errors, cells)
    return Alignment(motions, information, Tally(*tally.T), errors, cells)
