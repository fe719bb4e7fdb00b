"""KITTI raw: a drive, rectified (_sync) or not (_extract), with its day's calibration in the folder above."""

from dataclasses import replace
from itertools import product
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from dynvo.datasets.calibration import kitti as calibration
from dynvo.datasets.calibration.section import load
from dynvo.datasets.frames import FrameFiles
from dynvo.datasets.images import list_images, numbered_images, read_image
from dynvo.datasets.layouts import kitti, lists
from dynvo.datasets.layouts.timing import pair_files
from dynvo.datasets.recording import Given, Recording
from dynvo.datasets.text import read_table
from dynvo.datasets.truth import Truth
from dynvo.errors import InputError
from dynvo.geometry.se3 import rigid

OPTIONS = ()
CORNERS = np.array(list(product((-0.5, 0.5), repeat=3)))
CALIBRATION = "calib_cam_to_cam.txt"


def recognises(path: Path) -> bool:
    left = kitti.left_camera(path, "image_0{}/data")
    return left is not None and (path / f"image_0{left}/timestamps.txt").is_file()


def read(folder: Path, given: Given) -> Recording:
    left = kitti.left_camera(folder, "image_0{}/data") or 0
    day = folder if (folder / CALIBRATION).is_file() else folder.parent
    is_replaced = (given.calibration or given.intrinsics) and not (day / CALIBRATION).is_file()
    rigs = [] if is_replaced else [calibration.pair(load(day / CALIBRATION), left)]
    frames, times, absent, start = _frames(folder, left)

    def truth() -> Truth | None:
        if not (rigs and (folder / "oxts").is_dir()):
            return None
        size = read_image(frames[0].image).shape[1::-1]
        is_rectified = size == rigs[0].left.size or not rigs[0].left.other
        T_camera_cam0 = calibration.T_camera_cam0(load(day / CALIBRATION), left, is_rectified)
        T_camera_lidar = T_camera_cam0 @ _mount(day / "calib_velo_to_cam.txt")
        own = (
            times if is_rectified else lists.read_times(folder / "oxts/timestamps.txt", rising=False) - start
        )
        oxts = np.array([read_table(folder / f"oxts/data/{n:010d}.txt", 30)[0] for n in range(len(own))])
        cameras = kitti.gps_poses(oxts, T_camera_lidar @ _mount(day / "calib_imu_to_velo.txt"))
        if not (is_rectified and (folder / "tracklet_labels.xml").is_file()):
            own, firsts = np.unique(own, return_index=True)
            return Truth(own, cameras[firsts])
        keys, sizes, in_lidar = _read_tracklets(folder / "tracklet_labels.xml")
        poses = T_camera_lidar @ in_lidar
        corners = (CORNERS * sizes[:, None]) @ poses[:, :3, :3].mT + poses[:, None, :3, 3]
        pixels = ((corners / corners[..., 2:].clip(0.1)) @ rigs[0].left.matrix[:2].T).clip(0, size)
        return kitti.labelled_truth(times, cameras, keys, np.hstack([pixels.min(1), pixels.max(1)]), poses)

    return Recording(folder.name, frames, True, rigs, truth, absent)


def _frames(folder: Path, left: int) -> tuple[list[FrameFiles], np.ndarray, int, float]:
    """`kitti.stereo_frames`, and the first stamp. An _extract drive counts each camera's frames apart."""
    first, second = (folder / f"image_0{number}" for number in (left, left + 1))
    stamps = lists.read_times(first / "timestamps.txt")
    if not (
        folder.name.endswith("_extract")
        and numbered_images(first / "data")
        and numbered_images(second / "data")
    ):
        return *kitti.stereo_frames(first / "data", second / "data", stamps), stamps[0]
    paired = pair_files(folder, list_images(first / "data"), list_images(second / "data"), None, None)
    frames = [replace(frame, time=frame.time - float(stamps[0])) for frame in paired.frames]
    return frames, stamps - stamps[0], paired.absent, stamps[0]


def _mount(path: Path) -> np.ndarray:
    file = load(path)
    return rigid(file.array((3, 3), "R"), file.array((3,), "T"))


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
    return keys, sizes, rigid(kitti.about(2, yaws), bottoms + sizes * [0, 0, 0.5])
