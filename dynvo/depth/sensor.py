"""Depth that the caller gives. Its noise is learnt: it may be a Kinect's, a phone's or any stereo's."""

import cv2
import numpy as np

from dynvo.config import Config
from dynvo.direct.alignment import DEPTH_SHARE
from dynvo.direct.frame import Frame
from dynvo.direct.noise import Noise
from dynvo.errors import InputError
from dynvo.geometry.pinhole import project
from dynvo.imaging.filters import invert
from dynvo.imaging.lens import Lens
from dynvo.imaging.resampling import remap

FURTHEST_SCENE = 250  # metres: a median depth beyond this is in other units
STRIDE, LEAST_SAMPLES = 8, 30
SIGMAS_PER_MAD = 2  # 1.48 for a Gaussian, but the errors of depth have longer tails
MEMORY = 30  # frames over which the noise is averaged, in the logarithm
EVERY = 3  # after so many, one frame stands for this number


class DepthSensor:
    def __init__(self, lens: Lens, config: Config) -> None:
        self.lens, self.noise = lens, Noise(config.inverse_depth_sigma, config.flow_sigma_px, passive=False)
        self.in_metres = False  # once a frame has shown it
        self.frames = 1  # that the noise is learnt from; the setting counts as one
        self.waited = 0  # frames since the last of them
        self.least = config.inverse_depth_sigma / 2  # the pose is never exact, though the depth may be

    def measure(self, depth: np.ndarray) -> np.ndarray:
        """Inverse depth at the working size. Its sigma is the same for every pixel."""
        inverse_depth = invert(depth, self.lens.sources)
        if not self.in_metres and inverse_depth.any():
            if (median := 1 / np.median(inverse_depth[inverse_depth > 0])) > FURTHEST_SCENE:
                raise InputError(f"depth must be metres, but its median is {median:.0f}: check its scale")
            self.in_metres = True
        return inverse_depth

    def calibrate(self, samples: np.ndarray, previous: Frame, T_previous_camera: np.ndarray) -> None:
        """The noise is how far two frames disagree on a static point, by the median absolute deviation."""
        self.waited += 1
        if self.frames == MEMORY and self.waited < EVERY:
            return
        u, v, expected = project(previous.camera, T_previous_camera, samples[::STRIDE, :3])
        found = remap(previous.inverse_depth, np.dstack([u, v]), cv2.INTER_NEAREST)[0] if len(u) else u
        errors = (SIGMAS_PER_MAD * np.abs(found - expected) - DEPTH_SHARE * expected)[found > 0]
        if len(errors) < LEAST_SAMPLES:
            return
        self.frames = min(self.frames + 1, MEMORY)
        rate, self.waited = (EVERY if self.frames == MEMORY else 1) / self.frames, 0
        sigma, median = self.noise.inverse_depth, np.partition(errors, len(errors) // 2)[len(errors) // 2]
        # One frame whose depth is late or whose motion is wrong must not count for much.
        ratio = min(max(float(median) / sigma, 0.5), 2)
        self.noise = self.noise._replace(inverse_depth=max(sigma * ratio**rate, self.least))
