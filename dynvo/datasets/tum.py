"""TUM RGB-D's layout, which Bonn RGB-D Dynamic shares: rgb.txt, depth.txt and perhaps groundtruth.txt."""

import re
from importlib import resources
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from dynvo.camera import Camera
from dynvo.datasets.given import Given
from dynvo.datasets.images import SUFFIXES
from dynvo.datasets.sequence import FrameFiles, Sequence, pair_nearest
from dynvo.datasets.text import SEPARATOR, read_rows
from dynvo.datasets.trajectory import read_trajectory
from dynvo.datasets.truth import Truth
from dynvo.errors import InputError
from dynvo.geometry.se3 import rigid
from dynvo.yaml_files import Settings, read_yaml

DEPTH_SCALE = 5000.0
LONGEST_GAP = 0.02  # seconds between an image and its depth

# Bonn's poses are of the motion-capture markers, in ROS axes. Its published rotation has a scale of 1.06.
BONN_AXES = np.array([[-1.0, 0, 0, 0], [0, 0, 1, 0], [0, 1, 0, 0], [0, 0, 0, 1]])
BONN_MARKER_ROTATION = [[1.0157, 0.1828, -0.2389], [0.0009, -0.8431, -0.6413], [-0.3009, 0.6147, -0.8085]]
BONN_MARKER_OFFSET = np.array([0.0113, -0.0098, 0.0111])


class Preset(Settings):
    """A file in configs/cameras."""

    names: list[str]
    size: tuple[int, int]
    camera: Camera


def recognises(folder: Path) -> bool:
    return (folder / "rgb.txt").is_file() or (folder / "depth.txt").is_file()


def read(folder: Path, given: Given) -> Sequence:
    name, preset = _preset(folder.name)
    camera = given.camera(folder, preset.camera if preset else None, stereo=False)
    (times, images, no_image), (depth_times, depths, no_depth) = map(
        _read_list, (folder / "rgb.txt", folder / "depth.txt")
    )
    scale = given.depth_scale or DEPTH_SCALE
    pairs = pair_nearest(times, depth_times, LONGEST_GAP)
    if not pairs:
        raise InputError(f"{folder}: no stamp in rgb.txt is within {LONGEST_GAP} seconds of one in depth.txt")
    return Sequence(
        folder.name,
        camera,
        [FrameFiles(float(times[i]), images[i], depths[j], scale) for i, j in pairs],
        lambda: _read_truth(folder / "groundtruth.txt", bonn=name == "bonn"),
        absent=no_image + no_depth,
        size=preset.size if preset and not given.intrinsics else None,
        notes=[] if preset or given.depth_scale else [f"depth is taken as TUM's {scale:g} units a metre"],
    )


def _preset(sequence_name: str) -> tuple[str, Preset | None]:
    for file in (resources.files("dynvo") / "configs" / "cameras").iterdir():
        preset = read_yaml(str(file), Preset, "cameras")
        if re.search(rf"(?<![a-z])({'|'.join(preset.names)})(?![a-z\d])", sequence_name.lower()):
            return file.name.removesuffix(".yaml"), preset
    return "", None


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
    return np.array(times), [listed[time] for time in times], len(listed) - len(times)


def _read_truth(path: Path, bonn: bool) -> Truth | None:
    if not path.is_file():
        return None
    times, poses = read_trajectory(path)
    if bonn:
        marker = rigid(Rotation.from_matrix(BONN_MARKER_ROTATION).as_matrix(), BONN_MARKER_OFFSET)
        poses = BONN_AXES.T @ poses @ BONN_AXES @ marker
    return Truth(times, poses)
