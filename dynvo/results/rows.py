"""Results as lines of the result files."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from dynvo.geometry.axes import in_axes
from dynvo.geometry.se3 import inverse, rigid, to_rows
from dynvo.result import MovingObject, Result
from dynvo.results import layout
from dynvo.results.cells import csv_cell

HEADINGS = {
    **dict.fromkeys([layout.TUM, layout.KITTI, layout.ODOM, layout.KITTI_OBJECTS], ""),
    layout.OBJECTS: ",".join(layout.OBJECT_COLUMNS) + "\n",
    layout.FRAMES: ",".join(layout.FRAME_COLUMNS) + "\n",
}


class Formatter:
    """Takes a run's frames in order, since a mover's orientation is chained from its motions."""

    def __init__(self, T_body_camera: np.ndarray | None) -> None:
        self.T_body_camera = T_body_camera
        self.orientations: dict[int, np.ndarray] = {}

    def texts(self, results: list[Result], images: list[str]) -> dict[str, str]:
        """By file name, without headings. `images` says where each frame came from."""
        times, poses = [result.time for result in results], np.array([result.pose for result in results])
        texts = {
            layout.TUM: tum_text(times, poses),
            layout.KITTI: kitti_text(poses),
            layout.ODOM: tum_text(times, np.array([result.odom_pose for result in results])),
            layout.FRAMES: "".join(map(_frame_line, results, images)),
            layout.OBJECTS: _object_text(results),
            layout.KITTI_OBJECTS: "".join(_kitti_label(r, mover) for r in results for mover in r.objects),
        }
        if (T_body_camera := self.T_body_camera) is not None:
            texts[layout.BODY] = tum_text(times, T_body_camera @ poses @ inverse(T_body_camera))
        return texts | self._tracks(results)

    def _tracks(self, results: list[Result]) -> dict[str, str]:
        tracks = defaultdict(list)
        for result in results:
            for mover in result.objects:
                before = self.orientations.get(mover.id)
                self.orientations[mover.id] = np.eye(3) if before is None else mover.motion[:3, :3] @ before
                tracks[mover.id].append((result.time, self.orientations[mover.id], mover.centre))
        texts = {}
        for id, track in tracks.items():
            times, orientations, centres = map(np.array, zip(*track, strict=True))
            texts[layout.track_name(id)] = tum_text(times, rigid(orientations, centres))
        return texts


def body_texts(results: list[Result], T_body_camera: np.ndarray, T_level_world: np.ndarray) -> dict[str, str]:
    """Whole files for a robot: in a world with z up, and in the body's own axes at each frame."""
    level = [in_axes(result, T_body_camera, T_level_world) for result in results]
    relative = [in_axes(result, T_body_camera, T_body_camera @ inverse(result.pose)) for result in results]
    twists = (f"{r.frame},{r.time:.6f},{_numbers(',', r.twist, 6)}\n" for r in level)
    return {
        layout.LEVEL: tum_text([r.time for r in level], np.array([r.pose for r in level])),
        layout.LEVEL_OBJECTS: HEADINGS[layout.OBJECTS] + _object_text(level),
        layout.BODY_OBJECTS: HEADINGS[layout.OBJECTS] + _object_text(relative),
        layout.BODY_TWIST: ",".join(["frame", "time", *layout.TWIST]) + "\n" + "".join(twists),
    }


def tum_text(times: Iterable[float], poses: np.ndarray) -> str:
    line = "%.6f" + " %.9g" * 7 + "\n"
    return "".join(line % (time, *row) for time, row in zip(times, to_rows(poses).tolist(), strict=True))


def kitti_text(poses: np.ndarray) -> str:
    return "".join(_numbers(" ", pose[:3].ravel(), 9) + "\n" for pose in poses)


def _frame_line(result: Result, image: str) -> str:
    metres, radians = np.sqrt(result.covariance.diagonal().reshape(2, 3).sum(1))
    return (
        f"{result.frame},{result.time:.6f},{result.status},{len(result.objects)},"
        f"{metres:.3g},{np.degrees(radians):.3g},{result.submap},"
        f"{csv_cell(result.reason)},{csv_cell(image)},{_numbers(',', result.twist, 6)}\n"
    )


def _object_text(results: list[Result]) -> str:
    keys = [(result.frame, result.time, mover.id) for result in results for mover in result.objects]
    if not keys:
        return ""
    movers = [mover for result in results for mover in result.objects]
    centre, velocity, motion, box, size, axes, covariance, confidence = (
        np.array([getattr(mover, name) for mover in movers], float)
        for name in ("centre", "velocity", "motion", "box", "size", "axes", "covariance", "confidence")
    )
    speeds = np.linalg.norm(velocity, axis=1), np.sqrt(covariance.trace(axis1=1, axis2=2))
    quaternions = to_rows(rigid(axes, centre))[:, 3:]
    table = np.column_stack([centre, velocity, to_rows(motion), box, size, quaternions, *speeds, confidence])
    line = "%d,%.6f,%d" + ",%.9g" * 13 + ",%.6g" * 14 + ",%d,%d\n"
    rows = zip(keys, table.tolist(), movers, strict=True)
    return "".join(line % (*key, *values, mover.label or 0, mover.visible) for key, values, mover in rows)


def _kitti_label(result: Result, mover: MovingObject) -> str:
    """In the camera's frame. Unknown are its class, truncation and, unless it is hidden, occlusion."""
    width, height, length = mover.size
    x, y, z = (mover.centre + height / 2 * mover.axes[:, 1] - result.pose[:3, 3]) @ result.pose[:3, :3]
    across, _, along = mover.axes[:, 2] @ result.pose[:3, :3]
    yaw = np.arctan2(-along, across)
    alpha = (yaw - np.arctan2(x, z) + np.pi) % (2 * np.pi) - np.pi
    values = np.array([alpha, *mover.box, height, width, length, x, y, z, yaw, mover.confidence])
    return f"{result.frame} {mover.id} Misc -1 {-1 if mover.visible else 2} {_numbers(' ', values, 6)}\n"


def _numbers(separator: str, values: np.ndarray, digits: int) -> str:
    return separator.join([f"%.{digits}g"] * len(values)) % tuple(values.tolist())
