"""The static scene as a coloured point cloud."""

from typing import NamedTuple

import cv2
import numpy as np

from dynvo.geometry.pinhole import backproject, project
from dynvo.geometry.se3 import transform
from dynvo.imaging.lens import Lens
from dynvo.result import STATIC, Result

MOST_VIEWS = 256
NEW_VIEW = 0.1  # a turn in radians, or a shift as a share of the scene's depth
VIEW_TIME = 1.0  # seconds after which a camera at rest takes another view: a mover may have left
STEP = 2  # between the pixels that become points
REACH = 3  # times the scene's depth: further points are too noisy
VOXEL = 1 / 150  # of the scene's depth
VERTEX = np.dtype([(name, "<f4") for name in "xyz"] + [(name, "u1") for name in ("red", "green", "blue")])


class View(NamedTuple):
    frame: int
    points: np.ndarray  # N×3, in its camera
    colours: np.ndarray
    nearest: np.ndarray  # for each pixel, the least depth round it; 0 beside a hole
    depth: float  # the median


class StaticMap:
    """Keeps a bounded number of views, and joins them when the poses are final."""

    def __init__(self, lens: Lens) -> None:
        self.lens, self.spacing = lens, 1
        self.views: list[View] = []
        self.last: Result | None = None

    def add(self, image: np.ndarray, result: Result) -> None:
        if result.status == "lost" or not result.depth.any() or not self._is_new(result):
            return
        depth, box = result.depth, np.ones((5, 5), np.uint8)
        nearest, median = cv2.erode(depth, box), float(np.median(depth[depth > 0]))
        moving = cv2.dilate((self.lens.depth(result.labels) != STATIC).view(np.uint8), box, iterations=2)
        clean = (moving == 0) & (cv2.dilate(depth, box) < 1.2 * nearest) & (depth < REACH * median)
        v, u = (STEP * index for index in np.nonzero(clean[::STEP, ::STEP]))
        if not len(u):
            return
        colours = np.broadcast_to(np.atleast_3d(self.lens.image(image))[v, u, :3], (len(u), 3))
        points = backproject(self.lens.camera, u, v, 1 / depth[v, u])
        self.views.append(View(result.frame, points, colours, nearest.astype(np.float16), median))
        self.last = result
        if len(self.views) > MOST_VIEWS:
            self.views, self.spacing = self.views[::2], 2 * self.spacing

    def _is_new(self, result: Result) -> bool:
        if self.last is None:
            return True
        step = np.linalg.inv(self.last.pose) @ result.pose
        moved = np.linalg.norm(step[:3, 3]) / self.views[-1].depth + np.linalg.norm(step[:2, 2])
        return bool(moved / NEW_VIEW + (result.time - self.last.time) / VIEW_TIME > self.spacing)

    def vertices(self, poses: np.ndarray) -> np.ndarray:
        """`poses` has every frame's camera."""
        if not self.views:
            return np.empty(0, VERTEX)
        points = np.concatenate([transform(poses[view.frame], view.points) for view in self.views])
        voxels = np.floor((points - points.min(0)) / (VOXEL * np.median([v.depth for v in self.views])))
        numbers = np.ravel_multi_index(tuple(voxels.astype(int).T), tuple(voxels.max(0).astype(int) + 1))
        kept = np.unique(numbers, return_index=True)[1]
        # What any view saw through is the ghost of a mover that stood still, or was not yet proven.
        points, solid = points[kept], np.ones(len(kept), bool)
        for view in self.views:
            u, v, inverse_depth = project(self.lens.camera, np.linalg.inv(poses[view.frame]), points)
            height, width = view.nearest.shape
            within = (
                (u > 0)
                & (u < width - 1)
                & (v > 0)
                & (v < height - 1)
                & (inverse_depth * REACH * view.depth > 1)
            )
            seen = np.flatnonzero(within & (inverse_depth < 100))
            solid[seen] &= (
                view.nearest[v[seen].round().astype(int), u[seen].round().astype(int)] * inverse_depth[seen]
                < 1.1
            )
        colours = np.concatenate([view.colours for view in self.views])[kept]
        return np.rec.fromarrays([*points[solid].T, *colours[solid].T], VERTEX)

    def ply(self, poses: np.ndarray) -> bytes:
        vertices = self.vertices(poses)
        lines = ["ply", "format binary_little_endian 1.0", f"element vertex {len(vertices)}"]
        lines += [f"property {'float' if name in 'xyz' else 'uchar'} {name}" for name in VERTEX.names or ()]
        return "\n".join([*lines, "end_header\n"]).encode() + vertices.tobytes()
