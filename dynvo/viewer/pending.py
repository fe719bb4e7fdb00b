"""Stands in until Odometry has `internals`."""

from typing import Any, NamedTuple

import numpy as np


class Internals(NamedTuple):
    field: Any = None
    clusters: Any = None
    keyframes: np.ndarray = np.empty((0, 4, 4))
