"""What tracking gives for one frame. Poses are camera to world; the world is the first camera."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

Status = Literal["ok", "weak", "lost"]
STATIC, UNKNOWN = 0, 65535  # labels that are no object's id


@dataclass(frozen=True)
class MovingObject:
    id: int
    centre: np.ndarray  # 3, world, metres: the middle of its 3D box
    velocity: np.ndarray  # 3, world, metres a second
    motion: np.ndarray  # 4×4: the motion of its world points since the previous frame
    box: np.ndarray  # left, top, right, bottom, in the input image's pixels
    size: np.ndarray  # width, height and length of the surface in view, in metres, along `axes`
    axes: np.ndarray  # 3×3, box to world: the columns are its right, down and forward
    covariance: np.ndarray  # 3×3, of the velocity
    confidence: float = 1  # the chance that it really moves
    label: int | None = None  # the caller's own instance number
    visible: bool = True  # False in the files while it is hidden, between two sightings

    @property
    def speed(self) -> float:
        return float(np.linalg.norm(self.velocity))

    def moved(self, T_new_world: np.ndarray) -> "MovingObject":
        """The same mover in another world frame."""
        rotation = T_new_world[:3, :3]
        return replace(
            self,
            centre=rotation @ self.centre + T_new_world[:3, 3],
            velocity=rotation @ self.velocity,
            motion=T_new_world @ self.motion @ np.linalg.inv(T_new_world),
            axes=rotation @ self.axes,
            covariance=rotation @ self.covariance @ rotation.T,
        )


@dataclass(frozen=True)
class Mask:
    """An image of labels in a few kilobytes: run-length encoded, row by row."""

    shape: tuple[int, int]
    lengths: np.ndarray
    labels: np.ndarray  # uint16, of each run
    tracks: np.ndarray  # of each run: its track's serial number, by which hindsight relabels it, or -1

    @classmethod
    def encode(cls, labels: np.ndarray) -> "Mask":
        flat = labels.ravel()
        starts = np.flatnonzero(np.append(True, flat[1:] != flat[:-1]))
        return cls(labels.shape, np.diff(starts, append=flat.size), flat[starts], np.full(len(starts), -1))

    def draw(self) -> np.ndarray:
        return self.labels.repeat(self.lengths).reshape(self.shape)


@dataclass(frozen=True)
class Result:
    frame: int
    time: float
    pose: np.ndarray  # 4×4: T_world_camera
    covariance: np.ndarray  # 6×6, of a [translation, rotation] error in the camera's frame
    status: Status
    objects: list[MovingObject]
    depth: np.ndarray  # metres with 0 for holes; undistorted, at the working resolution
    mask: Mask = field(repr=False)
    reason: str = ""  # why the status is not "ok"
    submap: int = 0  # 0 while the pose is measured in the first frame's world
    odom_pose: np.ndarray = field(default_factory=lambda: np.eye(4))  # T_odom_camera: drifts, but never jumps
    twist: np.ndarray = field(default_factory=lambda: np.zeros(6))  # m/s, then rad/s, in the camera's frame
    gravity: np.ndarray | None = None  # the unit vector down, in the world

    @cached_property
    def labels(self) -> np.ndarray:
        """uint16 on the input image's pixels: STATIC, UNKNOWN or an object's id. Drawn on first use."""
        return self.mask.draw()

    def __getstate__(self) -> dict[str, Any]:
        """The drawn labels are larger than all the rest, and can be drawn again."""
        return {name: value for name, value in vars(self).items() if name != "labels"}


@dataclass(frozen=True)
class Internals:
    """What the steps made of the last frame. The grid has a cell for 8×8 working pixels."""

    field: np.ndarray | None  # rows×columns×7: T_previous_camera as tx ty tz qx qy qz qw; None at first
    clusters: np.ndarray | None  # rows×columns: each cell's rigid cluster from 1, or 0 for none
    keyframes: np.ndarray  # K×4×4: T_world_camera of every keyframe so far
    loops: tuple[tuple[int, int], ...] = ()  # the rows of `keyframes` that each closed loop joins
