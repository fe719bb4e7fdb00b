"""Where the tracks should be in a new frame."""

from typing import NamedTuple

import numpy as np

from dynvo.direct.frame import Frame
from dynvo.geometry.se3 import inverse
from dynvo.objects.shape import unit_boxes
from dynvo.objects.tracks import Moment, centres_at, steps
from dynvo.runtime.native import kernels


class Expected(NamedTuple):
    table: np.ndarray  # float32, in the camera's frame: see csrc/tracking/tracks.h
    colours: np.ndarray


def _motions(tracks: np.ndarray, time: float, previous: Moment, T_odom_camera: np.ndarray) -> np.ndarray:
    """K×4×4: from this camera into the previous one, for points that go along with each track."""
    moves = steps(tracks, centres_at(tracks, time), time - previous.frame.time)
    return inverse(moves @ previous.T_odom_camera) @ T_odom_camera


def expected_cells(
    tracks: np.ndarray, frame: Frame, previous: Moment, T_odom_camera: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Before there is any flow: the tracks' motions, and each cell's track, counted from 1, or 0."""
    maps = motions = _motions(tracks, frame.time, previous, T_odom_camera)
    if not (shown := tracks["time"] == previous.frame.time).all():  # the others may come back in their boxes
        maps = np.where(shown[:, None, None], motions, unit_boxes(tracks, frame.time, 1.3) @ T_odom_camera)
    numbers = np.empty(len(frame.points), int)
    kernels.follow_cells(frame.view, previous.frame.view, previous.rows, shown, maps, numbers)
    return motions, numbers


def expected_in(tracks: np.ndarray, time: float, previous: Moment, T_odom_camera: np.ndarray) -> Expected:
    centres, R_odom_camera, camera = centres_at(tracks, time), T_odom_camera[:3, :3], T_odom_camera[:3, 3]
    T_box_camera = tracks["axes"].mT @ T_odom_camera[:3]
    T_box_camera[..., 3:] -= tracks["axes"].mT @ centres[..., None]
    names = "cells", "frames", "confidence", "id", "established"
    columns = [
        _motions(tracks, time, previous, T_odom_camera)[:, :3].reshape(-1, 12),
        T_box_camera.reshape(-1, 12),
        tracks["size"] / 2,
        (tracks["middle"] + centres - tracks["centre"] - camera) @ R_odom_camera,
        tracks["velocity"] @ R_odom_camera,
        tracks["drift"],
        np.array([time - tracks["time"], *(tracks[name] for name in names)]).T,
    ]
    return Expected(np.concatenate(columns, 1, dtype=np.float32), tracks["colours"].copy())
