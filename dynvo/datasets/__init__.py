"""Recordings and cameras. Each layout is one module with `recognises(path)` and `read(path, given)`."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from dynvo.datasets import (
    euroc,
    folder,
    icl_nuim,
    kitti_odometry,
    kitti_raw,
    kitti_scene_flow,
    kitti_tracking,
    realsense,
    rectification,
    ros_bag,
    tum,
    video,
)
from dynvo.datasets.calibration import read_calibration
from dynvo.datasets.given import Given
from dynvo.datasets.masks import with_masks
from dynvo.datasets.replay import replay
from dynvo.datasets.rig import Rig
from dynvo.datasets.sequence import Frame, Sequence
from dynvo.datasets.truth import Truth
from dynvo.errors import InputError

__all__ = ["Frame", "Sequence", "Truth", "open_sequence", "replay"]

FILES = (ros_bag, video)
FOLDERS = (ros_bag, icl_nuim, tum, euroc, kitti_odometry, kitti_raw, kitti_tracking, folder)
OWN_OPTIONS = {"rate": (folder, video), "topics": (ros_bag,), "right": (video,)}
WIDEST_BASELINE = 2.0  # metres; more in a file is far likelier to be millimetres or chessboard squares


def open_sequence(
    path: Path | str,
    intrinsics: Iterable[float] | None = None,
    depth_scale: float | None = None,
    baseline: float | None = None,
    distortion: Iterable[float] | None = None,
    rate: float | None = None,
    *,
    calibration: Path | str | Iterable[Path | str] | None = None,
    topics: Iterable[str] | None = None,
    right: Path | str | None = None,
    ignore: Path | str | None = None,
    instances: Path | str | None = None,
) -> Sequence:
    """Open a recording in any known layout, or a camera. What is given here overrides its own calibration.

    `intrinsics` is fx, fy, cx, cy; `depth_scale` is units per metre; `baseline` is in metres; `rate` is in
    frames a second; `calibration` is a file or two; `topics` are a bag's image and its depth or right image;
    `right` is the right camera's video; `ignore` is a picture that is white where nothing may be used;
    `instances` is a folder with the user's own segmentation of each image.
    """
    pinhole, lens = (None if values is None else tuple(values) for values in (intrinsics, distortion))
    files = [calibration] if isinstance(calibration, Path | str) else calibration
    rig = read_calibration(*map(Path, files)) if files else None
    given = Given(pinhole, depth_scale, baseline, lens, rate, rig, tuple(topics) if topics else None, right)
    sequence = _read(str(path), given)
    rig = rig or (None if pinhole else sequence.rig)
    sequence = _calibrated(sequence, rig, given) if rig else sequence
    sequence.calibration = rig.source if rig else "--intrinsics" if pinhole else "the layout's own"
    if ignore or instances:
        sequence = with_masks(sequence, *(Path(each) if each else None for each in (ignore, instances)))
    return sequence


def _read(name: str, given: Given) -> Sequence:
    path = Path(os.path.abspath(name))  # names and parents matter, so "." will not do
    if name.startswith(video.CAPTURE):
        return video.read_capture(name, given)
    if name.partition(":")[0] == realsense.NAME and not path.exists():
        return realsense.read(name, given)
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if kitti_scene_flow.find_scenes(path):
        raise InputError(f"{path}: holds KITTI's scene-flow pairs, not a sequence; use `dynvo flow`")
    layout = next((each for each in (FOLDERS if path.is_dir() else FILES) if each.recognises(path)), None)
    if layout is None:
        raise InputError(
            f"{path}: unknown layout; expected a ROS bag, a stereo video, one TUM RGB-D, Bonn, ICL-NUIM, "
            "EuRoC or KITTI sequence, or numbered images with depth (color/, depth/) "
            "or right images (left/, right/)"
        )
    for option, layouts in OWN_OPTIONS.items():
        if getattr(given, option) and layout not in layouts:
            raise InputError(f"{path}: --{option} does not apply to its layout")
    return layout.read(path, given)


def _calibrated(sequence: Sequence, rig: Rig, given: Given) -> Sequence:
    """Adds the rig's lens to the sequence's camera, or rectifies its frames."""
    baseline = sequence.camera.baseline
    if given.distortion:
        raise InputError(f"{rig.source}: has its own lens model; --distortion needs --intrinsics with it")
    if baseline and baseline > WIDEST_BASELINE and not given.baseline:
        raise InputError(
            f"{rig.source}: its baseline of {baseline:g} seems not to be in metres; give --baseline"
        )
    sequence = replace(sequence, size=rig.left.size)
    if not rectification.is_needed(rig, stereo=baseline is not None):
        return replace(sequence, camera=replace(sequence.camera, distortion=rig.left.distortion[:5].tolist()))
    size = rig.left.size or next(iter(sequence)).image.shape[1::-1]
    rectifier = rectification.Rectifier(rig, size, baseline)
    imu = sequence.imu and replace(sequence.imu, T_camera_imu=rectifier.turn @ sequence.imu.T_camera_imu)
    return replace(sequence, camera=rectifier.camera, size=size, rectifier=rectifier, imu=imu)
