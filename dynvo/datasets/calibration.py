"""Calibration files: YAML from OpenCV, ROS, Kalibr and EuRoC, and a camera matrix as plain text."""

import math
import re
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from dynvo.datasets.rig import Optics, Rig, ros_pose
from dynvo.datasets.text import NUMBER, read_rows, read_text
from dynvo.errors import InputError
from dynvo.geometry.se3 import rigid

# OpenCV fixes no names. These are its samples' and the usual others, with {} for a pair's 1 and 2.
MATRIX = ("camera_matrix{}", "cameraMatrix{}", "K{}", "M{}")
DISTORTION = ("distortion_coefficients{}", "distortion_coeffs{}", "dist_coeffs{}", "distCoeffs{}", "D{}")


def read_calibration(*paths: Path) -> Rig:
    """One file, or two: left and right, or OpenCV's intrinsics and extrinsics."""
    source = " and ".join(map(str, paths))
    if all(path.suffix.lower() in (".yaml", ".yml") for path in paths):
        sections = [Section(str(path), _load(path)) for path in paths]
        if any("T" in section.values for section in sections):
            sections = [Section(source, {k: v for section in sections for k, v in section.values.items()})]
        cameras = [optics for section in sections for optics in section.cameras()]
    else:
        cameras = [Optics(_plain_matrix(path)) for path in paths]
    if len(cameras) not in (1, 2):
        raise InputError(f"{source}: {len(cameras)} cameras are described; give one, or a left and a right")
    return Rig(source, *cameras)


class Section:
    """A YAML mapping whose values are still text."""

    def __init__(self, source: str, values: Any) -> None:
        if not isinstance(values, dict):
            raise InputError(f"{source}: not a calibration from OpenCV, ROS or Kalibr")
        self.source, self.values = source, values

    def cameras(self) -> list[Optics]:
        if "cam0" in self.values:  # Kalibr's chain
            names = [name for name in ("cam0", "cam1") if name in self.values]
            return [Section(f"{self.source}, {name}", self.values[name]).optics() for name in names]
        if "T" in self.values or any(name.format(2) in self.values for name in MATRIX):
            return [self.optics("1"), self.optics("2")]
        return [self.optics()]

    def optics(self, number: str = "") -> Optics:
        values = self.values
        if "intrinsics" in values:
            if (kind := values.get("camera_model", "pinhole")) != "pinhole":
                raise InputError(f"{self.source}: the camera model {kind!r} is not supported; use pinhole")
            fx, fy, cx, cy = self.array((4,), "intrinsics")
            matrix = np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])
        else:
            matrix = self.array((3, 3), *(name.format(number) for name in MATRIX))
        distortion = self.array((-1,), *(name.format(number) for name in DISTORTION))
        model = values.get(
            "distortion_model", {"0": "radtan", "1": "fisheye"}.get(str(values.get("fisheye_model")))
        )
        if model is None and len(distortion) == 4 and distortion.any():
            raise InputError(
                f"{self.source}: four coefficients fit two lens models; "
                "add the line `distortion_model: fisheye` or `distortion_model: radtan`"
            )
        distortion = distortion if distortion.size else np.zeros(4)
        return Optics(matrix, str(model or "radtan").lower(), distortion, self.size(), self.pose(number))

    def size(self) -> tuple[int, int] | None:
        if "resolution" in self.values:
            width, height = self.array((2,), "resolution")
        elif "image_width" in self.values:
            width, height = self.array((), "image_width"), self.array((), "image_height")
        else:
            return None
        return int(width), int(height)

    def pose(self, number: str) -> np.ndarray:
        if number == "2":
            return rigid(self.array((3, 3), "R"), self.array((3,), "T"))
        if "T_cn_cnm1" in self.values:
            return self.array((4, 4), "T_cn_cnm1")
        if "T_BS" in self.values:
            return np.linalg.pinv(self.array((4, 4), "T_BS"))
        if "projection_matrix" in self.values:
            return ros_pose(
                self.array((3, 3), "rectification_matrix"), self.array((3, 4), "projection_matrix")
            )
        return np.eye(4)

    def array(self, shape: tuple[int, ...], *names: str) -> np.ndarray:
        """The first of `names` that is there: nested lists, or a mapping with `data`."""
        name = next((name for name in names if name in self.values), None)
        if name is None:
            raise InputError(f"{self.source}: has no {' or '.join(names)}")
        value = self.values[name]
        cells = np.array(value.get("data") if isinstance(value, dict) else value, object).ravel()
        if wrong := [str(cell) for cell in cells if not NUMBER.fullmatch(str(cell))]:
            raise InputError(f"{self.source}: {name} holds {wrong[0][:40]!r}, which is not a number")
        if (count := math.prod(shape)) not in (-1, len(cells)):
            raise InputError(f"{self.source}: {name} has {len(cells)} numbers, not {count}")
        return cells.astype(float).reshape(shape)


def _load(path: Path) -> Any:
    text = re.sub("^%YAML:.*", "", read_text(path), flags=re.MULTILINE)  # OpenCV's first line is not YAML
    try:
        return yaml.load(text, yaml.BaseLoader)  # builds only text, lists and dicts, whatever the tags
    except yaml.YAMLError as error:
        raise InputError(f"{path}: not YAML: {' '.join(str(error).split())}") from None


def _plain_matrix(path: Path) -> np.ndarray:
    """3×3, or the corner of ScanNet's 4×4."""
    rows = read_rows(path)
    if len(rows) not in (3, 4):
        raise InputError(f"{path}: has {len(rows)} rows; expected a 3×3 camera matrix, or a .yaml file")
    return np.array([row.floats(row.fields, len(rows)) for row in rows])[:3, :3]
