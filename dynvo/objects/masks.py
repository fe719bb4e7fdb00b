"""From the cells' tracks to the pixels'. Runs are 2×R: lengths and tracks, on the caller's pixels."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from dynvo.depth.intake import Measurement
from dynvo.direct.frame import Frame
from dynvo.imaging.lens import Lens
from dynvo.objects.tracks import NONE, Moment
from dynvo.result import STATIC, UNKNOWN, Mask
from dynvo.runtime.native import beside, kernels, threads

UNUSED = -2  # in place of a track: the caller has masked the pixel out, or it is a hole beside a mover


def label_pixels(moment: Moment) -> np.ndarray:
    """Each working pixel's track."""
    pixels = np.empty(moment.frame.grey.shape, np.int32)
    kernels.label_pixels(moment.frame.view, moment.rows, moment.ground, pixels, threads())
    return pixels


def draw(now: Moment, measurement: Measurement, labels: np.ndarray) -> np.ndarray:
    """Each working pixel's track. A track with a label gets just that instance's pixels."""
    pixels = label_pixels(now)
    if measurement.instances is not None and labels.any():
        pixels[np.append(labels, [0, 0])[pixels] > 0] = NONE
        for row in labels.nonzero()[0]:
            pixels[measurement.instances == labels[row]] = row
    if measurement.ignored is not None:
        pixels[measurement.ignored] = UNUSED
    return pixels


@contextmanager
def encoding(
    frame: Frame, lens: Lens, pixels: np.ndarray, image: np.ndarray | None = None
) -> Iterator[Callable[[], np.ndarray]]:
    """Beside the block, after which what it yields gives the runs of these working pixels' tracks.

    Their edges follow the caller's `image`, if given.
    """
    runs, count = np.empty((lens.way_back.size, 2), np.int32), np.empty(1, int)
    planes = None if image is None else np.ascontiguousarray(image).reshape(*lens.shape, -1)
    with beside([kernels.later.encode_mask(frame.view, pixels, lens.way_back, planes, runs, count, 0)]):
        yield lambda: runs[: count[0]].T.copy()


def encode(frame: Frame, lens: Lens, pixels: np.ndarray, image: np.ndarray | None = None) -> np.ndarray:
    with encoding(frame, lens, pixels, image) as runs:
        pass
    return runs()


def one_run(lens: Lens, row: int) -> np.ndarray:
    return np.array([[lens.shape[0] * lens.shape[1]], [row]], np.int32)


def as_mask(lens: Lens, runs: np.ndarray, labels: list[int], serials: list[int]) -> Mask:
    """`labels` and `serials` are those of the tracks that the runs count."""
    lengths, rows = runs[0], np.asarray(runs[1])
    of_runs = np.array([*labels, UNKNOWN, STATIC], np.uint16).take(rows)
    return Mask(lens.shape, lengths, of_runs, np.array([*serials, NONE, NONE], np.int32).take(rows))
