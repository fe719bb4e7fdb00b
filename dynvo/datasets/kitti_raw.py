"""KITTI raw: a rectified (_sync) drive, with its day's calibration in the folder above."""

from itertools import product
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from scipy.spatial.transform import Rotation

from dynvo.datasets import kitti
from dynvo.datasets.given import Given
from dynvo.datasets.sequence import Sequence
from dynvo.datasets.text import read_rows, read_table
from dynvo.datasets.truth import Truth
from dynvo.errors import InputError
from dynvo.geometry.se3 import rigid

CORNERS = np.array(list(product((-0.5, 0.5), repeat=3)))


def recognises(folder: Path) -> bool:
    return kitti.left_camera(folder, "image_0{}/data") is not None


def read(folder: Path, given: Given) -> Sequence:
    left = kitti.left_camera(folder, "image_0{}/data") or 0
    calibration = kitti.Calibration(folder.parent / "calib_cam_to_cam.txt", left)
    camera = given.camera(folder, calibration.camera(), stereo=True)
    width, height = calibration.matrix(1, 2, f"S_rect_0{left}")[0].astype(int).tolist()
    first, second = (folder / f"image_0{n}" for n in (left, left + 1))
    stamps = _read_stamps(first / "timestamps.txt")
    frames, times, absent = kitti.stereo_frames(first / "data", second / "data", stamps)

    def truth() -> Truth | None:
        if not (folder / "oxts").is_dir():
            return None
        from_lidar = calibration.left_from_unrectified() @ _mount(folder.parent / "calib_velo_to_cam.txt")
        oxts = np.array([read_table(folder / f"oxts/data/{n:010d}.txt", 30)[0] for n in range(len(times))])
        cameras = kitti.gps_poses(oxts, from_lidar @ _mount(folder.parent / "calib_imu_to_velo.txt"))
        if not (folder / "tracklet_labels.xml").is_file():
            return Truth(times, cameras)
        keys, sizes, in_lidar = _read_tracklets(folder / "tracklet_labels.xml")
        poses = from_lidar @ in_lidar
        corners = (CORNERS * sizes[:, None]) @ poses[:, :3, :3].mT + poses[:, None, :3, 3]
        pixels = (corners / corners[..., 2:].clip(0.1)) @ calibration.camera().matrix[:2].T
        pixels = pixels.clip(0, [width, height])
        return kitti.labelled_truth(times, cameras, keys, np.hstack([pixels.min(1), pixels.max(1)]), poses)

    return Sequence(folder.name, camera, frames, truth, absent, None if given.intrinsics else (width, height))


def _read_stamps(path: Path) -> np.ndarray:
    lines, stamps = read_rows(path), []
    for line in lines:
        try:
            stamps.append(np.datetime64("T".join(line.fields), "ns"))
        except ValueError:
            raise line.error("expected a time such as 2011-09-26 13:04:32.351950336") from None
    return kitti.check_rising((np.array(stamps) - stamps[0]) / np.timedelta64(1, "s"), lines)


def _mount(path: Path) -> np.ndarray:
    calibration = kitti.Calibration(path)
    return rigid(calibration.matrix(3, 3, "R"), calibration.matrix(1, 3, "T")[0])


def _read_tracklets(path: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each label's frame and id, its length, width and height, and the pose of its centre in lidar axes."""
    rows = []
    try:
        for number, tracklet in enumerate(ElementTree.parse(path).iterfind("tracklets/item")):
            first, *size = (float(tracklet.findtext(tag, "")) for tag in ("first_frame", "l", "w", "h"))
            for step, pose in enumerate(tracklet.iterfind("poses/item")):
                place = [float(pose.findtext(tag, "")) for tag in ("tx", "ty", "tz", "rz")]
                rows.append([first + step, number, *size, *place])
    except (ElementTree.ParseError, ValueError) as error:
        raise InputError(f"{path}: not KITTI's tracklets: {error}") from None
    keys, sizes, bottoms, yaws = np.hsplit(np.reshape(rows, (-1, 9)), [2, 5, 8])
    return keys, sizes, rigid(Rotation.from_euler("z", yaws).as_matrix(), bottoms + sizes * [0, 0, 0.5])
