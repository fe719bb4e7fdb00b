"""An IMU's rows, shared out among the frames. A row is seconds, then rad/s and m/s² along x, y and z."""

from collections.abc import Callable, Iterator

import numpy as np

from dynvo.errors import InputError

BEFORE_FIRST_FRAME = 0.1  # seconds of rows that the first frame gets

# Starts a pass over the rows: N×7 blocks in time order. A live IMU gives an empty block when it has no more.
ImuRows = Callable[[], Iterator[np.ndarray]]


class ImuQueue:
    def __init__(self, blocks: Iterator[np.ndarray], unreadable: list[str]) -> None:
        """Damage ends the rows and is added to `unreadable`. The frames go on without them."""
        self.blocks, self.unreadable, self.waiting = blocks, unreadable, np.empty((0, 7))
        self.last_time: float | None = None

    def until(self, time: float) -> np.ndarray:
        """The rows after the previous call's time, up to and including this one."""
        since = time - BEFORE_FIRST_FRAME if self.last_time is None else self.last_time
        parts = [self.waiting]
        while not (len(parts[-1]) and parts[-1][-1, 0] > time) and len(block := self._next_block()):
            parts.append(block)
        rows = np.concatenate(parts) if len(parts) > 1 else self.waiting
        start, stop = np.searchsorted(rows[:, 0], [since, time], "right")
        self.waiting, self.last_time = rows[stop:], time
        return rows[start:stop].copy()

    def _next_block(self) -> np.ndarray:
        try:
            return next(self.blocks, self.waiting[:0])
        except InputError as error:
            self.unreadable.append(f"{error}; the IMU is not used from there on")
            return self.waiting[:0]


def in_order(rows: np.ndarray, after: float = -np.inf) -> np.ndarray:
    """Sorted by time, without repeated stamps, rows that are not finite, or those up to `after`."""
    rows = rows[np.isfinite(rows).all(1) & (rows[:, 0] > after)]
    return rows[np.unique(rows[:, 0], return_index=True)[1]]


def merged(gyroscope: np.ndarray, accelerometer: np.ndarray) -> np.ndarray:
    """Rows at the gyroscope's stamps, from two N×4 tables of time, x, y and z."""
    columns = [np.interp(gyroscope[:, 0], accelerometer[:, 0], axis) for axis in accelerometer[:, 1:].T]
    return np.column_stack([gyroscope, *columns])
