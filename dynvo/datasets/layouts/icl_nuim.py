"""ICL-NUIM's TUM-compatible download: rgb/N.png, depth/N.png and perhaps a .gt.freiburg path."""

from pathlib import Path

import numpy as np

from dynvo.datasets.calibration.rig import Optics, Rig
from dynvo.datasets.frames import FrameFiles
from dynvo.datasets.images import numbered_images
from dynvo.datasets.layouts.tum import DEPTH_SCALE
from dynvo.datasets.recording import Given, Recording
from dynvo.datasets.trajectory import read_trajectory
from dynvo.datasets.truth import Truth

OPTIONS = ()
RATE = 30.0
RIG = Rig("ICL-NUIM's published intrinsics", Optics.of((481.2, 480.0, 319.5, 239.5), size=(640, 480)))
MIRROR = np.diag([1.0, -1, 1, 1])  # the published fy is -480: its poses are of a camera whose y points up


def recognises(folder: Path) -> bool:
    named = folder.name.endswith("_frei_png") or any(folder.glob("*.gt.freiburg"))
    return named and bool(numbered_images(folder / "rgb"))


def read(folder: Path, given: Given) -> Recording:
    scale = given.depth_scale or DEPTH_SCALE
    images = sorted(numbered_images(folder / "rgb").items())
    frames = [FrameFiles(n / RATE, file, folder / "depth" / file.name, scale) for n, file in images]

    def truth() -> Truth | None:
        for path in sorted(folder.glob("*.gt.freiburg")):
            numbers, poses = read_trajectory(path)
            return Truth(numbers / RATE, MIRROR @ poses @ MIRROR)
        return None

    return Recording(folder.name, frames, False, [RIG], truth)
