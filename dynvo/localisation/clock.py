"""When each frame was really taken. A host that stamps frames on arrival stamps some late, and none early."""

from collections import deque
from collections.abc import Callable
from statistics import median_low

BURST, STALL = 0.9, 1.25  # times the usual interval: a shorter or a longer one may be the host's doing


class Clock:
    """A stall that a burst follows was a late stamp. One that no burst follows was a dropped frame.

    Where the stamps allow both, the camera's motion decides.
    """

    def __init__(self, stamp: float) -> None:
        self.times = [stamp]  # of every frame. A burst moves those before it back
        self.interval = 0.0  # the likeliest seconds between the last two frames
        self.alternative = 0.0  # what the stamps also allow
        self._intervals: deque[float] = deque(maxlen=9)
        self._usual = 0.0
        self._stall, self._lateness = (
            0,
            0.0,
        )  # the frame that stalled, and how late the last may be, in seconds

    def tick(self, stamp: float, frames: int = 1) -> None:
        """`frames` counts this one and those that were passed over before it."""
        stamped = stamp - self.times[-1]
        usual = self._usual = frames * median_low(self._intervals or [stamped])
        self._intervals.append(stamped / frames)
        self.times.append(stamp)
        self.interval = self.alternative = stamped
        if stamped < BURST * usual and self._lateness > (usual - stamped) / 2:
            self.interval = usual
        else:
            self._stall, self._lateness = len(self.times) - 1, 0
            if stamped > STALL * usual:
                self.alternative = usual
        self._lateness += stamped - usual

    def settle(self, misfit: Callable[[float], float] | None) -> None:
        """Decides the last interval. `misfit` is how unlikely the camera's step is in so many seconds."""
        if misfit and self.alternative != self.interval:
            self.interval = min(self.interval, self.alternative, key=misfit)
        if self.interval > self.times[-1] - self.times[-2]:
            for k in reversed(range(self._stall, len(self.times) - 1)):
                self.times[k] = min(self.times[k], self.times[k + 1] - self._usual)
