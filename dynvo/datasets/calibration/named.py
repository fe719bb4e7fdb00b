"""Files that name each number: fx, fy, cx, cy, k1 and so on. RealSense's tools write ppx, ppy and coeffs."""

import numpy as np

from dynvo.datasets.calibration import opencv
from dynvo.datasets.calibration.rig import FISHEYE, Optics, Rig
from dynvo.datasets.calibration.section import Section

INTRINSICS = ("fx", "fl_x"), ("fy", "fl_y"), ("cx", "ppx"), ("cy", "ppy")
RADIAL, EQUIDISTANT = ("k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6"), ("k1", "k2", "k3", "k4")


def recognises(file: Section) -> bool:
    return file.has(*INTRINSICS[0])


def read(file: Section) -> list[Rig]:
    model = str(file.get("distortion_model", "camera_model", "model")).lower()
    is_fisheye = any(word in model for word in (*FISHEYE, "kannala")) or (
        file.has("k4") and not file.has("p1")
    )
    rig = Rig(file.source, optics(file, "", is_fisheye))
    return [rig.with_baseline(file.number("baseline")) if file.has("baseline") else rig]


def optics(file: Section, prefix: str = "", is_fisheye: bool = False) -> Optics:
    intrinsics = [file.number(*(prefix + name for name in names)) for names in INTRINSICS]
    if file.has(*(lists := [prefix + name for name in ("coeffs", *opencv.DISTORTION)])):
        distortion = file.array((-1,), *lists)[: 4 if is_fisheye else None]
    else:
        names = EQUIDISTANT if is_fisheye else RADIAL
        distortion = np.array([file.number(prefix + name, default=0) for name in names])
    return Optics.of(intrinsics, distortion, model="fisheye" if is_fisheye else "radtan", size=file.size())
