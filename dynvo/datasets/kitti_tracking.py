"""KITTI tracking. A sequence is named by its left images' folder, such as training/image_02/0000."""

from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from dynvo.datasets import kitti
from dynvo.datasets.given import Given
from dynvo.datasets.sequence import Sequence
from dynvo.datasets.text import read_rows, read_table
from dynvo.datasets.truth import Truth
from dynvo.errors import InputError
from dynvo.geometry.se3 import rigid


def recognises(folder: Path) -> bool:
    return folder.parent.name in ("image_00", "image_02") and folder.name.isdecimal()


def read(folder: Path, given: Given) -> Sequence:
    split, left = folder.parent.parent, int(folder.parent.name[-1])
    calib, oxts, labels = (split / kind / f"{folder.name}.txt" for kind in ("calib", "oxts", "label_02"))
    calibration = kitti.Calibration(calib, left)
    camera = given.camera(folder, calibration.camera(), stereo=True)
    frames, times, absent = kitti.stereo_frames(folder, split / f"image_0{left + 1}" / folder.name, None)

    def truth() -> Truth | None:
        if not oxts.is_file():
            return None
        from_imu = calibration.left_from_unrectified()
        for names in (("Tr_velo_cam", "Tr_velo_to_cam"), ("Tr_imu_velo", "Tr_imu_to_velo")):
            from_imu = from_imu @ np.vstack([calibration.matrix(3, 4, *names), [0, 0, 0, 1]])
        cameras = kitti.gps_poses(read_table(oxts, 30)[: len(times)], from_imu)
        if len(cameras) < len(times):
            raise InputError(f"{oxts}: has {len(cameras)} rows for {len(times)} frames")
        if not labels.is_file():
            return Truth(times, cameras)
        keys, boxes, poses = _read_labels(labels)
        return kitti.labelled_truth(times, cameras, keys, boxes, calibration.left_from_rectified() @ poses)

    return Sequence(f"kitti_tracking_{folder.name}", camera, frames, truth, absent)


def _read_labels(path: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each label's frame and id, its image box, and the pose of its centre in rectified camera 0."""
    table = np.array([line.floats(line.fields[:2] + line.fields[3:17], 16) for line in read_rows(path)])
    table = table[table[:, 1] >= 0]  # id -1 marks a DontCare region
    keys, _, boxes, heights, _, bottoms, yaws = np.hsplit(table, [2, 5, 9, 10, 12, 15])
    return keys, boxes, rigid(Rotation.from_euler("y", yaws).as_matrix(), bottoms - heights * [0, 0.5, 0])
