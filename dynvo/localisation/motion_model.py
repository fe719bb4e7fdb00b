"""The camera's velocity at each frame, which a rolling shutter turns into shear. Twists are per second."""

from collections import deque
from math import hypot
from statistics import median_low

import numpy as np

AHEAD = 0.3  # of the last change of velocity: the mean over a step is half a frame late
BURST, LATE = 0.9, 1.5  # of the usual interval


class MotionModel:
    def __init__(self) -> None:
        self.intervals: deque[float] = deque(maxlen=9)
        self.taken = 0.0  # seconds that the last step really took
        self.mean = self.before = self.now = np.zeros(6)  # over that step, at its start and at its end

    def step(self, twist: np.ndarray, interval: float, steady: bool) -> None:
        """`interval` is by the stamps. `steady` is whether the step before was measured too."""
        # A host that stamps frames as they arrive gives some late, and then the next too soon.
        usual = median_low(self.intervals or [interval])
        self.intervals.append(interval)
        self.taken = usual if interval < BURST * usual else interval
        if steady and interval > LATE * usual:
            self.taken = min(interval, usual, key=lambda seconds: hypot(*(twist / seconds - self.mean)[3:]))
        mean = twist / self.taken
        change = (mean - self.mean) * steady
        self.mean, self.before, self.now = mean, mean - change / 2, mean + AHEAD * change
