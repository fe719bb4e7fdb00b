"""Ground truth. Only evaluation reads it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from dynvo.geometry.se3 import to_rows

if TYPE_CHECKING:
    import pandas as pd

BOX = ["left", "top", "right", "bottom"]
POSE = ["x", "y", "z", "qx", "qy", "qz", "qw"]


@dataclass(frozen=True)
class Truth:
    times: np.ndarray  # N, seconds
    poses: np.ndarray  # N×4×4, the colour or left camera to any fixed world
    objects: "pd.DataFrame | None" = None  # as `object_table` makes it


def object_table(
    times: np.ndarray, ids: np.ndarray, moving: np.ndarray, boxes: np.ndarray, poses: np.ndarray
) -> "pd.DataFrame":
    """A row per object and frame. Boxes are in pixels; poses are of the object's centre, in the camera."""
    import pandas as pd  # slow to load

    table = pd.DataFrame({"time": times, "id": ids.astype(int), "moving": moving.astype(int)})
    table[BOX], table[POSE] = boxes, to_rows(poses)
    return table
