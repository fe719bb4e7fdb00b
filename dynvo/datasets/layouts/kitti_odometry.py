"""KITTI odometry: sequences/NN, with its truth in poses/NN.txt two folders up."""

from pathlib import Path

import numpy as np

from dynvo.datasets.calibration import kitti as calibration
from dynvo.datasets.calibration import read_calibration
from dynvo.datasets.calibration.section import load
from dynvo.datasets.images import list_images
from dynvo.datasets.layouts import kitti, lists
from dynvo.datasets.recording import Given, Recording
from dynvo.datasets.text import read_table
from dynvo.datasets.truth import Truth
from dynvo.errors import InputError
from dynvo.geometry.se3 import rigid

OPTIONS = ("rate",)


def recognises(path: Path) -> bool:
    """Many others name their folders alike. KITTI's images have six digits."""
    left = kitti.left_camera(path, "image_{}")
    images = [] if left is None else list_images(path / f"image_{left}")
    return bool(images) and all(len(file.stem) == 6 and file.stem.isdecimal() for file in images)


def read(folder: Path, given: Given) -> Recording:
    left, calib = kitti.left_camera(folder, "image_{}") or 0, folder / "calib.txt"
    rigs = read_calibration(calib) if calib.is_file() and not given.calibration else given.rigs_beside(folder)
    if not (rigs or given.intrinsics or given.calibration):
        raise InputError(f"{calib}: not found; add it, or give --intrinsics and --baseline")
    rigs = [rig for rig in rigs if rig.is_colour == (left == 2)] or rigs

    has_times = (folder / "times.txt").is_file() and not given.rate
    stamps = lists.read_times(folder / "times.txt") if has_times else None
    sides = folder / f"image_{left}", folder / f"image_{left + 1}"
    frames, times, absent = kitti.stereo_frames(*sides, stamps, given.rate)

    def truth() -> Truth | None:
        path = folder.parent.parent / "poses" / f"{folder.name}.txt"
        if not path.is_file():
            return None
        rows = read_table(path, 12).reshape(-1, 3, 4)[: len(times)]
        if len(rows) < len(times):
            raise InputError(f"{path}: has {len(rows)} poses for {len(times)} frames")
        T_left_cam0 = (
            calibration.T_camera_rectified0(load(calib), left) if left and calib.is_file() else np.eye(4)
        )
        return Truth(times, T_left_cam0 @ rigid(rows[..., :3], rows[..., 3]) @ np.linalg.inv(T_left_cam0))

    notes = [] if has_times or given.rate else [f"no times.txt: taken as {kitti.RATE:g} frames a second"]
    return Recording(f"kitti_{folder.name}", frames, True, rigs, truth, absent, notes)
