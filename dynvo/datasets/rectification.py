"""Turns a rig's images into a pinhole camera's or a rectified pair's, and turns the results back."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from dynvo.camera import Camera
from dynvo.datasets.rig import Optics, Rig
from dynvo.errors import InputError
from dynvo.geometry.se3 import rigid
from dynvo.imaging.resampling import remap
from dynvo.result import UNKNOWN, Mask, MovingObject, Result

ZOOMS = 1.02 ** np.arange(56)  # up to 3


def is_needed(rig: Rig, stereo: bool) -> bool:
    """Tracking undoes a single camera's radial-tangential lens by itself."""
    if not stereo:
        return rig.left.fisheye or bool(rig.left.distortion[5:].any())
    if rig.right is None or rig.camera.baseline is None:
        if rig.left.bends:
            raise InputError(f"{rig.source}: to rectify the pair, it must also say where the right camera is")
        return False
    shift = rigid(np.eye(3), np.array([-rig.camera.baseline, 0, 0]))
    aligned = np.allclose(rig.right_from_left, shift, atol=1e-6) and np.allclose(
        rig.left.matrix, rig.right.matrix
    )
    return rig.left.bends or rig.right.bends or not aligned


class Rectifier:
    """Images keep their size. The focal length grows from the left camera's until no border is empty."""

    def __init__(self, rig: Rig, size: tuple[int, int], baseline: float | None) -> None:
        self.left, self.size = rig.left, size
        cameras = [rig.left]
        turns: tuple[np.ndarray, ...] = (np.eye(3),)
        if baseline and rig.right:
            cameras.append(rig.right)
            pose, pinhole = rig.right_from_left, (rig.left.matrix, np.zeros(4))  # only the pose matters
            turns = cv2.stereoRectify(*pinhole, *pinhole, size, pose[:3, :3], pose[:3, 3:])[:2]
        self.turn = rigid(turns[0], np.zeros(3))  # from the physical left camera to the rectified one
        centre = np.mean([optics.matrix[:2, 2] for optics in cameras], 0).tolist()
        for focal in (rig.left.matrix[0, 0] * ZOOMS).tolist():
            self.camera = Camera(focal, focal, centre[0], centre[1], baseline=baseline)
            self.maps = [self._map(optics, turn) for optics, turn in zip(cameras, turns, strict=True)]
            if all(places.min() >= -1 and (places <= size).all() for places in self.maps):
                return
        raise InputError(
            f"{rig.source}: does not fit images of {size[0]}×{size[1]}, or its cameras share no view"
        )

    def _map(self, optics: Optics, turn: np.ndarray) -> np.ndarray:
        """For each rectified pixel, its (x, y) in the raw image."""
        lens = optics.matrix, optics.distortion
        return np.dstack(
            _model(optics).initUndistortRectifyMap(*lens, turn, self.camera.matrix, self.size, cv2.CV_32FC1)
        )

    def images(
        self, image: np.ndarray, depth: np.ndarray | None, right: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray | None, np.ndarray | None]:
        return (
            remap(image, self.maps[0]),
            self.exact(depth),
            None if right is None else remap(right, self.maps[1]),
        )

    def exact(self, values: np.ndarray | None) -> np.ndarray | None:
        """Rectifies the left camera's depth or labels, which must not be interpolated."""
        if values is None:
            return None
        stored = values.view(np.uint8) if values.dtype == bool else values
        return remap(stored, self.maps[0], cv2.INTER_NEAREST).view(values.dtype)

    def poses(self, rectified: np.ndarray) -> np.ndarray:
        """Poses or motions, …×4×4, for the physical left camera and the world that starts at it."""
        return self.turn.T @ rectified @ self.turn

    def result(self, result: Result) -> Result:
        """As the physical left camera has it: poses, objects, boxes and labels. Depth stays rectified."""
        both = np.kron(np.eye(2), self.turn[:3, :3])
        return replace(
            result,
            pose=self.poses(result.pose),
            covariance=both.T @ result.covariance @ both,
            objects=[self.mover(mover) for mover in result.objects],
            mask=Mask.encode(self.labels(result.labels)),
        )

    def labels(self, rectified: np.ndarray) -> np.ndarray:
        return cv2.remap(rectified, *self._way_back, cv2.INTER_NEAREST, borderValue=UNKNOWN)  # type: ignore[call-overload]

    def mover(self, mover: MovingObject) -> MovingObject:
        left, top, right, bottom = np.rint(mover.box).astype(int).clip(0, np.tile(self.size, 2) - 1)
        places = self.maps[0][top : bottom + 1, left : right + 1]
        edges = np.concatenate([places[0], places[-1], places[:, 0], places[:, -1]])
        return replace(mover.moved(self.turn.T), box=np.concatenate([edges.min(0), edges.max(0)]))

    @cached_property
    def _way_back(self) -> tuple[np.ndarray, np.ndarray]:
        """For each raw pixel, its x and y in the rectified image."""
        pixels = np.indices(self.size, np.float32).T.reshape(-1, 1, 2)
        lens = self.left.matrix, self.left.distortion
        places = _model(self.left).undistortPoints(pixels, *lens, R=self.turn[:3, :3], P=self.camera.matrix)
        x, y = places.reshape(*self.size[::-1], 2).transpose(2, 0, 1).copy()
        return x, y


def _model(optics: Optics) -> Any:
    return cv2.fisheye if optics.fisheye else cv2
