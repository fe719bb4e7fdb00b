"""The static scene as a point cloud: views are joined in a voxel grid, and then vote on each voxel."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from dynvo.camera import Camera
from dynvo.geometry.pinhole import project
from dynvo.geometry.se3 import inverse, transform
from dynvo.imaging.lens import Lens
from dynvo.result import Mask, Result
from dynvo.results.ply import as_vertices
from dynvo.results.surface import REACH, VOXEL, Surface, median_depth, novelty, static_surface, voxel_keys
from dynvo.results.votes import View, Votes

MOST_VIEWS, MERGED_AT_ONCE = 256, 16
LEAST_FILLED = 0.05


class Cloud(NamedTuple):
    vertices: np.ndarray  # of ply.VERTEX
    voxel: float  # metres
    step: int  # between the pixels that became points
    witnesses: np.ndarray  # N×2: the first and the last view that confirm each vertex
    ghosts: Callable[[int], np.ndarray]  # of a view: the pixels, counted row by row, that the others refute


class StaticMap:
    """Keeps a bounded number of a run's views, and joins them when the poses and labels are final."""

    def __init__(self, lens: Lens) -> None:
        self.lens, self.spacing = lens, 1
        self.kept: list[tuple[Result, np.ndarray]] = []

    def add(self, image: np.ndarray, result: Result) -> None:
        if result.status == "lost" or not self._is_new(result):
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
        self,
        poses: np.ndarray,
        submaps: np.ndarray,
        labels: Callable[[float, Mask], np.ndarray],
        voxel: float | None = None,
    ) -> Cloud:
        """Of the largest submap. `poses` and `submaps` are by frame, and `labels` is `Hindsight.labels`."""
        largest = np.bincount(submaps).argmax()

        def final_labels(result: Result) -> np.ndarray:
            return self.lens.depth(labels(result.time, result.mask))

        views = [
            View(r.frame, r.depth, colours, partial(final_labels, r))
            for r, colours in self.kept
            if submaps[r.frame] == largest
        ]
        return fuse(self.lens.camera, views, poses, voxel)

    def vertices(self, poses: np.ndarray) -> np.ndarray:
        """By the live labels."""
        return self.cloud(poses, np.zeros(len(poses), int), lambda time, mask: mask.draw()).vertices


def fuse(camera: Camera, views: list[View], poses: np.ndarray, voxel: float | None = None) -> Cloud:
    """`poses` has T_world_camera by frame. Without a `voxel` size, it follows the scene's depth."""
    depths = np.array([median_depth(view.depth.astype(np.float32)) for view in views])
    usual = float(np.median(depths[depths > 0])) if depths.any() else 1
    size, poses = voxel or VOXEL * usual, poses[[view.frame for view in views]]
    step = int(np.clip(round(size * camera.fx / usual), 1, 4))  # about one point a voxel, from each view

    def surface(number: int) -> Surface:
        """In the world."""
        view, pose = views[number], poses[number]
        pixels, points, normals = static_surface(camera, view.depth.astype(np.float32), view.labels(), step)
        return Surface(pixels, transform(pose, points), normals @ pose[:3, :3].T)

    keys, sums, owners = _voxel_grid(map(surface, range(len(views))), size)
    counts, normals = sums[:, 6], sums[:, 3:6]
    points, votes = sums[:, :3] / counts[:, None], Votes(len(keys))
    for number, (view, pose) in enumerate(zip(views, poses, strict=True)):
        apart = np.linalg.norm(poses[:, :3, 3] - pose[:3, 3], axis=1)
        near = np.flatnonzero((apart < 1.5 * REACH * (depths + depths[number]))[owners])
        votes.take(number, view, near, project(camera, inverse(pose), points[near]), REACH * depths[number])
    refuted = votes.refuted()
    # The views that confirm a voxel should have put this many points into it. Far fewer are noise.
    expected = votes.density * (size * camera.fx / step) ** 2
    lengths = np.linalg.norm(normals, axis=1)
    kept = ~refuted & votes.confirmed() & (counts > LEAST_FILLED * expected) & (lengths > 0)
    colours = votes.colours[kept] / votes.agree[kept, None]
    vertices = as_vertices(points[kept], normals[kept] / lengths[kept, None], colours)
    refuted_keys = np.append(keys[refuted], np.iinfo(np.int64).max)

    def ghosts(number: int) -> np.ndarray:
        pixels, own, _ = surface(number)
        own_keys = voxel_keys(own, size)
        return pixels[refuted_keys[np.searchsorted(refuted_keys, own_keys)] == own_keys]

    return Cloud(vertices, size, step, votes.witnesses[kept], ghosts)


def _voxel_grid(surfaces: Iterable[Surface], size: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sorted keys; N×7 sums of the points, the normals and ones; and the first surface in each voxel.

    Surfaces are merged in groups, so that memory follows the voxels and not the views.
    """
    grid = np.empty(0, np.int64), np.empty((0, 7), np.float32), np.empty(0, np.int32)
    numbered = enumerate(surfaces)
    while group := list(islice(numbered, MERGED_AT_ONCE)):
        parts = [grid]
        for number, (_, points, normals) in group:
            values = np.hstack([points, normals, np.ones((len(points), 1))], dtype=np.float32)
            parts.append((voxel_keys(points, size), values, np.full(len(points), number, np.int32)))
        keys, values, owners = map(np.concatenate, zip(*parts, strict=True))
        keys, first, voxels = np.unique(keys, return_index=True, return_inverse=True)
        sums = np.stack([np.bincount(voxels, column) for column in values.T], 1, dtype=np.float32)
        grid = keys, sums, owners[first]
    return grid
