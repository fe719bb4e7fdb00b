"""The names and columns of a result folder. A change that breaks readers raises FORMAT_VERSION."""

import re

from dynvo.datasets.truth import BOX

FORMAT_VERSION = 1

TUM, KITTI, OBJECTS, FRAMES = "camera.tum", "camera.kitti", "objects.csv", "frames.csv"
BODY, LABELS, TRACKS = "body.tum", "objects.kitti", "objects"
SUMMARY, RECORDING, MASKS, MAP = "summary.json", "run.rrd", "masks", "map.ply"
TRUE_CAMERA, TRUE_OBJECTS = "truth.tum", "truth_objects.csv"
PATH_PLOT, ERROR_PLOT, OBJECT_PLOT = "plot_path.png", "plot_errors.png", "plot_objects.png"
PLOTS = (PATH_PLOT, ERROR_PLOT, OBJECT_PLOT)

CENTRE, VELOCITY = ["x", "y", "z"], ["vx", "vy", "vz"]
MOTION = ["tx", "ty", "tz", "qx", "qy", "qz", "qw"]
SIZE, AXES = ["width", "height", "length"], ["box_qx", "box_qy", "box_qz", "box_qw"]
OBJECT_COLUMNS = ["frame", "time", "id", *CENTRE, *VELOCITY, *MOTION, *BOX, *SIZE, *AXES, "speed", "sigma_v"]
FRAME_COLUMNS = ["frame", "time", "status", "objects", "sigma_m", "sigma_deg"]


def run_files(
    masks: bool = True, static_map: bool = True, truth: bool = True, body: bool = True, plots: bool = True
) -> str:
    """A regular expression for the names that a run with these outputs may write."""
    names = [TUM, KITTI, OBJECTS, FRAMES, SUMMARY, RECORDING, LABELS]
    names += [MAP] * static_map + [TRUE_CAMERA, TRUE_OBJECTS] * truth + [BODY] * body + [*PLOTS] * plots
    return "|".join([*map(re.escape, names), rf"{TRACKS}/\d+\.tum", *[rf"{MASKS}/\d{{6,}}\.png"] * masks])


def track_name(id: int) -> str:
    return f"{TRACKS}/{id}.tum"


def mask_name(frame: int) -> str:
    return f"{MASKS}/{frame:06d}.png"
