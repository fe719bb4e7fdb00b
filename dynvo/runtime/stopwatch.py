"""Where the time of a frame goes."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter


class Stopwatch:
    def __init__(self) -> None:
        self.seconds: dict[str, float] = defaultdict(float)
        self._counted = 0.0

    @contextmanager
    def step(self, name: str) -> Iterator[None]:
        """Without the steps inside it."""
        began = perf_counter() - self._counted
        yield
        seconds = perf_counter() - self._counted - began
        self.seconds[name] += seconds
        self._counted += seconds

    def milliseconds(self, frames: int) -> dict[str, float]:
        return {name: round(1000 * total / max(frames, 1), 3) for name, total in self.seconds.items()}
