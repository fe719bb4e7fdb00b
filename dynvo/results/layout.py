"""The names and columns of a result folder. A change that breaks readers raises FORMAT_VERSION."""

import re

import numpy as np

from dynvo.datasets.truth import BOX

FORMAT_VERSION = 2
# From the camera's axes (right, down, forward) to ROS's (forward, left, up): the body, where none is given.
T_ROS_CAMERA = np.array([[0.0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1]])

TUM, KITTI, ODOM, FRAMES = "camera.tum", "camera.kitti", "odom.tum", "frames.csv"
OBJECTS, KITTI_OBJECTS, TRACKS = "objects.csv", "objects.kitti", "objects"
SUMMARY, RECORDING, LABELS, MASKS, MAP = "summary.json", "run.rrd", "labels.npz", "masks", "map.ply"
BODY, BODY_TWIST, BODY_OBJECTS = "body.tum", "body_twist.csv", "body_objects.csv"
LEVEL, LEVEL_OBJECTS = "level.tum", "level_objects.csv"
TRUE_CAMERA, TRUE_OBJECTS, TRUE_TRACKS = "truth.tum", "truth_objects.csv", "truth_objects"
TRUE_KITTI, MATCHED_KITTI, GIVEN_TRUTH = "truth.kitti", "matched.kitti", "truth_given.tum"
OBJECT_SCORES = "object_scores.csv"
TABLES = ("scores.csv", "scores.md", "scores.tex")
PATH_PLOT, ERROR_PLOT, OBJECT_PLOT = "plot_path", "plot_errors", "plot_objects"
PLOT_KINDS = ("png", "pdf")
PLOTS = [f"{plot}.{kind}" for plot in (PATH_PLOT, ERROR_PLOT, OBJECT_PLOT) for kind in PLOT_KINDS]

CENTRE, VELOCITY = ["x", "y", "z"], ["vx", "vy", "vz"]
TWIST = [*VELOCITY, "wx", "wy", "wz"]
MOTION = ["tx", "ty", "tz", "qx", "qy", "qz", "qw"]
SIZE, AXES = ["width", "height", "length"], ["box_qx", "box_qy", "box_qz", "box_qw"]
OBJECT_COLUMNS = [
    *("frame", "time", "id", *CENTRE, *VELOCITY, *MOTION, *BOX, *SIZE, *AXES),
    *("speed", "sigma_v", "confidence", "label", "visible"),
]
FRAME_COLUMNS = [
    *("frame", "time", "status", "objects", "sigma_m", "sigma_deg"),
    *("submap", "reason", "image", *TWIST),
]


def run_files(
    masks: bool = True, static_map: bool = True, truth: bool = True, body: bool = True, plots: bool = True
) -> str:
    """A regular expression for the names that a run with these outputs may write."""
    names = [TUM, KITTI, ODOM, FRAMES, OBJECTS, KITTI_OBJECTS, SUMMARY, RECORDING, LABELS]
    names += [MAP] * static_map + [*PLOTS, *TABLES, GIVEN_TRUTH] * plots
    names += [BODY, BODY_TWIST, BODY_OBJECTS, LEVEL, LEVEL_OBJECTS] * body
    names += [TRUE_CAMERA, TRUE_OBJECTS, TRUE_KITTI, MATCHED_KITTI, OBJECT_SCORES] * truth
    numbered = (
        [rf"{TRACKS}/\d+\.tum"] + [rf"{TRUE_TRACKS}/-?\d+\.tum"] * truth + [rf"{MASKS}/\d{{6,}}\.png"] * masks
    )
    return "|".join([*map(re.escape, names), *numbered])


def track_name(id: int, folder: str = TRACKS) -> str:
    return f"{folder}/{id}.tum"


def mask_name(frame: int) -> str:
    return f"{MASKS}/{frame:06d}.png"
