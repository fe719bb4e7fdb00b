"""Where the network starts in each frame."""

import numpy as np

from dynvo.direct.alignment import MEASURE_ONLY, align, pixel_prior
from dynvo.direct.frame import Frame
from dynvo.geometry.se3 import inverse, to_field
from dynvo.segmentation.flow import Flow
from dynvo.segmentation.prediction import Prediction

CARRIED = 0.9  # the share of the unexplained motion that a cell starts with
STRIDE, PASSES = 4, [(2, 1, 6), (1, 1, 3), *MEASURE_ONLY]  # of the samples that check a prediction
PREDICTION_WEIGHT = 0.01  # 1/pixels²
MIN_INLIER_RATIO = 0.3


class WarmStart:
    """A cell starts from the world's motion or a mover's, plus what the last frame left unexplained there.

    A new mover takes the network several iterations to find. This spreads them over frames.
    """

    def __init__(self) -> None:
        self.unexplained = np.zeros((1, 7), np.float32)  # a difference of poses, in metres
        self._samples: np.ndarray | None = None  # of the last frame's static cluster

    def checked(self, prediction: Prediction, frame: Frame) -> Prediction:
        """With the guess that aligns what stood still in the last frame with this one, if any does.

        A hand's motion is predicted to some pixels, and this finds it to a fraction of one. It costs far
        less than the iterations that it saves. An IMU needs no such help.
        """
        if self._samples is None or prediction.binding:
            return prediction
        start, prior = inverse(prediction.T_previous_camera), pixel_prior(frame, PREDICTION_WEIGHT)
        found = align(self._samples[::STRIDE], frame, start, prior=prior, passes=PASSES)
        if found.inliers.textured_ratio < MIN_INLIER_RATIO:
            return prediction
        return prediction._replace(guess=inverse(found.motion))

    def field(self, motions: np.ndarray, which: np.ndarray, scale: float) -> np.ndarray:
        """N×7, at the network's scale. Each cell has one of the 4×4 motions; the first is the world's."""
        field = to_field(motions, scale).take(which, 0)
        shares = np.array([scale] * 3 + [1] * 4, np.float32) * (np.arange(len(motions)) == 0)[:, None]
        field += self.unexplained * shares.take(which, 0)
        return field

    def remember(
        self,
        flow: Flow,
        T_previous_camera: np.ndarray | None,
        tracked: np.ndarray,
        samples: np.ndarray | None,
    ) -> None:
        """`tracked` marks the cells whose motion a track will predict. `samples` are the world's."""
        self._samples = samples
        if T_previous_camera is None:
            self.unexplained = np.zeros_like(flow.field)
        else:
            world = to_field(T_previous_camera)[None].repeat(len(tracked), 0)  # short rows broadcast slowly
            self.unexplained = CARRIED * (flow.field - world)
            self.unexplained[tracked] = 0
