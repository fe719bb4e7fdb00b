"""A plain folder of images with depth or right images, in subfolders or side by side."""

import re
from collections.abc import Callable
from pathlib import Path

import numpy as np

from dynvo.datasets.frames import FrameFiles
from dynvo.datasets.layouts.streams import find_roles, one_stream
from dynvo.datasets.layouts.timing import pair_files
from dynvo.datasets.recording import Given, Recording
from dynvo.datasets.trajectory import read_truth
from dynvo.datasets.truth import Truth
from dynvo.errors import InputError

OPTIONS = ("rate",)
TRUTH = re.compile(r"(ground_?truth|gt)\.(txt|tum|csv)", re.I)


def recognises(path: Path) -> bool:
    return path.is_dir() and bool(find_roles(path))


def read(folder: Path, given: Given) -> Recording:
    roles = find_roles(folder)
    stereo = "depth" not in roles or ("right" in roles and given.stereo)
    wanted = ("left", "colour") if stereo else ("colour", "left")
    images = one_stream(folder, roles, *wanted, "image", "other")
    seconds = one_stream(folder, roles, "right" if stereo else "depth")
    places = [
        place for file in (images[0], seconds[0]) for place in file.parents if place.is_relative_to(folder)
    ]
    rigs = given.rigs_beside(folder, places)
    scale = None if stereo else required_depth_scale(folder, given.units_of_depth(rigs))
    paired = pair_files(folder, images, seconds, scale, given.rate)
    return paired.recording(folder.name, rigs, truth_beside(places, paired.frames))


def required_depth_scale(folder: Path, scale: float | None) -> float:
    if scale is None:
        raise InputError(
            f"{folder}: the unit of its depth is not known; give --depth-scale (1000 for mm, 1 for metres)"
        )
    return scale


def truth_beside(places: list[Path], frames: list[FrameFiles]) -> Callable[[], Truth | None]:
    def truth() -> Truth | None:
        files = (
            file for place in places for file in sorted(place.glob("[gG]*")) if TRUTH.fullmatch(file.name)
        )
        path = next(files, None)
        return read_truth(path, np.array([frame.time for frame in frames])) if path else None

    return truth
