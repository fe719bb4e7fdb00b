"""The cells and pixels that each track covers in one frame."""

import numpy as np

from dynvo.direct.samples import SAMPLE
from dynvo.imaging.lens import Lens
from dynvo.objects.tracks import NONE, Moment
from dynvo.runtime.native import kernels, threads

MOST_SAMPLES = 400  # of one body
OUTLINE = 64  # points that stand for a body's shape


class Bodies:
    """The K tracks in view. Body k has the samples from bounds[k] up to bounds[k + 1]."""

    def __init__(self, now: Moment, pixels: np.ndarray, lens: Lens) -> None:
        """`pixels` has each working pixel's track."""
        frame, rows, counts = now.frame, now.rows, np.bincount(now.rows - NONE)[1:]
        self.rows = counts.nonzero()[0]
        count, numbers = len(self.rows), np.full(len(counts) + 1, NONE, np.int32)
        numbers[self.rows] = np.arange(count)
        self.of_cell, self.cells = numbers[rows], counts[self.rows]

        samples, self.bounds = np.empty((count * MOST_SAMPLES, SAMPLE), np.float32), np.empty(count + 1, int)
        self.outline, self.middle = np.empty((count, OUTLINE, 3)), np.empty((count, 3))  # in the camera
        boxes = np.empty((count, 4))
        outputs = samples, self.bounds, self.outline, self.middle, boxes
        kernels.gather_bodies(
            frame.view, self.of_cell, pixels, numbers, lens.places, MOST_SAMPLES, *outputs, threads()
        )
        self._middle = np.ones((count, 4, 1))
        self._middle[:, :3, 0] = self.middle
        self._shares = (self.of_cell == np.arange(count, dtype=np.int32)[:, None]) / self.cells[
            :, None
        ].astype(np.float32)
        self.samples, self.boxes = samples[: self.bounds[-1]], lens.widened(boxes)
        self.pixel = self.middle[:, 2] / frame.camera.fx  # metres across one there
        self.is_cut = lens.at_border(boxes).any(1)  # whether it reaches the view's edge

    def middle_in(self, T_other_camera: np.ndarray) -> np.ndarray:
        """K×3, from one transform or one for each."""
        return (T_other_camera @ self._middle)[:, :3, 0]

    def mean(self, values: np.ndarray) -> np.ndarray:
        """K×C: over each body's cells, of N×C values."""
        return self._shares @ values
