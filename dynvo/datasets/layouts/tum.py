"""TUM RGB-D's layout, which Bonn and ETH3D share: rgb.txt and depth.txt, or associations.txt."""

import re
from importlib import resources
from pathlib import Path

import numpy as np

from dynvo.camera import Camera
from dynvo.datasets.calibration.rig import Optics, Rig
from dynvo.datasets.frames import FrameFiles
from dynvo.datasets.images import SUFFIXES
from dynvo.datasets.layouts import lists
from dynvo.datasets.layouts.folder import required_depth_scale, truth_beside
from dynvo.datasets.layouts.timing import RATE
from dynvo.datasets.pairing import MAX_DEPTH_GAP, pair_nearest, usual_step
from dynvo.datasets.recording import Given, Recording
from dynvo.datasets.stamps import EPOCH, units_per_second
from dynvo.datasets.text import SEPARATOR, read_rows
from dynvo.datasets.truth import Truth
from dynvo.errors import InputError
from dynvo.geometry.se3 import rigid
from dynvo.yaml_files import Settings, read_yaml

OPTIONS = ("rate",)
DEPTH_SCALE = 5000.0

# Bonn's poses are of the motion-capture markers, in ROS axes. Its published rotation has a scale of 1.06.
BONN_AXES = np.array([[-1.0, 0, 0, 0], [0, 0, 1, 0], [0, 1, 0, 0], [0, 0, 0, 1]])
BONN_MARKER_ROTATION = [[1.0157, 0.1828, -0.2389], [0.0009, -0.8431, -0.6413], [-0.3009, 0.6147, -0.8085]]
BONN_MARKER_OFFSET = np.array([0.0113, -0.0098, 0.0111])


class Preset(Settings):
    """A file in configs/cameras."""

    names: list[str]
    size: tuple[int, int]
    camera: Camera


def recognises(path: Path) -> bool:
    has_list = (path / "rgb.txt").is_file() or (path / "depth.txt").is_file()
    return has_list or (path.is_dir() and bool(lists.find(path, lists.ASSOCIATIONS)))


def read(folder: Path, given: Given) -> Recording:
    name, preset = _preset(folder.name)
    rigs = [preset] if preset else given.rigs_beside(folder)
    scale = given.units_of_depth(rigs)
    notes: list[str] = []
    associations = lists.find(folder, lists.ASSOCIATIONS)
    if associations and not all((folder / file).is_file() for file in ("rgb.txt", "depth.txt")):
        frames, absent = _associated(associations, required_depth_scale(folder, scale), given.rate, notes)
    elif given.rate:
        raise InputError(f"{folder}: --rate does not apply to its layout")
    else:
        notes += [] if scale else [f"depth is taken as TUM's {DEPTH_SCALE:g} units a metre"]
        frames, absent = _paired(folder, scale or DEPTH_SCALE)

    def truth() -> Truth | None:
        found = truth_beside([folder], frames)()
        if found and name == "bonn":
            u, _, vt = np.linalg.svd(BONN_MARKER_ROTATION)  # for the nearest rotation
            marker = rigid(u @ vt, BONN_MARKER_OFFSET)
            return Truth(found.times, BONN_AXES.T @ found.poses @ BONN_AXES @ marker)
        return found

    return Recording(folder.name, frames, False, rigs, truth, absent, notes)


def _preset(sequence_name: str) -> tuple[str, Rig | None]:
    for file in (resources.files("dynvo") / "configs" / "cameras").iterdir():
        preset, name = read_yaml(str(file), Preset, "cameras"), file.name.removesuffix(".yaml")
        if re.search(rf"(?<![a-z])({'|'.join(preset.names)})(?![a-z\d])", sequence_name.lower()):
            optics = Optics.of(preset.camera.intrinsics, preset.camera.distortion, size=preset.size)
            return name, Rig(f"the preset {name}", optics, depth_scale=DEPTH_SCALE)
    return "", None


def _paired(folder: Path, scale: float) -> tuple[list[FrameFiles], int]:
    """The frames, and the count of listed files that are not there."""
    times, images, no_image = _read_list(folder / "rgb.txt")
    depth_times, depths, no_depth = _read_list(folder / "depth.txt")
    if not (pairs := pair_nearest(times, depth_times, MAX_DEPTH_GAP)):
        raise InputError(
            f"{folder}: no stamp in rgb.txt is within {MAX_DEPTH_GAP} seconds of one in depth.txt"
        )
    return [FrameFiles(float(times[i]), images[i], depths[j], scale) for i, j in pairs], no_image + no_depth


def _associated(
    path: Path, scale: float, rate: float | None, notes: list[str]
) -> tuple[list[FrameFiles], int]:
    stamps, images, depths = lists.read_associations(path)
    if rate or (usual_step(stamps) == 1 and stamps[0] < EPOCH[0]):  # ICL-NUIM's are frame numbers
        notes += (
            [] if rate else [f"{path.name} holds no stamps: taken as {RATE:g} frames a second (see --rate)"]
        )
        times = stamps / usual_step(stamps) / (rate or RATE)
    else:
        times = stamps / units_per_second(stamps)
    listed = [FrameFiles(*row, scale) for row in zip(times.tolist(), images, depths, strict=True)]
    if not (frames := [frame for frame in listed if frame.image.is_file() and frame.second.is_file()]):
        raise InputError(
            f"{path}: none of the pairs that it lists is there, such as {images[0]} and {depths[0]}"
        )
    return frames, len(listed) - len(frames)


def _read_list(path: Path) -> tuple[np.ndarray, list[Path], int]:
    """The sorted stamps and files of those that are there, and the count of those that are not."""
    listed: dict[float, Path] = {}
    for line in read_rows(path):
        stamp, *rest = SEPARATOR.split(line.text, maxsplit=1)  # a name may hold spaces
        time = line.floats([stamp], 1)[0]
        file = path.parent / "".join(rest).replace("\\", "/")
        if file.suffix.lower() not in SUFFIXES:
            raise line.error("expected a stamp in seconds, then an image file")
        if listed.setdefault(time, file) != file:
            raise line.error(f"the stamp {stamp} is also that of {listed[time].name} (decimals take a point)")
    times = sorted(time for time, file in listed.items() if file.is_file())
    if not times:
        raise InputError(f"{path}: none of the files that it lists is there, such as {file}")
    stamps = np.array(times)
    unit = units_per_second(stamps) if usual_step(stamps) > 1000 or stamps[0] > EPOCH[1] else 1
    return stamps / unit, [listed[time] for time in times], len(listed) - len(times)
