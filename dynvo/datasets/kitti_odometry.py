"""KITTI odometry: sequences/NN, with its truth in poses/NN.txt two folders up."""

from pathlib import Path

import numpy as np

from dynvo.datasets import kitti
from dynvo.datasets.given import Given
from dynvo.datasets.sequence import Sequence
from dynvo.datasets.text import read_rows, read_table
from dynvo.datasets.truth import Truth
from dynvo.errors import InputError
from dynvo.geometry.se3 import rigid


def recognises(folder: Path) -> bool:
    return kitti.left_camera(folder, "image_{}") is not None


def read(folder: Path, given: Given) -> Sequence:
    left = kitti.left_camera(folder, "image_{}") or 0
    calibration = kitti.Calibration(folder / "calib.txt", left) if (folder / "calib.txt").is_file() else None
    if not (calibration or given.intrinsics or given.calibration):
        raise InputError(f"{folder / 'calib.txt'}: not found; add it, or give --intrinsics and --baseline")
    camera = given.camera(folder, calibration.camera() if calibration else None, stereo=True)

    stamps = None
    if (folder / "times.txt").is_file():
        lines = read_rows(folder / "times.txt")
        stamps = kitti.check_rising(np.concatenate([line.floats(line.fields, 1) for line in lines]), lines)
        stamps = stamps - stamps[0]
    frames, times, absent = kitti.stereo_frames(
        folder / f"image_{left}", folder / f"image_{left + 1}", stamps
    )

    def truth() -> Truth | None:
        path = folder.parent.parent / "poses" / f"{folder.name}.txt"
        if not path.is_file():
            return None
        rows = read_table(path, 12).reshape(-1, 3, 4)[: len(times)]
        if len(rows) < len(times):
            raise InputError(f"{path}: has {len(rows)} poses for {len(times)} frames")
        shift = calibration.left_from_rectified() if calibration else np.eye(4)
        return Truth(times, shift @ rigid(rows[..., :3], rows[..., 3]) @ np.linalg.inv(shift))

    notes = [f"no times.txt: taken as {kitti.RATE:g} frames a second"] if stamps is None else []
    return Sequence(f"kitti_{folder.name}", camera, frames, truth, absent, notes=notes)
