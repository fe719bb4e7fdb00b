"""3D Scanner App's "All Data" export: frame_N.jpg, depth_N.png in millimetres, and frame_N.json."""

from pathlib import Path

import numpy as np

from dynvo.datasets.calibration.rig import Optics, Rig
from dynvo.datasets.calibration.section import load
from dynvo.datasets.frames import FrameFiles
from dynvo.datasets.layouts.arkit import arkit_truth
from dynvo.datasets.recording import Given, Recording
from dynvo.datasets.truth import Truth
from dynvo.errors import InputError

OPTIONS = ()
DEPTH_SCALE = 1000.0


def recognises(path: Path) -> bool:
    first = min(path.glob("frame_*.json"), default=None)
    return first is not None and b"cameraPoseARFrame" in first.read_bytes()


def read(folder: Path, given: Given) -> Recording:
    """The app keeps the image of only some frames. Autofocus changes the intrinsics by under 1%."""
    images, frames, records = sorted(folder.glob("frame_*.jpg")), [], []
    for image in images:
        depth, about = (
            image.with_name(image.stem.replace("frame", "depth") + ".png"),
            image.with_suffix(".json"),
        )
        if depth.is_file() and about.is_file():
            records.append(record := load(about))
            frames.append(FrameFiles(record.number("time"), image, depth, given.depth_scale or DEPTH_SCALE))
    if not frames:
        raise InputError(
            f"{folder}: no frame_N.jpg has its depth_N.png; scan with LiDAR, and export All Data"
        )
    matrix = np.median([record.array((3, 3), "intrinsics") for record in records], 0)

    def truth() -> Truth | None:
        poses = np.array([record.array((4, 4), "cameraPoseARFrame") for record in records])
        return arkit_truth(np.array([frame.time for frame in frames]), poses)

    rig = Rig(f"{folder / 'frame_*.json'}", Optics(matrix))
    return Recording(folder.name, frames, False, [rig], truth, len(images) - len(frames))
