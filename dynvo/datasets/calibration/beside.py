"""Finds the calibration that lies beside a recording."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from dynvo.datasets.calibration import kalibr, read_calibration
from dynvo.datasets.calibration.rig import Rig
from dynvo.datasets.calibration.section import INI, JSON, XML, YAML, load
from dynvo.errors import InputError

SUFFIXES = (*YAML, *JSON, *XML, *INI, ".txt", ".ini")
SUBFOLDERS = ("calib", "calibration", "intrinsic", "intrinsics", "camera", "config")
MOST_FILES = 50  # in one folder; more are the frames' own
CALIBRATION = re.compile(r"calib|intrinsic|camchain|imucam|^sn\d+$", re.I)  # names that promise one
LIKELY = re.compile(r"cam|extrinsic|stereo|left|right|^(k|ost|sensor)$", re.I)
NOT_OURS = re.compile(r"depth|pose|traj|time|stamp|(?<![a-z])ir(?![a-z])|velo", re.I)
HALVES = ("left", "right"), ("cam0", "cam1"), ("cam_0", "cam_1"), ("intrinsic", "extrinsic")


def find_calibration(recording: Path, folders: Iterable[Path] = ()) -> list[Rig]:
    """Looks in the recording and in `folders`, in their `SUBFOLDERS`, and for its namesake next to it."""
    places = list(dict.fromkeys([recording if recording.is_dir() else recording.parent, *folders]))
    places += [sub for place in places for name in SUBFOLDERS if (sub := place / name).is_dir()]
    own_name = re.compile(rf"{re.escape(recording.stem)}([-_.](calib|camchain).*)?", re.I)
    namesakes = [file for file in _listed(recording.parent, SUFFIXES) if own_name.fullmatch(file.stem)]
    inside = [file for place in dict.fromkeys(places) for file in _candidates(place)]
    first, second = (namesakes, inside) if recording.is_file() else (inside, namesakes)
    return _agreed(recording, first) or _agreed(recording, second)


def _listed(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    names = sorted(os.listdir(folder)) if folder.is_dir() and os.access(folder, os.R_OK) else ()
    return [folder / name for name in names if name.lower().endswith(suffixes) and not name.startswith(".")]


def _candidates(folder: Path) -> list[Path]:
    likely = [
        file
        for file in _listed(folder, SUFFIXES)
        if not NOT_OURS.search(file.stem)
        and (file.suffix.lower() in YAML + XML or CALIBRATION.search(file.stem) or LIKELY.search(file.stem))
    ]
    return likely if len(likely) <= MOST_FILES else []


def _agreed(recording: Path, files: list[Path]) -> list[Rig]:
    """The fullest of the calibrations in these files. They must all be of one camera."""
    imus = [file for file in files if _describes_imu(file)][:1]
    files = [file for file in files if file not in imus]
    found, errors = [], []
    used: set[Path] = set()
    pairs = [(a, b) for a in files for b in files if a != b and _are_halves(a, b)]
    for group in [*pairs, *((file,) for file in files)]:
        if used.isdisjoint(group):
            try:
                found.append(read_calibration(*group, *imus))
                used.update(group)
            except InputError as error:
                errors += [error] if CALIBRATION.search(group[0].stem) else []
    if not found and errors:
        raise errors[0]
    found.sort(key=lambda rigs: (not rigs[0].baseline, not rigs[0].imu))
    for rigs in found[1:]:
        if not np.allclose(rigs[0].left.matrix, found[0][0].left.matrix, rtol=1e-3):
            sources = f"{found[0][0].source} and {rigs[0].source}"
            raise InputError(f"{recording}: {sources} differ; choose one with --calibration")
    return found[0] if found else []


def _are_halves(first: Path, second: Path) -> bool:
    """Such as left.yaml and right.yaml, or cam0/sensor.yaml and cam1/sensor.yaml."""
    one, other = (f"{file.parent.name}/{file.name}".lower() for file in (first, second))
    return any(other in (one.replace(a, b), b.join(one.rsplit(a, 1))) for a, b in HALVES)


def _describes_imu(file: Path) -> bool:
    try:
        return "imu" in f"{file.parent.name}/{file.stem}".lower() and kalibr.describes_imu(load(file))
    except InputError:
        return False
