"""A ZED's factory file, SN<serial>.conf: one calibration for each resolution."""

from dataclasses import replace

import numpy as np

from dynvo.datasets.calibration import named
from dynvo.datasets.calibration.rig import Rig
from dynvo.datasets.calibration.section import Section
from dynvo.geometry.se3 import from_vector

SIZES = {
    "2K": (2208, 1242),
    "FHD1200": (1920, 1200),
    "FHD": (1920, 1080),
    "HD": (1280, 720),
    "SVGA": (960, 600),
    "VGA": (672, 376),
}


def recognises(file: Section) -> bool:
    return file.has(*(f"LEFT_CAM_{mode}" for mode in SIZES))


def read(file: Section) -> list[Rig]:
    return [_rig(file, mode) for mode in SIZES if file.has(f"LEFT_CAM_{mode}")]


def _rig(file: Section, mode: str) -> Rig:
    stereo = file.part("STEREO")
    y, z, *rotation = (
        stereo.number(f"{name}_{mode}", name, default=0) for name in ("TY", "TZ", "RX", "CV", "RZ")
    )
    millimetres = np.array([-stereo.number("Baseline"), y, z])
    left, right = (
        replace(named.optics(file.part(f"{side}_CAM_{mode}")), size=SIZES[mode]) for side in ("LEFT", "RIGHT")
    )
    return Rig(f"{file.source}, {mode}", left, right).with_pose(
        from_vector(np.r_[millimetres / 1000, rotation])
    )
