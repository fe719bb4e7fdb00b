"""What KITTI's layouts share: numbered stereo pairs, GPS poses and labelled objects."""

from pathlib import Path

import numpy as np

from dynvo.datasets.frames import FrameFiles
from dynvo.datasets.images import numbered_images
from dynvo.datasets.truth import Truth, object_table
from dynvo.errors import InputError
from dynvo.geometry.se3 import from_vector, rigid

RATE = 10.0  # frames a second
MOST_FRAMES = 999_999
EARTH_RADIUS = 6378137.0
SLOWEST_MOVER = 0.6  # metres a second; noise in labels and GPS makes parked cars drift at about 0.25


def left_camera(folder: Path, pattern: str) -> int | None:
    """0 where both grey cameras have a folder, else 2 where both colour cameras do."""
    return next((n for n in (0, 2) if all((folder / pattern.format(k)).is_dir() for k in (n, n + 1))), None)


def stereo_frames(
    left: Path, right: Path, stamps: np.ndarray | None, rate: float | None = None
) -> tuple[list[FrameFiles], np.ndarray, int]:
    """The pairs that are there, every frame number's time from the first, and the count of absent files."""
    lefts, rights = numbered_images(left), numbered_images(right)
    numbers = sorted(lefts.keys() & rights.keys())
    if not numbers:
        raise InputError(f"{left}: no numbered image has a partner in {right}")
    if stamps is None and numbers[-1] > MOST_FRAMES:
        raise InputError(f"{lefts[numbers[-1]]}: KITTI's images are numbered from 0")
    times = np.arange(numbers[-1] + 1) / (rate or RATE) if stamps is None else stamps - stamps[0]
    if numbers[-1] >= len(times):
        raise InputError(f"{lefts[numbers[-1]]}: has no stamp; the list of times has only {len(times)} rows")
    frames = [FrameFiles(float(times[n]), lefts[n], rights[n]) for n in numbers]
    return frames, times, sum(n not in side for side in (lefts, rights) for n in range(len(times)))


def about(axis: int, angles: np.ndarray) -> np.ndarray:
    """N×3×3 rotations by N angles about x, y or z."""
    return from_vector(np.outer(angles, np.eye(6)[3 + axis]))[:, :3, :3]


def gps_poses(oxts: np.ndarray, T_camera_imu: np.ndarray) -> np.ndarray:
    """Camera poses relative to the first, from N×30 OXTS rows, by KITTI's Mercator projection."""
    latitude, longitude = np.radians(oxts[:, :2].T)
    radius = EARTH_RADIUS * np.cos(latitude[0])
    north = radius * np.log(np.tan(np.pi / 4 + latitude / 2))
    positions = np.column_stack([radius * longitude, north, oxts[:, 2]])
    imu = rigid(about(2, oxts[:, 5]) @ about(1, oxts[:, 4]) @ about(0, oxts[:, 3]), positions - positions[0])
    poses = imu @ np.linalg.inv(T_camera_imu)
    return np.linalg.inv(poses[0]) @ poses


def labelled_truth(
    times: np.ndarray, cameras: np.ndarray, keys: np.ndarray, boxes: np.ndarray, poses: np.ndarray
) -> Truth:
    """`keys` holds each label's frame and id. KITTI does not say what moves, so its mean speed decides."""
    import pandas as pd  # slow to load

    kept = (keys[:, 0] < len(times)) & (boxes[:, 2:] > boxes[:, :2]).all(1)  # in the run, and in view
    (frames, ids), boxes, poses = keys[kept].astype(int).T, boxes[kept], poses[kept]
    world = pd.DataFrame((cameras[frames] @ poses)[:, :3, 3]).assign(time=times[frames]).groupby(ids)
    spans = (world.transform("max") - world.transform("min")).to_numpy()
    moving = np.linalg.norm(spans[:, :3], axis=1) > SLOWEST_MOVER * spans[:, 3]
    return Truth(times, cameras, object_table(times[frames], ids, moving, boxes, poses))
