"""Recordings and cameras. A reader finds a `Recording`, which is calibrated and checked into a `Sequence`."""

import os
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType

from dynvo.datasets import kitti_scene_flow
from dynvo.datasets.bags import realsense as realsense_bag
from dynvo.datasets.bags import ros
from dynvo.datasets.calibration import read_calibration
from dynvo.datasets.frames import Frame
from dynvo.datasets.layouts import (
    euroc,
    folder,
    icl_nuim,
    kitti_odometry,
    kitti_raw,
    kitti_tracking,
    record3d,
    scanner_app,
    tum,
    video,
)
from dynvo.datasets.layouts.streams import MAX_LEVELS, subfolders
from dynvo.datasets.live import capture, realsense
from dynvo.datasets.live.playback import replay
from dynvo.datasets.masks import with_masks
from dynvo.datasets.opening import calibrated
from dynvo.datasets.recording import Given
from dynvo.datasets.sequence import Sequence
from dynvo.datasets.truth import Truth
from dynvo.errors import InputError

__all__ = ["Frame", "Sequence", "Truth", "open_sequence", "replay"]

CAMERAS = (capture, realsense)
DATA_SETS = (icl_nuim, tum, euroc, kitti_odometry, kitti_raw, kitti_tracking, record3d, scanner_app)
READERS = (*DATA_SETS, folder, realsense_bag, ros, video)  # the first that recognises a path reads it
ARCHIVES = (".zip", ".tar", ".tgz", ".gz", ".bz2", ".xz", ".7z", ".rar", ".zst")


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
    rigs = read_calibration(*map(Path, files)) if files else []
    given = Given(pinhole, depth_scale, baseline, lens, rate, rigs, tuple(topics) if topics else None, right)
    reader, source = _reader(str(path))
    for option in ("rate", "topics", "right"):
        if getattr(given, option) and option not in reader.OPTIONS:
            raise InputError(f"{source}: --{option} does not apply to its layout")
    sequence = calibrated(str(source), reader.read(source, given), given)
    if ignore or instances:
        sequence = with_masks(sequence, *(Path(each) if each else None for each in (ignore, instances)))
    return sequence


def _reader(name: str) -> tuple[ModuleType, Path | str]:
    for camera in CAMERAS:
        if camera.recognises(name):
            return camera, name
    path = Path(os.path.abspath(name))  # names and parents matter, so "." will not do
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if not os.access(path, os.R_OK):
        raise InputError(f"{path}: permission denied")
    if kitti_scene_flow.find_scenes(path):
        raise InputError(f"{path}: holds KITTI's scene-flow pairs, not a sequence; use `dynvo flow`")
    for reader in READERS:
        if reader is folder and (inner := _wrapped_data_set(path)):
            return inner
        if reader.recognises(path):
            return reader, path
    if path.suffix.lower() in ARCHIVES:
        raise InputError(f"{path}: is an archive; unpack it, and give the folder")
    inside = (
        [sub for sub in subfolders(path) if any(each.recognises(sub) for each in READERS)]
        if path.is_dir()
        else []
    )
    raise InputError(
        f"{path}: unknown layout; "
        + (
            f"give one of the recordings in it, such as {inside[0]}"
            if inside
            else "expected a bag, a stereo video, one sequence of a data set in docs/data.md, or numbered "
            "images with depth (color/, depth/) or right images (left/, right/)"
        )
    )


def _wrapped_data_set(path: Path) -> tuple[ModuleType, Path] | None:
    """Unpacking an archive often leaves the recording as the only folder in another."""
    for _ in range(MAX_LEVELS):
        if not path.is_dir() or len(inner := subfolders(path)) != 1:
            return None
        path = inner[0]
        if reader := next((each for each in DATA_SETS if each.recognises(path)), None):
            return reader, path
    return None
