"""The static map as it grows: each new view adds the voxels that no earlier one filled."""

import numpy as np
import rerun as rr

from dynvo.geometry.pinhole import project
from dynvo.geometry.se3 import inverse, transform
from dynvo.imaging.lens import Lens
from dynvo.result import Result
from dynvo.results.surface import VOXEL, median_depth, novelty, static_surface, voxel_keys
from dynvo.viewer.entries import Entries, Entry

SPACING = 2  # times that of the views of map.ply
SAME_DEPTH = 0.03
NEGLIGIBLE = 0.005  # metres or radians
COARSER = 1.5  # than the voxels of map.ply
POINTS_A_FRAME, MOST_AT_ONCE = 1000, 20_000  # a point takes 16 bytes
CANDIDATES = 2  # pixels that are tried for each point allowed, when views come fast
REMEMBERED = 200_000  # voxels: a place that was left longer ago is drawn again


class LiveMap:
    def __init__(self, lens: Lens) -> None:
        self.lens, self.voxel = lens, 0.0
        self.pieces: list[tuple[int, np.ndarray]] = []  # each one's frame, and that frame's live pose
        self.filled: list[np.ndarray] = []  # each piece's voxel keys, the oldest first
        self.sorted = np.array([np.iinfo(np.int64).max])  # all of them, and one at which any search ends
        self.allowance = 0  # points, which frames earn and views spend
        self.last: Result | None = None  # the latest view
        self.depth = 0.0  # its median

    def grow(self, result: Result, picture: np.ndarray, place: int) -> Entries:
        """`place` is the frame's in its batch."""
        self.allowance = min(self.allowance + POINTS_A_FRAME, MOST_AT_ONCE)
        if self._is_new(result) and (depth := median_depth(result.depth)):
            earlier, self.last, self.depth = self.last, result, depth
            self.voxel = self.voxel or COARSER * VOXEL * depth
            pixels, points = self._fresh(result, earlier or result)
            if len(points):
                columns = rr.Points3D.columns(positions=points, colors=self._colours(picture, pixels))
                yield Entry(f"world/map/{len(self.pieces)}", columns.partition([len(points)]), [place])
                self.pieces.append((result.frame, result.pose))

    def follow(self, adjusted: np.ndarray) -> Entries:
        """In the last frame, each piece moves as the pose of its view was adjusted, unless by too little."""
        for piece, (number, live) in enumerate(self.pieces):
            if (
                number < len(adjusted)
                and np.abs((inverse(live) @ adjusted[number] - np.eye(4))[:3]).max() > NEGLIGIBLE
            ):
                moved = (adjusted[number] @ inverse(live))[None]
                columns = rr.Transform3D.columns(translation=moved[:, :3, 3], mat3x3=moved[:, :3, :3])
                yield Entry(f"world/map/{piece}", columns, [0])

    def _is_new(self, result: Result) -> bool:
        if result.status != "ok" or not result.frame:  # nothing is known to be static in the first
            return False
        if self.last is None:
            return True
        return (
            novelty(inverse(self.last.pose) @ result.pose, result.time - self.last.time, self.depth) > SPACING
        )

    def _fresh(self, result: Result, earlier: Result) -> tuple[np.ndarray, np.ndarray]:
        """The pixels and world points of new voxels that the earlier view has too, unlike a mover's."""
        camera, (width, height) = self.lens.camera, self.lens.size
        step = max(2, round((width * height / (CANDIDATES * self.allowance)) ** 0.5))
        pixels, points, _ = static_surface(camera, result.depth, self.lens.depth(result.mask.draw()), step)
        points = transform(result.pose, points)
        u, v, inverse_depth = project(camera, inverse(earlier.pose), points)
        there = earlier.depth[
            np.rint(v).clip(0, height - 1).astype(int), np.rint(u).clip(0, width - 1).astype(int)
        ]
        confirmed = np.flatnonzero(np.abs(there * inverse_depth - 1) < SAME_DEPTH)
        keys, firsts = np.unique(voxel_keys(points[confirmed], self.voxel), return_index=True)
        fresh = np.flatnonzero(self.sorted.take(self.sorted.searchsorted(keys)) != keys)
        fresh = np.random.default_rng(0).permutation(fresh)[: self.allowance]
        self.allowance -= len(fresh)
        self._remember(keys[fresh])
        chosen = confirmed[firsts[fresh]]
        return pixels[chosen], points[chosen]

    def _remember(self, keys: np.ndarray) -> None:
        self.filled.append(keys)
        if len(self.sorted) + len(keys) > REMEMBERED:
            self.filled = [np.concatenate(self.filled)[REMEMBERED // 2 :]]
            self.sorted, keys = self.sorted[-1:], self.filled[0]
        # A stable sort finds the two sorted runs, and only merges them.
        self.sorted = np.sort(np.concatenate([self.sorted, np.sort(keys)]), kind="stable")

    def _colours(self, picture: np.ndarray, pixels: np.ndarray) -> np.ndarray:
        """Packed RGBA of these working pixels, from the reduced image."""
        v, u = np.divmod(self.lens.sources.take(pixels), self.lens.shape[1])
        rows, columns = v * picture.shape[0] // self.lens.shape[0], u * picture.shape[1] // self.lens.shape[1]
        rgba = np.full((len(pixels), 4), 255, np.uint8)
        rgba[:, :3] = np.atleast_3d(picture)[rows, columns, :3]
        return rgba.view(">u4").ravel().astype(np.uint32)
