"""ROS's calibration files: YAML, a CameraInfo message as text, and the calibrator's ost.txt."""

import re
from dataclasses import replace
from pathlib import Path

from dynvo.datasets.calibration import opencv
from dynvo.datasets.calibration.rig import Rig
from dynvo.datasets.calibration.section import Section
from dynvo.datasets.text import NUMBER, read_lines
from dynvo.errors import InputError

ROTATION, PROJECTION = (
    ("rectification_matrix", "rectification", "R"),
    ("projection_matrix", "projection", "P"),
)


def recognises(file: Section) -> bool:
    return file.has(*PROJECTION) and file.has(*ROTATION) and file.has("camera_matrix", "K")


def read(file: Section) -> list[Rig]:
    optics = opencv.optics(file)
    if len(optics.distortion) == 4 and optics.distortion.any() and not optics.is_fisheye:
        # ROS's own calibrator writes four only for a fisheye, and older versions still call it plumb_bob.
        is_calibrators = re.match("narrow_stereo", str(file.get("camera_name")))
        optics = replace(optics, model="fisheye", is_model_known=True) if is_calibrators else optics
    rectification = file.array((3, 3), *ROTATION), file.array((3, 4), *PROJECTION)
    return [Rig(file.source, optics.with_rectification(*rectification))]


def ost_cameras(path: Path) -> list[Section]:
    """Each camera starts at `[image]`. A name is on a line of its own, with its numbers below it."""
    cameras: list[dict] = []
    rows: list[str] = []
    for line in read_lines(path):
        if line.text.lower() == "[image]":
            cameras.append({})
        elif NUMBER.match(line.text):
            rows.append(line.text)
        elif cameras and line.text.startswith("["):
            cameras[-1]["camera_name"] = line.text.strip("[]")
        elif cameras:
            if line.text in cameras[-1]:
                raise InputError(f"{path}: {line.text} is set twice")
            rows = cameras[-1][line.text] = []
    return [Section(str(path), values) for values in cameras]
