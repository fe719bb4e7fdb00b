"""A scene of rigid bodies, and its picture at any time. Axes are a level camera's: y points down."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from dynvo.camera import Camera
from dynvo.runtime.native import kernels
from dynvo.scenes.textures import SIDE

Vector = Sequence[float] | np.ndarray
ZERO = (0.0, 0.0, 0.0)
GLOSS, PATCHES = -2, -1  # columns of a scene's `looks`, which csrc/imaging/raycast.h describes
CORNERS = np.array(list(product((-1, 1), repeat=3))).T


class Path(NamedTuple):
    """A steady motion with a sway on top. Metres, seconds and rotation vectors, in the scene's axes."""

    position: Vector = ZERO
    rotation: Vector = ZERO
    velocity: Vector = ZERO
    spin: Vector = ZERO
    sway: Vector = ZERO
    wobble: Vector = ZERO
    rate: Vector = ZERO  # of the sway and the wobble about each axis, in radians a second
    phase: Vector = ZERO


def poses_at(paths: np.ndarray, time: float) -> np.ndarray:
    """N×4×4, body to scene, from N paths as an N×8×3 array."""
    position, rotation, velocity, spin, sway, wobble, rate, phase = paths.transpose(1, 0, 2)
    wave = np.sin(rate * time + phase) - np.sin(phase)
    poses = np.tile(np.eye(4), (len(paths), 1, 1))
    turned, start = Rotation.from_rotvec([spin * time + wobble * wave, rotation]).as_matrix()
    poses[:, :3, :3], poses[:, :3, 3] = turned @ start, position + velocity * time + sway * wave
    return poses


class Part(NamedTuple):
    """A box or an ellipsoid of a body."""

    half: Vector  # its half-axes
    centre: Vector = ZERO  # from the joint
    round: bool = False
    joint: Path = Path()  # in the body's frame: a limb swings on it


class Body(NamedTuple):
    path: Path
    parts: list[Part]
    texel: float  # metres
    contrast: float = 1.0


class Light(NamedTuple):
    """The sun, and what glossy parts reflect."""

    sun: Vector = (0, -1, 0)  # the way to it
    shadow: float = 0  # the share of the light that a shadow takes away
    casters: Sequence[int] = ()  # the parts that cast one
    reflected: int = 0  # a texture's number


@dataclass(frozen=True)
class View:
    image: np.ndarray  # H×W×3 uint8
    depth: np.ndarray  # H×W float32, metres
    labels: np.ndarray  # H×W: 0 for what is static, otherwise the mover's number
    pose: np.ndarray  # camera to scene
    movers: dict[int, np.ndarray]  # number to pose, body to scene
    parts: np.ndarray  # H×W: the part that each pixel shows
    part_poses: np.ndarray  # N×4×4, part to camera

    @property
    def typical_depth(self) -> float:
        return float(np.median(self.depth[::8, ::8]))

    def motions_to(self, other: "View") -> np.ndarray:
        """N×4×4: how each part's points go from this camera at this time to the other at its time."""
        return other.part_poses @ np.linalg.inv(self.part_poses)


class Scene:
    """The bodies must enclose the camera, so that every ray hits one."""

    def __init__(
        self,
        camera: Camera,
        size: tuple[int, int],
        path: Path,
        bodies: list[Body],
        textures: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        self.camera, self.size, self.textures = camera, size, textures  # size is height, width
        parts = [part for body in bodies for part in body.parts]
        self.owner = np.repeat(np.arange(len(bodies)), [len(body.parts) for body in bodies])
        self.paths = np.array([path, *(body.path for body in bodies), *(part.joint for part in parts)], float)
        self.half, self.centre = np.array([part[:2] for part in parts], float).transpose(1, 0, 2)
        moving = self.paths[1 : 1 + len(bodies), 2:6].any((1, 2))
        self.numbers = np.cumsum(moving) * moving

        count = len(parts)
        texel, contrast = np.array([body[2:] for body in bodies])[self.owner].T
        colour = rng.uniform(0.15, 0.9, (count, 1)) * np.exp(rng.normal(0, 0.2, (count, 3)))
        swing = (
            contrast[:, None]
            * (0.15 + colour)
            * rng.uniform(0.5, 1, (count, 1))
            * rng.choice([-1, 1], (count, 1))
        )
        light = rng.normal(size=3)
        lights = np.tile(light / np.linalg.norm(light), (count, 1))
        choices = [part.round for part in parts], rng.integers(len(textures), size=count)
        self.looks = np.column_stack(
            [
                self.half / texel[:, None],
                lights,
                colour - swing,
                colour + swing,
                *choices,
                np.zeros((count, 2)),
            ]
        )
        self.light = Light()

    def pose(self, time: float) -> np.ndarray:
        """The camera's."""
        return poses_at(self.paths[:1], time)[0]

    def render(self, time: float, right: float = 0) -> View:
        """`right` shifts the camera by so many metres, for the other view of a stereo pair."""
        poses = poses_at(self.paths, time)
        poses[0, :3, 3] += right * poses[0, :3, 0]
        pose, bodies, joints = poses[0], poses[1 : 1 + len(self.numbers)], poses[1 + len(self.numbers) :]
        part_poses = np.linalg.inv(pose) @ bodies[self.owner] @ joints
        shapes = part_poses.copy()  # from the unit cube to the camera
        shapes[:, :3, 3] += (shapes[:, :3, :3] @ self.centre[..., None])[..., 0]
        shapes[:, :3, :3] *= self.half[:, None]
        corners = shapes[:, :3, :3] @ CORNERS + shapes[:, :3, 3:]
        light = self._packed_light(pose[:3, :3], corners)
        corners = self.camera.matrix @ corners
        ahead = corners[:, 2:] > 0.01
        pixels = corners[:, :2] / np.where(ahead, corners[:, 2:], 1)
        reach = np.where(
            ahead.all(2), 1, np.where(ahead.any(2), 1e9, -1e9)
        )  # whole, cut by the lens, or behind
        packed = [
            np.linalg.inv(shapes)[:, :3].reshape(-1, 12),
            self.looks,
            pixels.min(2) - reach,
            pixels.max(2) + reach,
        ]

        image, depth = np.empty((*self.size, 3), np.float32), np.empty(self.size, np.float32)
        parts, intrinsics = np.empty(self.size, np.int32), self.camera.intrinsics.astype(np.float32)
        kernels.render(
            np.hstack(packed, dtype=np.float32), *light, self.textures, SIDE, intrinsics, image, depth, parts
        )
        movers = {int(number): body for number, body in zip(self.numbers, bodies, strict=True) if number}
        labels = self.numbers[self.owner].astype(np.uint16).take(parts)
        image *= 255
        return View(
            image.clip(0, 255, image).astype(np.uint8), depth, labels, pose, movers, parts, part_poses
        )

    def _packed_light(self, R_scene_camera: np.ndarray, corners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """As the ray caster takes the light and its casters. `corners` is N×3×8, in the camera's frame."""
        sun, shadow, casters, reflected = self.light
        way = sun @ R_scene_camera / np.linalg.norm(sun)
        across = np.linalg.svd(way[None])[2][1:]
        outlines = across @ corners[list(casters)]
        return (
            np.hstack([way, across.ravel(), shadow, R_scene_camera.ravel(), reflected], dtype=np.float32),
            np.column_stack([casters, outlines.min(2), outlines.max(2)]).astype(np.float32),
        )
