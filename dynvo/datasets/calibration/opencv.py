"""OpenCV's FileStorage, as YAML, XML or JSON. OpenCV fixes no names: these are its samples' and the usual."""

from dataclasses import replace

import numpy as np

from dynvo.datasets.calibration.rig import Optics, Rig
from dynvo.datasets.calibration.section import Section
from dynvo.geometry.se3 import from_vector, rigid

MATRIX = ("camera_matrix", "K", "M", "CM", "mtx", "intrinsic_matrix", "intrinsic", "intrinsics")
DISTORTION = (
    "distortion_coefficients",
    "distortion_coeffs",
    "dist_coeffs",
    "dist_coeff",
    "distortion",
    "dist",
    "D",
)
ONLY, FIRST, SECOND = ("{}",), ("{}1", "{}_left", "left_{}", "{}_l"), ("{}2", "{}_right", "right_{}", "{}_r")
ROTATION, TRANSLATION = ("R", "rotation", "rotation_matrix"), ("T", "translation", "translation_vector")


def recognises(file: Section) -> bool:
    return file.has(*_names(MATRIX, ONLY + FIRST))


def holds_pose(file: Section) -> bool:
    return file.has(*TRANSLATION)


def read(file: Section) -> list[Rig]:
    if not file.has(*_names(MATRIX, FIRST)):
        return [Rig(file.source, optics(file))]
    rotation = file.array((-1,), *ROTATION)
    rotation = (
        from_vector(np.r_[0, 0, 0, rotation])[:3, :3] if len(rotation) == 3 else file.array((3, 3), *ROTATION)
    )
    left = optics(file, FIRST)
    right = replace(optics(file, SECOND), T_camera_rig=rigid(rotation, file.array((3,), *TRANSLATION)))
    if file.has("P1") and file.has("P2"):
        left = replace(left, other=_rectified(file, "P1", left))
        right = replace(right, other=_rectified(file, "P2", right))
    return [Rig(file.source, left, right)]


def optics(file: Section, side: tuple[str, ...] = ONLY) -> Optics:
    """No coefficients means no distortion, unless they are there under a name that is not known."""
    names = _names(DISTORTION, side)
    if not file.has(*names):
        for name in file.values:
            if "dist" in str(name).lower() and "model" not in str(name).lower():
                raise file.error(f"has {name} but no {names[0]}; rename it")
    distortion = file.array((-1,), *names) if file.has(*names) else np.zeros(0)
    model = file.get("distortion_model") or {"0": "radtan", "1": "fisheye"}.get(
        str(file.get("fisheye_model"))
    )
    return Optics(
        file.array((3, 3), *_names(MATRIX, side)),
        str(model or "radtan").lower(),
        distortion if distortion.size else np.zeros(4),
        file.size(),
        is_model_known=bool(model) or len(distortion) != 4,
    )


def _rectified(file: Section, name: str, raw: Optics) -> Optics:
    """The Karlsruhe sequences were cropped after rectification, and have a second P for that."""
    is_cropped = file.has(f"{name}_roi")
    return Optics.rectified(file.array((3, 4), f"{name}_roi", name), None if is_cropped else raw.size)


def _names(names: tuple[str, ...], side: tuple[str, ...]) -> list[str]:
    return [pattern.format(name) for name in names for pattern in side]
