"""KITTI tracking. A sequence is named by its left images' folder, such as training/image_02/0000."""

from pathlib import Path

import numpy as np

from dynvo.datasets.calibration import kitti as calibration
from dynvo.datasets.calibration.section import load
from dynvo.datasets.layouts import kitti
from dynvo.datasets.recording import Given, Recording
from dynvo.datasets.text import read_rows, read_table
from dynvo.datasets.truth import Truth
from dynvo.errors import InputError
from dynvo.geometry.se3 import rigid

OPTIONS = ()


def recognises(folder: Path) -> bool:
    return folder.parent.name in ("image_00", "image_02") and folder.name.isdecimal()


def read(folder: Path, given: Given) -> Recording:
    split, left = folder.parent.parent, int(folder.parent.name[-1])
    calib, oxts, labels = (split / kind / f"{folder.name}.txt" for kind in ("calib", "oxts", "label_02"))
    file = load(calib)
    frames, times, absent = kitti.stereo_frames(folder, split / f"image_0{left + 1}" / folder.name, None)

    def truth() -> Truth | None:
        if not oxts.is_file():
            return None
        T_camera_imu = calibration.T_camera_cam0(file, left, rectified=True)
        for names in (("Tr_velo_cam", "Tr_velo_to_cam"), ("Tr_imu_velo", "Tr_imu_to_velo")):
            T_camera_imu = T_camera_imu @ file.pose(*names)
        cameras = kitti.gps_poses(read_table(oxts, 30)[: len(times)], T_camera_imu)
        if len(cameras) < len(times):
            raise InputError(f"{oxts}: has {len(cameras)} rows for {len(times)} frames")
        if not labels.is_file():
            return Truth(times, cameras)
        keys, boxes, poses = _read_labels(labels)
        return kitti.labelled_truth(
            times, cameras, keys, boxes, calibration.T_camera_rectified0(file, left) @ poses
        )

    return Recording(
        f"kitti_tracking_{folder.name}", frames, True, [calibration.pair(file, left)], truth, absent
    )


def _read_labels(path: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each label's frame and id, its image box, and the pose of its centre in rectified camera 0."""
    table = np.array([line.floats(line.fields[:2] + line.fields[3:17], 16) for line in read_rows(path)])
    table = table[table[:, 1] >= 0]  # id -1 marks a DontCare region
    keys, _, boxes, heights, _, bottoms, yaws = np.hsplit(table, [2, 5, 9, 10, 12, 15])
    return keys, boxes, rigid(kitti.about(1, yaws), bottoms - heights * [0, 0.5, 0])
