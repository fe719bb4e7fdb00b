"""An input and how to open it, as plain data. It goes to other processes, and into summary.json."""

import os
from dataclasses import dataclass, field, replace
from typing import Any

from dynvo.datasets import Sequence, open_sequence


@dataclass(frozen=True)
class Source:
    path: str  # or a camera's name
    options: dict[str, Any] = field(default_factory=dict)  # for `open_sequence`
    start: int = 0
    stop: int | None = None
    stride: int = 1
    imu: bool = True

    def open(self) -> Sequence:
        sequence = open_sequence(self.path, **self.options).select(self.start, self.stop, self.stride)
        return sequence if self.imu else replace(sequence, imu=None)


def absolute(name: os.PathLike | str) -> str:
    """So that it means the same from another folder. A name that is no file, such as a camera's, is kept."""
    return os.path.abspath(name) if os.path.exists(name) else str(name)
