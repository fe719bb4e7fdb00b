"""The static scene as a point cloud: views are joined in a voxel grid, and then vote on each voxel."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from dynvo.camera import Camera
from dynvo.geometry.pinhole import project
from dynvo.geometry.se3 import inverse, transform
from dynvo.imaging.lens import Lens
from dynvo.result import Mask, Result
from dynvo.results.ply import VERTEX, as_vertices
from dynvo.results.surface import REACH, VOXEL, median_depth, novelty, static_surface, voxel_keys
from dynvo.results.votes import View, Votes

MOST_VIEWS = 256
LEAST_FILLED = 0.05


class Cloud(NamedTuple):
    vertices: np.ndarray  # of ply.VERTEX
    voxel: float  # metres
    step: int  # between the pixels that became points
    witnesses: np.ndarray  # N×2: the first and the last view that confirm each vertex
    ghosts: list[np.ndarray]  # of each view: the pixels, counted row by row, that the other views refute


class StaticMap:
    """Keeps a bounded number of a run's views, and joins them when the poses and labels are final."""

    def __init__(self, lens: Lens) -> None:
        self.lens, self.spacing = lens, 1
        self.kept: list[tuple[Result, np.ndarray]] = []

    def add(self, image: np.ndarray, result: Result) -> None:
        if result.status == "lost" or result.submap or not self._is_new(result):
            return
        if median := median_depth(result.depth):
            self.kept.append((replace(result, depth=result.depth.astype(np.float16)), self.lens.image(image)))
            self.last = result.pose, result.time, median
        if len(self.kept) > MOST_VIEWS:
            self.kept, self.spacing = self.kept[::2], 2 * self.spacing

    def _is_new(self, result: Result) -> bool:
        if not self.kept:
            return True
        pose, time, depth = self.last
        return novelty(inverse(pose) @ result.pose, result.time - time, depth) > self.spacing

    def cloud(
        self, poses: np.ndarray, labels: Callable[[float, Mask], np.ndarray], voxel: float | None = None
    ) -> Cloud:
        """`poses` has every frame's camera, and `labels` is `Hindsight.labels`."""

        def final_labels(result: Result) -> np.ndarray:
            return self.lens.depth(labels(result.time, result.mask))

        views = [View(r.frame, r.depth, colours, partial(final_labels, r)) for r, colours in self.kept]
        return fuse(self.lens.camera, views, poses, voxel)

    def vertices(self, poses: np.ndarray) -> np.ndarray:
        """By the live labels."""
        return self.cloud(poses, lambda time, mask: mask.draw()).vertices


def fuse(camera: Camera, views: list[View], poses: np.ndarray, voxel: float | None = None) -> Cloud:
    """`poses` has T_world_camera by frame. Without a `voxel` size, it follows the scene's depth."""
    depths = np.array([median_depth(view.depth.astype(np.float32)) for view in views])
    if not depths.any():
        nothing = np.empty((0, 2), int)
        return Cloud(np.empty(0, VERTEX), voxel or 0, 1, nothing, [nothing.ravel()] * len(views))
    usual = float(np.median(depths[depths > 0]))
    voxel, poses = voxel or VOXEL * usual, poses[[view.frame for view in views]]
    step = int(np.clip(round(voxel * camera.fx / usual), 1, 4))  # about one point a voxel, from each view
    pixels, samples = _sample(camera, views, poses, step)
    ends = np.cumsum([len(own) for own in pixels])
    _, first, voxels, counts = np.unique(voxel_keys(samples[:, :3], voxel), True, True, True)
    means = np.stack([np.bincount(voxels, column) / counts for column in samples.T], 1, dtype=np.float32)
    points, normals = np.hsplit(means, 2)

    votes, owners = Votes(len(points)), np.searchsorted(ends, first, "right")
    for number, (view, pose) in enumerate(zip(views, poses, strict=True)):
        apart = np.linalg.norm(poses[:, :3, 3] - pose[:3, 3], axis=1)
        near = np.flatnonzero((apart < 1.5 * REACH * (depths + depths[number]))[owners])
        votes.take(number, view, near, project(camera, inverse(pose), points[near]), REACH * depths[number])
    refuted = votes.refuted()
    # The views that confirm a voxel should have put this many points into it. Far fewer are noise.
    expected = votes.density * (voxel * camera.fx / step) ** 2
    lengths = np.linalg.norm(normals, axis=1)
    kept = ~refuted & votes.confirmed() & (counts > LEAST_FILLED * expected) & (lengths > 0)
    colours = votes.colours[kept] / votes.agree[kept, None]
    vertices = as_vertices(points[kept], normals[kept] / lengths[kept, None], colours)
    ghosts = [own[refuted[its]] for own, its in zip(pixels, np.split(voxels, ends[:-1]), strict=True)]
    return Cloud(vertices, voxel, step, votes.witnesses[kept], ghosts)


def _sample(
    camera: Camera, views: list[View], poses: np.ndarray, step: int
) -> tuple[list[np.ndarray], np.ndarray]:
    """Each view's static pixels, and N×6 for them all: the point and its normal, in the world."""
    pixels, samples = [], []
    for view, pose in zip(views, poses, strict=True):
        own, points, normals = static_surface(camera, view.depth.astype(np.float32), view.labels(), step)
        pixels.append(own.astype(np.int32))
        samples.append(np.hstack([transform(pose, points), normals @ pose[:3, :3].T], dtype=np.float32))
    return pixels, np.concatenate(samples)
