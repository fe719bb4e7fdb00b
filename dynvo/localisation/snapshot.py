"""A frame in a tenth of its memory."""

import cv2
import numpy as np

from dynvo.direct.frame import Frame
from dynvo.imaging.filters import fill_holes, local_contrast
from dynvo.runtime.native import kernels, threads


class Snapshot:
    """It keeps depth at half the size, which is all that an alignment reads."""

    def __init__(self, frame: Frame, weights: np.ndarray) -> None:
        self.camera, self.noise, self.time = frame.camera, frame.noise, frame.time
        self.grey, self.weights = cv2.convertScaleAbs(frame.grey, alpha=255), weights.copy()
        half = np.empty(np.floor_divide(self.grey.shape, 2), np.float32)
        kernels.halve(frame.inverse_depth, True, half, threads())
        self.inverse_depth = half.astype(np.float16)

    def frame(self) -> Frame:
        grey = self.grey / np.float32(255)
        inverse_depth = fill_holes(self.inverse_depth.astype(np.float32).repeat(2, 0).repeat(2, 1))
        return Frame(grey, inverse_depth, local_contrast(grey), self.camera, self.noise, self.time)
