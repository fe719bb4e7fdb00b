"""What KITTI's layouts share: calibration files, numbered stereo pairs, GPS poses and labelled objects."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial.transform import Rotation

from dynvo.camera import Camera
from dynvo.datasets.images import numbered_images
from dynvo.datasets.sequence import FrameFiles
from dynvo.datasets.text import Line, read_lines
from dynvo.datasets.truth import Truth, object_table
from dynvo.errors import InputError
from dynvo.geometry.se3 import rigid

RATE = 10.0  # frames a second
EARTH_RADIUS = 6378137.0
SLOWEST_MOVER = 0.6  # metres a second; noise in labels and GPS makes parked cars drift at about 0.25


class Calibration:
    """A file of `name: numbers` lines. `left` is the left camera's number: 0 for grey, 2 for colour."""

    def __init__(self, path: Path, left: int = 0) -> None:
        self.path, self.left = path, left
        self.lines = {
            line.text.replace(":", " ").split()[0].rstrip(",;\"'").lower(): line for line in read_lines(path)
        }

    def matrix(self, rows: int, columns: int, *names: str) -> np.ndarray:
        """The entry under the first of `names` that is there: KITTI's downloads differ in their spelling."""
        for name in names:
            if line := self.lines.get(name.lower()):
                values = Line(line.path, line.number, line.text.replace(":", " ")).fields[1:]
                return line.floats(values, rows * columns).reshape(rows, columns)
        raise InputError(f"{self.path}: has no {names[0]} line")

    def projection(self, number: int) -> np.ndarray:
        return self.matrix(3, 4, f"P{number}", f"P_rect_0{number}")

    def camera(self) -> Camera:
        left, right = self.projection(self.left), self.projection(self.left + 1)
        (fx, _, cx, offset), (_, fy, cy, _) = left[:2].tolist()
        if fx <= 0 or offset <= right[0, 3]:
            raise InputError(f"{self.path}: camera {self.left + 1} is not to the right of camera {self.left}")
        return Camera(fx, fy, cx, cy, baseline=float(offset - right[0, 3]) / fx)

    def left_from_rectified(self) -> np.ndarray:
        """From rectified camera 0, which KITTI's poses and labels are given in, to the left camera."""
        projection = self.projection(self.left)
        return rigid(np.eye(3), np.linalg.solve(projection[:, :3], projection[:, 3]))

    def left_from_unrectified(self) -> np.ndarray:
        rectify = self.matrix(3, 3, "R_rect_00", "R_rect", "R0_rect")
        return self.left_from_rectified() @ rigid(rectify, np.zeros(3))


def left_camera(folder: Path, pattern: str) -> int | None:
    """0 where both grey cameras have a folder, else 2 where both colour cameras do."""
    return next((n for n in (0, 2) if all((folder / pattern.format(k)).is_dir() for k in (n, n + 1))), None)


def stereo_frames(
    left: Path, right: Path, times: np.ndarray | None
) -> tuple[list[FrameFiles], np.ndarray, int]:
    """The pairs that are there, the time of every frame number, and the count of absent files."""
    lefts, rights = numbered_images(left), numbered_images(right)
    numbers = sorted(lefts.keys() & rights.keys())
    if not numbers:
        raise InputError(f"{left}: no numbered image has a partner in {right}")
    if times is None:
        times = np.arange(numbers[-1] + 1) / RATE
    if numbers[-1] >= len(times):
        raise InputError(f"{lefts[numbers[-1]]}: has no stamp; the list of times has only {len(times)} rows")
    frames = [FrameFiles(float(times[n]), lefts[n], rights[n]) for n in numbers]
    return frames, times, sum(n not in side for side in (lefts, rights) for n in range(len(times)))


def check_rising(times: np.ndarray, lines: list[Line]) -> np.ndarray:
    """These lists belong to the frames by position, so they cannot be sorted."""
    for row in np.flatnonzero(np.diff(times) <= 0):
        raise lines[row + 1].error("this stamp is not after the one before; list one a frame, in order")
    return times


def gps_poses(oxts: np.ndarray, camera_from_imu: np.ndarray) -> np.ndarray:
    """Camera poses relative to the first, from N×30 OXTS rows, by KITTI's Mercator projection."""
    latitude, longitude = np.radians(oxts[:, :2].T)
    radius = EARTH_RADIUS * np.cos(latitude[0])
    north = radius * np.log(np.tan(np.pi / 4 + latitude / 2))
    positions = np.column_stack([radius * longitude, north, oxts[:, 2]])
    imu = rigid(Rotation.from_euler("xyz", oxts[:, 3:6]).as_matrix(), positions - positions[0])
    poses = imu @ np.linalg.inv(camera_from_imu)
    return np.linalg.inv(poses[0]) @ poses


def labelled_truth(
    times: np.ndarray, cameras: np.ndarray, keys: np.ndarray, boxes: np.ndarray, poses: np.ndarray
) -> Truth:
    """`keys` holds each label's frame and id. KITTI does not say what moves, so its mean speed decides."""
    kept = (keys[:, 0] < len(times)) & (boxes[:, 2:] > boxes[:, :2]).all(1)  # in the run, and in view
    (frames, ids), boxes, poses = keys[kept].astype(int).T, boxes[kept], poses[kept]
    world = pd.DataFrame((cameras[frames] @ poses)[:, :3, 3]).assign(time=times[frames]).groupby(ids)
    spans = (world.transform("max") - world.transform("min")).to_numpy()
    moving = np.linalg.norm(spans[:, :3], axis=1) > SLOWEST_MOVER * spans[:, 3]
    return Truth(times, cameras, object_table(times[frames], ids, moving, boxes, poses))
