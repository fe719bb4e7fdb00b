"""An IMU's rows, shared out among the frames. A row is seconds, then rad/s and m/s² along x, y and z."""

from collections.abc import Callable, Iterator

import numpy as np

BEFORE_FIRST_FRAME = 0.1  # seconds of rows that the first frame gets

# Starts a pass over the rows: N×7 blocks in time order. A live IMU gives an empty block when it has no more.
ImuRows = Callable[[], Iterator[np.ndarray]]


class ImuQueue:
    def __init__(self, blocks: Iterator[np.ndarray]) -> None:
        self.blocks, self.waiting = blocks, np.empty((0, 7))
        self.last_time: float | None = None

    def until(self, time: float) -> np.ndarray:
        """The rows after the previous call's time, up to and including this one."""
        since = time - BEFORE_FIRST_FRAME if self.last_time is None else self.last_time
        parts = [self.waiting]
        while not (len(parts[-1]) and parts[-1][-1, 0] > time) and len(block := next(self.blocks, ())):
            parts.append(np.asarray(block))
        rows = np.concatenate(parts) if len(parts) > 1 else self.waiting
        start, stop = np.searchsorted(rows[:, 0], [since, time], "right")
        self.waiting, self.last_time = rows[stop:], time
        return rows[start:stop].copy()
