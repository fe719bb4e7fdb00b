"""Turns a rig's images into a pinhole camera's or a rectified pair's, and turns the results back."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import cv2
import numpy as np

from dynvo.camera import Camera
from dynvo.datasets.calibration.readings import is_rectified
from dynvo.datasets.calibration.rig import Optics, Rig, Size
from dynvo.errors import InputError
from dynvo.geometry.axes import in_axes
from dynvo.geometry.se3 import rigid
from dynvo.imaging.resampling import remap
from dynvo.result import UNKNOWN, Mask, MovingObject, Result

ZOOMS = 1.02 ** np.arange(56)  # up to 3
COARSE = 65  # pixels a side of the maps on which each zoom is tried
QUARTER_TURN = np.array([[0.0, 1, 0], [-1, 0, 0], [0, 0, 1]])  # about the optical axis: takes y to x


def is_needed(rig: Rig) -> bool:
    """Tracking undoes a single camera's radial-tangential lens by itself."""
    return not is_rectified(rig) if rig.right else rig.left.is_fisheye or bool(rig.left.distortion[5:].any())


def quarter_turns(rig: Rig) -> int:
    """How often the images must be turned for the second camera to be on the right."""
    x, y, _ = np.linalg.inv(rig.T_right_left)[:3, 3]
    return round(np.arctan2(y, x) / (np.pi / 2)) % 4 if rig.right else 0


def rotations(rig: Rig) -> list[np.ndarray]:
    """R_rectified_camera of each camera."""
    if not rig.right:
        return [np.eye(3)]
    turn, T_right_left = np.linalg.matrix_power(QUARTER_TURN, quarter_turns(rig)), rig.T_right_left
    pinhole = rig.left.matrix, np.zeros(4)  # only the pose matters
    pose = turn @ T_right_left[:3, :3] @ turn.T, turn @ T_right_left[:3, 3:]
    return [
        rotation @ turn for rotation in cv2.stereoRectify(*pinhole, *pinhole, (COARSE, COARSE), *pose)[:2]
    ]


class Rectifier:
    """Images keep their size. The focal length grows from the left camera's until no border is empty."""

    def __init__(self, rig: Rig, size: Size) -> None:
        cameras = list(zip(filter(None, (rig.left, rig.right)), rotations(rig), strict=True))
        self.left, self.T_rectified_camera = rig.left, rigid(cameras[0][1], np.zeros(3))
        self.raw_size = width, height = size
        cx, cy = np.mean([optics.matrix[:2, 2] for optics, _ in cameras], 0).tolist()
        for _ in range(quarter_turns(rig)):
            cx, cy, width, height = cy, width - 1 - cx, height, width
        self.size = width, height
        to_coarse = np.diag([(COARSE - 1) / max(width - 1, 1), (COARSE - 1) / max(height - 1, 1), 1])
        for focal in (rig.left.matrix[0, 0] * ZOOMS).tolist():
            self.camera = Camera(focal, focal, cx, cy, baseline=rig.baseline)
            coarse = (_map(*camera, to_coarse @ self.camera.matrix, (COARSE, COARSE)) for camera in cameras)
            if all(places.min() >= -1 and (places <= size).all() for places in coarse):
                self.maps = [_map(*camera, self.camera.matrix, self.size) for camera in cameras]
                return
        raise InputError(
            f"{rig.source}: does not fit images of {size[0]}×{size[1]}, or its cameras share no view"
        )

    def image(self, pixels: np.ndarray | None, camera: int) -> Any:
        """`camera` is 0 for the left one and 1 for the right."""
        return None if pixels is None else remap(pixels, self.maps[camera])

    def exact(self, values: np.ndarray | None) -> np.ndarray | None:
        """Rectifies the left camera's depth or labels, which must not be interpolated."""
        if values is None:
            return None
        stored = values.view(np.uint8) if values.dtype == bool else values
        return remap(stored, self.maps[0], cv2.INTER_NEAREST).view(values.dtype)

    def poses(self, rectified: np.ndarray) -> np.ndarray:
        """Poses or motions, …×4×4, for the physical left camera and the world that starts at it."""
        return self.T_rectified_camera.T @ rectified @ self.T_rectified_camera

    def result(self, result: Result) -> Result:
        """As the physical left camera has it: poses, objects, boxes and labels. Depth stays rectified."""
        mask = RawMask(**vars(result.mask), view=self._view)
        boxed = replace(result, objects=[self._with_raw_box(mover) for mover in result.objects], mask=mask)
        return in_axes(boxed, self.T_rectified_camera.T)

    def labels(self, rectified: np.ndarray) -> np.ndarray:
        return _unrectified(rectified, self._view)

    def mover(self, mover: MovingObject) -> MovingObject:
        return self._with_raw_box(mover).moved(self.T_rectified_camera.T)

    @property
    def _view(self) -> "View":
        homography = self.camera.matrix @ self.T_rectified_camera[:3, :3]
        return View(self.left, self.raw_size, tuple(homography.ravel().tolist()))

    def _with_raw_box(self, mover: MovingObject) -> MovingObject:
        left, top, right, bottom = np.rint(mover.box).astype(int).clip(0, np.tile(self.size, 2) - 1)
        places = self.maps[0][top : bottom + 1, left : right + 1]
        edges = np.concatenate([places[0], places[-1], places[:, 0], places[:, -1]])
        return replace(mover, box=np.concatenate([edges.min(0), edges.max(0)]))


@dataclass(frozen=True)
class View:
    """How the raw left image relates to the rectified one, in a few numbers."""

    optics: Optics
    size: Size  # of the raw image
    homography: tuple[float, ...]  # 3×3 by rows: from a raw camera's ray to a rectified pixel


@dataclass(frozen=True)
class RawMask(Mask):
    """Its runs are on the rectified pixels. It is warped to the raw ones only when it is drawn."""

    view: View

    def draw(self) -> np.ndarray:
        return _unrectified(super().draw(), self.view)


def _unrectified(labels: np.ndarray, view: View) -> np.ndarray:
    return cv2.remap(labels, _inverse_map(view), None, cv2.INTER_NEAREST, borderValue=UNKNOWN)  # type: ignore[call-overload]


@lru_cache(maxsize=2)
def _inverse_map(view: View) -> np.ndarray:
    """For each raw pixel, its (x, y) in the rectified image."""
    rays = view.optics.undistorted(np.indices(view.size, np.float32).T.reshape(-1, 2))
    places = rays @ np.array(view.homography, np.float32).reshape(3, 3).T
    return (places[:, :2] / places[:, 2:]).reshape(*view.size[::-1], 2)


def _map(optics: Optics, R_rectified_camera: np.ndarray, matrix: np.ndarray, size: Size) -> np.ndarray:
    """For each rectified pixel, its (x, y) in the raw image."""
    model: Any = cv2.fisheye if optics.is_fisheye else cv2
    lens = optics.matrix, optics.distortion
    return np.dstack(model.initUndistortRectifyMap(*lens, R_rectified_camera, matrix, size, cv2.CV_32FC1))
