"""Depth from a stereo rig over a run: its search range follows the scene, and its errors are learnt."""

from collections.abc import Callable

import numpy as np

from dynvo.config import Config
from dynvo.depth.matches import require_matching_rows
from dynvo.depth.rig_errors import DisparityOffsets, RowAlignment
from dynvo.depth.stereo import distinct_share, in_stereo_order, match, per_pixel, search_range
from dynvo.direct.frame import Frame
from dynvo.direct.noise import Noise
from dynvo.imaging.lens import Lens

FIRST_LOOKS = 3  # at the first pair, while its rows are being aligned
PLAINLY_A_PAIR = 0.4  # of distinct matches. Rows that are two pixels apart give half of it at most
STEP = 2  # between matched pixels. Their windows are seven pixels wide, so those between would add little


class StereoRig:
    def __init__(self, lens: Lens, config: Config) -> None:
        self.pixel, shape = per_pixel(lens.camera), lens.size[::-1]
        self.noise = Noise(config.disparity_sigma_px * self.pixel, config.flow_sigma_px, passive=True)
        self.rows, self.offsets = RowAlignment(shape), DisparityOffsets(lens.camera, shape)
        self.in_order = False  # once a pair has shown it
        self.looks = FIRST_LOOKS

    def measure(
        self, left: np.ndarray, right: np.ndarray, meanwhile: Callable[[], None]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Inverse depth and its sigma, from grey images at the working size."""
        if self.looks == FIRST_LOOKS:  # a pair that plainly matches is spared the slower checks
            self.in_order = distinct_share(left, right, least=1) > PLAINLY_A_PAIR
            if not self.in_order:
                require_matching_rows(left, right)
        self.in_order = self.in_order or in_stereo_order(left, right)
        self.rows.rest -= 1
        correction, reach = self.offsets.correction(), search_range(left, right)
        for _ in range(self.looks):
            aligned = self.rows.align(right)
            disparity, sigma = match(
                left, aligned, reach, True, correction, self.noise.inverse_depth, meanwhile, STEP
            )
            if self.rows.rest <= 0:
                self.rows.learn(left, aligned, correction.undone(disparity))
        self.looks = 1
        disparity *= self.pixel
        return disparity, sigma

    def calibrate(self, samples: np.ndarray, previous: Frame, T_previous_camera: np.ndarray) -> None:
        self.offsets.learn(samples, previous, T_previous_camera, self.pixel)
