"""The cells and pixels that each track covers in one frame."""

import numpy as np

from dynvo.direct.frame import Frame
from dynvo.direct.samples import SAMPLE
from dynvo.imaging.lens import Lens
from dynvo.objects.tracks import NONE
from dynvo.runtime.native import kernels, threads

MOST_SAMPLES = 400  # of one body
OUTLINE = 64  # points that stand for a body's shape


class Bodies:
    """The K tracks in view. Body k has the samples from bounds[k] up to bounds[k + 1]."""

    def __init__(self, frame: Frame, rows: np.ndarray, lens: Lens) -> None:
        """`rows` has each cell's track."""
        self.rows = np.bincount(rows - NONE)[1:].nonzero()[0]
        count, numbers = len(self.rows), np.full(self.rows[-1] + 2, NONE, np.int32)
        numbers[self.rows] = range(count)
        self.of_cell = numbers[rows]

        samples, self.bounds = np.empty((count * MOST_SAMPLES, SAMPLE), np.float32), np.empty(count + 1, int)
        # In the camera. A body with no depth of its own has that of its cells, and a box of NaN.
        self.outline, self.middle, boxes = (
            np.empty((count, OUTLINE, 3)),
            np.empty((count, 3)),
            np.empty((count, 4)),
        )
        outputs = samples, self.bounds, self.outline, self.middle, boxes
        kernels.gather_bodies(frame.view, self.of_cell, lens.places, MOST_SAMPLES, *outputs, threads())
        self.samples, self.boxes = samples[: self.bounds[-1]], lens.widened(boxes)
