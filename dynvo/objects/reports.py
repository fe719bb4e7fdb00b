"""From rows of tracks, in the odom frame, to the movers that callers get, in the world."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from dynvo.geometry.se3 import about_pivots
from dynvo.result import MovingObject


class Pose(NamedTuple):
    """What history keeps of a frame."""

    interval: float  # seconds since the one before
    T_world_odom: np.ndarray
    T_odom_camera: np.ndarray


Frames = dict[float, Pose]  # by time


def movers_of(
    states: np.ndarray, interval: float | np.ndarray, T_world_odom: np.ndarray
) -> list[MovingObject]:
    """The interval and the transform are one for all, or K×1 and K×4×4."""
    if not len(states):
        return []
    rotation, going = T_world_odom[..., :3, :3], ~states["stopped"][:, None]
    centre, velocity, angular_velocity = (
        np.matvec(rotation, states[name]) for name in ("centre", "velocity", "angular_velocity")
    )
    centre, velocity = centre + T_world_odom[..., :3, 3], velocity * going
    columns = [
        *(states["id"].tolist(), centre, velocity),
        about_pivots(centre, velocity * interval, angular_velocity * going * interval),
        *(states["box"].copy(), states["size"].copy(), rotation @ states["axes"]),
        *(rotation @ states["covariance"] @ rotation.mT, states["confidence"].tolist()),
        [label or None for label in states["label"].tolist()],
        (states["cells"] > 0).tolist(),
    ]
    return list(map(MovingObject, *columns))


def movers_by_time(tables: list[np.ndarray], frames: Frames) -> dict[float, list[MovingObject]]:
    movers = defaultdict(list)
    for states in sorted(filter(len, tables), key=lambda states: states["id"][0]):
        times = states["time"].tolist()
        intervals, transforms, _ = map(np.array, zip(*(frames[time] for time in times), strict=True))
        for time, mover in zip(times, movers_of(states, intervals[:, None], transforms), strict=True):
            movers[time].append(mover)
    return dict(movers)
