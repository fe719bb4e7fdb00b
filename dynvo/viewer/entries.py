"""What the drawings hand to the recorder.

Several frames go in at once, as columns: a call of Rerun's costs about the same for one row as for many.
"""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import rerun as rr

from dynvo.result import Internals, Result


class Shown(NamedTuple):
    """One frame, with its pictures reduced."""

    result: Result
    internals: Internals
    jpeg: bytes
    labels: np.ndarray  # as the classes of pictures.py


class Entry(NamedTuple):
    path: str
    content: Any  # an archetype that holds for the whole run, or columns with a row for each of `places`
    places: list[int] | None = None  # among the frames of a batch


Entries = Iterator[Entry]
LINE = rr.Radius.ui_points(1.5)


def packed(colours: Iterable[tuple[int, ...]]) -> np.ndarray:
    """Opaque RGBA, in 32 bits each."""
    return np.array([int.from_bytes(bytes([*colour, 255])) for colour in colours], np.uint32)
