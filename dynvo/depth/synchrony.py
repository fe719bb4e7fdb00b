"""Checks that an image and its right image, or its depth, show the same moment."""

from collections import deque

import cv2
import numpy as np

from dynvo.depth.stereo import distinct_share

CHANGE, CHANGED_SHARE = 0.04, 0.3  # a view has changed if this share of it differs by that ratio
MAX_LAG = 2  # frames
BETTER, BETTER_BY = 1.1, 0.02  # the factor and the margin by which another pairing must match better
DROP = 0.85  # of the usual share of matched pixels: below it, the pair is checked at once
LONGEST_REST, SUSPICIOUS_REST = 32, 2  # frames between checks, before and after a lag was seen


def _has_changed(before: np.ndarray, now: np.ndarray) -> bool:
    a, b = (cv2.blur(m.astype(np.float32), (9, 3)) for m in (before, now))
    return bool(np.mean(np.abs(a - b) > CHANGE * np.maximum(a, b)) > CHANGED_SHARE)


class Freeze:
    """A real sensor never gives the same bits twice. One that does while the other changes has hung."""

    def __init__(self, repeats: int) -> None:
        """So many are allowed, as when this stream has the lower rate."""
        self._allowed, self.repeats = repeats, 0
        self._first: tuple[np.ndarray, np.ndarray] | None = None  # both streams, when this one last changed

    def is_frozen(self, own: np.ndarray, other: np.ndarray) -> bool:
        """It keeps the arrays."""
        if (first := self._first) is None or own.tobytes() != first[0].tobytes() or not np.ptp(own):
            self._first, self.repeats = (own, other), 0
            return False
        self.repeats += 1
        return self.repeats > self._allowed and _has_changed(first[1], other)


class Lag:
    """While a rig moves, the rows of two images agree only if they were taken together."""

    def __init__(self) -> None:
        self._pairs: deque[tuple[np.ndarray, np.ndarray]] = deque(maxlen=MAX_LAG + 1)  # the newest first
        self._lag = 0
        self._usual = 0.0  # the share of matched pixels
        self._rest, self._waited, self._longest_rest = 1, 0, LONGEST_REST

    def measure(self, left: np.ndarray, right: np.ndarray, matched: float) -> int:
        """By how many frames the right image is late. `matched` is the share of this pair that has depth."""
        self._pairs.appendleft((left, right))
        if len(self._pairs) == 1:
            return self._lag
        self._waited += 1
        if self._lag or self._waited >= self._rest or matched < DROP * self._usual:
            self._lag = self._best_lag()
            self._longest_rest = SUSPICIOUS_REST if self._lag else self._longest_rest
            self._rest, self._waited, self._usual = min(4 * self._rest, self._longest_rest), 0, matched
        self._usual += 0.1 * (matched - self._usual)
        return self._lag

    def suspect(self) -> None:
        """Checks the next pairs: a camera that repeats an image may well stay behind."""
        self._pairs.clear()
        self._rest, self._waited = 1, 0

    def _best_lag(self) -> int:
        def matched(lag: int) -> float:
            pair = self._pairs[max(lag, 0)][0], self._pairs[max(-lag, 0)][1]
            left, right = (cv2.resize(m, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA) for m in pair)
            return distinct_share(left, right)

        together = matched(0)
        if self._lag and matched(self._lag) > together:
            return self._lag
        lags = [sign * lag for lag in range(1, len(self._pairs)) for sign in (1, -1)]
        share, lag = max((matched(lag), lag) for lag in lags)
        return lag if share > BETTER * together + BETTER_BY else 0


class Synchrony:
    def __init__(self, stereo: bool) -> None:
        self._name = "right image" if stereo else "depth"
        self._image, self._second = Freeze(0 if stereo else 1), Freeze(0 if stereo else 1)
        self._lag = Lag()

    def fault(self, grey: np.ndarray, right: np.ndarray | None, inverse_depth: np.ndarray) -> str:
        """Why this frame's depth does not belong to its image, if so. All are at the working size."""
        image, second = (m[::4].copy() for m in (grey, inverse_depth if right is None else right))
        frozen = self._image.is_frozen(image, second), self._second.is_frozen(second, image)
        if self._image.repeats or self._second.repeats:
            self._lag.suspect()
        if any(frozen):
            return f"the {'image' if frozen[0] else self._name} is frozen"
        if right is None:
            return ""
        measured = inverse_depth[::4, ::4] > 0
        if not (lag := self._lag.measure(grey, right, np.count_nonzero(measured) / measured.size)):
            return ""
        return (
            f"the {'right' if lag > 0 else 'left'} image is {'a frame' if abs(lag) == 1 else 'frames'} late"
        )
