"""Frames for a reconstruction: the path is cut into stretches of equal change, and each gives its best."""

from collections.abc import Iterator
from itertools import groupby

import cv2
import numpy as np

from dynvo.datasets import Frame
from dynvo.errors import InputError
from dynvo.export.run import Run
from dynvo.geometry.se3 import inverse
from dynvo.result import STATIC
from dynvo.results.surface import median_depth, novelty

MOST_FRAMES = 200  # unless the caller asks for a number
FRAMES_A_VIEW = 3  # to each new view of the map: radiance fields need more overlap
CANDIDATES = 5  # of a stretch, whose images are read
LEAST_STATIC = 0.25  # of the image


class NoClearViewError(InputError):
    """The run has no frame to reconstruct from."""


def chosen_frames(run: Run, count: int | None) -> Iterator[tuple[int, Frame, np.ndarray]]:
    """At most `count`, each with its number and its labels. All lie in the run's largest submap."""
    assert run.sequence is not None
    results, table = run.results, run.results.frames
    table = table[table.submap == table.submap.mode()[0]]
    numbers = table.frame[
        table.status == ("ok" if (table.status == "ok").mean() > 0.1 else "weak")
    ].to_numpy()
    ((_, sample),) = run.frames([numbers[len(numbers) // 2] if len(numbers) else 0])
    shape, depth = sample.image.shape, median_depth(sample.measured(run.sequence.camera)) or 1
    static = {k: np.count_nonzero(results.labels(k, shape) == STATIC) / shape[0] / shape[1] for k in numbers}
    if not len(numbers := np.array([k for k in numbers if static[k] >= LEAST_STATIC], int)):
        raise NoClearViewError(f"{results.folder}: no frame has both a measured pose and a clear view")

    steps = inverse(results.poses[numbers[:-1]]) @ results.poses[numbers[1:]]
    change = np.cumsum(
        [0, *(novelty(*step, depth) for step in zip(steps, np.diff(results.times[numbers]), strict=True))]
    )
    count = count or int(np.clip(FRAMES_A_VIEW * change[-1], 20, MOST_FRAMES))
    spread = np.minimum(change / (change[-1] or 1) * count, count - 1).astype(int)
    stretch = dict(zip(numbers.tolist(), spread if count < len(numbers) else numbers, strict=True))

    candidates = []
    for _, members in groupby(stretch, stretch.get):
        clearest = max(map(static.__getitem__, own := list(members)))
        clear = [k for k in own if static[k] > 0.9 * clearest]
        candidates += clear[:: -(-len(clear) // CANDIDATES)]
    for _, group in groupby(run.frames(candidates), lambda found: stretch[found[0]]):
        labelled = ((k, frame, results.labels(k, shape)) for k, frame in group)
        yield max(labelled, key=lambda each: _sharpness(each[1].image, each[2] == STATIC))


def _sharpness(image: np.ndarray, static: np.ndarray) -> float:
    """The Laplacian's standard deviation. Halving the image first keeps its noise from counting."""
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) if image.ndim == 3 else image
    laplacian = cv2.Laplacian(cv2.pyrDown(grey), cv2.CV_32F)
    return float(cv2.meanStdDev(laplacian, mask=static[::2, ::2].astype(np.uint8))[1].item())
