"""One frame as lines of the result files."""

from dataclasses import dataclass

import numpy as np

from dynvo.geometry.se3 import rigid, to_rows
from dynvo.result import MovingObject
from dynvo.results import layout


@dataclass(frozen=True)
class Row:
    """What is kept of a frame until the end: a Result would hold on to its images."""

    frame: int
    time: float
    pose: np.ndarray
    status: str
    sigma: np.ndarray  # of the position in metres, and of the rotation in degrees
    objects: list[MovingObject]


class Formatter:
    """Takes a run's rows in order, since a mover's orientation is chained from its motions."""

    def __init__(self, camera_to_body: np.ndarray | None) -> None:
        self.camera_to_body = camera_to_body
        self.orientations: dict[int, np.ndarray] = {}

    def lines(self, row: Row) -> dict[str, str]:
        """By file name."""
        key, poses = f"{row.frame},{row.time:.6f}", [row.pose]
        for mover in row.objects:
            before = self.orientations.get(mover.id)
            now = self.orientations[mover.id] = np.eye(3) if before is None else mover.motion[:3, :3] @ before
            poses += mover.motion, rigid(mover.axes, mover.centre), rigid(now, mover.centre)
        numbers = to_rows(np.array(poses))
        movers = list(zip(row.objects, numbers[1:].reshape(-1, 3, 7), strict=True))
        lines = {
            layout.TUM: tum_line(row.time, numbers[0]),
            layout.KITTI: _numbers(" ", row.pose[:3].ravel()) + "\n",
            layout.FRAMES: f"{key},{row.status},{len(row.objects)},{_numbers(',', row.sigma, digits=3)}\n",
            layout.OBJECTS: "".join(f"{key},{_object_cells(mover, *own[:2])}\n" for mover, own in movers),
            layout.LABELS: "".join(_kitti_label(row, mover) for mover in row.objects),
        }
        if (mount := self.camera_to_body) is not None:
            lines[layout.BODY] = tum_line(row.time, to_rows(mount @ row.pose @ np.linalg.inv(mount)))
        return lines | {layout.track_name(mover.id): tum_line(row.time, own[2]) for mover, own in movers}


def tum_line(time: float, pose: np.ndarray) -> str:
    """`pose` is a row of 7."""
    return f"{time:.6f} {_numbers(' ', pose)}\n"


def _object_cells(mover: MovingObject, motion: np.ndarray, box: np.ndarray) -> str:
    speed = np.array([mover.speed, np.sqrt(mover.covariance.trace())])
    exact = _numbers(",", mover.centre, mover.velocity, motion)
    return f"{mover.id},{exact},{_numbers(',', mover.box, mover.size, box[3:], speed, digits=6)}"


def _kitti_label(row: Row, mover: MovingObject) -> str:
    """In the camera's frame. Its class, truncation and occlusion are unknown."""
    width, height, length = mover.size
    x, y, z = (mover.centre + height / 2 * mover.axes[:, 1] - row.pose[:3, 3]) @ row.pose[:3, :3]
    across, _, along = mover.axes[:, 2] @ row.pose[:3, :3]
    yaw = np.arctan2(-along, across)
    alpha = (yaw - np.arctan2(x, z) + np.pi) % (2 * np.pi) - np.pi
    values = np.array([alpha, *mover.box, height, width, length, x, y, z, yaw])
    return f"{row.frame} {mover.id} Misc -1 -1 {_numbers(' ', values, digits=6)} 1\n"


def _numbers(separator: str, *arrays: np.ndarray, digits: int = 9) -> str:
    return separator.join(map(f"%.{digits}g".__mod__, np.concatenate(arrays).tolist()))
