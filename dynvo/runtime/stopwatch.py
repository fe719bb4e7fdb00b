"""Where the time of a frame goes."""

from collections import defaultdict
from time import perf_counter


class Stopwatch:
    def __init__(self) -> None:
        self.seconds: dict[str, float] = defaultdict(float)
        self._steps: list[str] = []  # that are under way, the innermost last
        self._next, self._since = "", 0.0

    def step(self, name: str) -> "Stopwatch":
        """For a `with` block, which counts without the steps inside it."""
        self._next = name
        return self

    def __enter__(self) -> None:
        self._lap()
        self._steps.append(self._next)

    def __exit__(self, *_: object) -> None:
        self._lap()
        self._steps.pop()

    def _lap(self) -> None:
        since, self._since = self._since, perf_counter()
        if self._steps:
            self.seconds[self._steps[-1]] += self._since - since

    def milliseconds(self, frames: int) -> dict[str, float]:
        return {name: round(1000 * total / max(frames, 1), 3) for name, total in self.seconds.items()}
