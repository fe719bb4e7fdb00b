"""Where the time of a frame goes."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter


class Stopwatch:
    def __init__(self) -> None:
        self.seconds: dict[str, float] = defaultdict(float)

    @contextmanager
    def step(self, name: str) -> Iterator[None]:
        began = perf_counter()
        yield
        self.seconds[name] += perf_counter() - began

    def milliseconds(self, frames: int) -> dict[str, float]:
        return {name: round(1000 * total / max(frames, 1), 3) for name, total in self.seconds.items()}
