"""Scenes in which the camera comes back to a place, or to another that looks the same."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation

from dynvo.camera import Camera
from dynvo.scenes import things
from dynvo.scenes.scene import Body, Path, Scene, View
from dynvo.scenes.textures import texture_bank

Crossings = Sequence[tuple[int, int]]  # x and z, in blocks
ONE_LOOP: Crossings = [(0, 0), (0, 1), (1, 1), (1, 0), (0, 0), (0, 1)]
THREE_LOOPS: Crossings = [
    *ONE_LOOP,
    *[(0, 2), (1, 2), (2, 2), (2, 1), (2, 0), (1, 0), (0, 0)],
    *[(-1, 0), (-1, 1), (-1, 2), (0, 2), (1, 2)],
]
STEPS = 100  # of a route, along each block


class Route:
    """A way along the sides of square blocks, with rounded corners, and straight on beyond its ends."""

    def __init__(self, crossings: Crossings, block: float, corner: float) -> None:
        """Metres. A turn is spread over a few times `corner`."""
        points, self.length = block * np.array(crossings, float), block * (len(crossings) - 1)
        points = np.vstack([2 * points[0] - points[1], points, 2 * points[-1] - points[-2]])
        line = np.concatenate([np.linspace(a, b, STEPS, endpoint=False) for a, b in pairwise(points)])
        distances = np.arange(len(line)) * block / STEPS - block
        self._curve = CubicSpline(distances, gaussian_filter1d(line, corner * STEPS / block, 0))

    def at(self, distance: float, right: float) -> tuple[np.ndarray, Rotation]:
        """The point on the ground that lies so far to the right of the route, and the heading there."""
        (x, z), slope = self._curve(distance), self._curve(distance, 1)
        heading = Rotation.from_rotvec([0, np.arctan2(*slope), 0])
        return np.array([x, 0, z]) + heading.apply([right, 0, 0]), heading


class Tour(Scene):
    """The camera follows a route, and so do the first bodies."""

    route: Route
    height: float  # the camera's, in metres
    travellers: np.ndarray  # rows of start, speed and lane, in metres and seconds. The camera's is first

    @property
    def duration(self) -> float:
        return float(self.route.length / self.travellers[0, 1])

    def pose(self, time: float) -> np.ndarray:
        self._place(time)
        return super().pose(time)

    def render(self, time: float, right: float = 0) -> View:
        self._place(time)
        return super().render(time, right)

    def _place(self, time: float) -> None:
        for n, (start, speed, lane) in enumerate(self.travellers):
            weave = 0.4 * self.height * np.sin(0.37 * time + n)
            position, heading = self.route.at(
                (start + speed * time) % (1.02 * self.route.length), lane + weave
            )
            self.paths[n, :2] = position - (0, self.height * (n == 0), 0), heading.as_rotvec()


def town(
    crossings: Crossings = THREE_LOOPS, block: float = 120, repeated: bool = False, zoom: float = 0.5
) -> Tour:
    """A drive at 10 m/s in traffic, on a stereo camera like KITTI's with `zoom` times its size.

    If `repeated`, every house is the same and they stand at even spaces, with nothing else by the road.
    """
    rng, route = np.random.default_rng(0), Route(crossings, block, 7)
    u = rng.uniform
    travellers = [(0, 10, 0), (18, 10.02, 0), (9, 10.3, 3.2)]
    travellers += [(start, -9, -3.6) for start in np.arange(60, route.length, 150)]
    bodies = [Body(Path(sway=(1e-9, 0, 0)), things.car(u(1.4, 2.1), 4.5), 0.02) for _ in travellers[1:]]
    ground, *sky = things.walls(*[2 * route.length + 4000] * 3)
    bodies += [Body(Path(), ground, 0.04, 0.6), Body(Path(), [p for parts in sky for p in parts], 5, 0.1)]
    first_house = sum(len(body.parts) for body in bodies)
    for path in _lots(crossings, block, 20, 14):
        if repeated:
            bodies.append(Body(path(16, 0), things.block(10, 9, 16), 0.06))
            continue
        bodies.append(Body(path(u(15, 19), 0), things.block(10, u(5, 14), u(12, 18)), u(0.04, 0.09)))
        kerbside = things.car(1.5, 4.3) if rng.random() < 0.4 else things.tree(u(3, 6), u(1, 2))
        bodies.append(Body(path(u(6.5, 8.5), u(-6, 6)), kerbside, 0.03))
    camera = Camera(720, 720, 610, 173, baseline=0.54).scaled(zoom, zoom)
    car = Path(wobble=(0.005, 0.02, 0.005), rate=(2.1, 0.7, 1.3))
    tour = Tour(camera, (round(375 * zoom), round(1242 * zoom)), car, bodies, texture_bank(5), rng)
    tour.route, tour.height, tour.travellers = route, 1.65, np.array(travellers, float)
    if repeated:
        tour.looks[first_house:] = tour.looks[first_house]
    return tour


def hallways(
    crossings: Crossings = ONE_LOOP, block: float = 8, repeated: bool = False, seed: int = 0
) -> Tour:
    """A walk at 1 m/s between cupboards, with an RGB-D camera. If `repeated`, they are all the same."""
    rng, route = np.random.default_rng(seed), Route(crossings, block, 0.7)
    side = block * (2 * np.abs(crossings).max() + 1)
    bodies = [Body(Path(), parts, 0.02, 0.3) for parts in things.walls(side, 2.6, side)]
    first_cupboard = len(bodies)
    for path in _lots(crossings, block, 2, 1.6):
        height, length, texel = (
            (2.2, 1.7, 0.012) if repeated else rng.uniform([1, 1, 0.008], [2.6, 1.9, 0.02])
        )
        bodies.append(Body(path(1.6, 0), things.block(0.6, height, length), texel))
    hand = Path(sway=(0, 0.05, 0), wobble=(0.05, 0.2, 0.03), rate=(1.1, 0.8, 1.7))
    tour = Tour(Camera(262, 262, 159.5, 119.5), (240, 320), hand, bodies, texture_bank(5), rng)
    tour.route, tour.height, tour.travellers = route, 1.2, np.array([[0.0, 1, 0]])
    if repeated:
        tour.looks[first_cupboard:] = tour.looks[first_cupboard + 1]
    return tour


def _lots(crossings: Crossings, block: float, spacing: float, clear: float) -> list:
    """Places on both sides of the route's streets, but not within `clear` metres of a crossing.

    Each is a function from metres outwards and metres along to a `Path` that faces along the street.
    """
    lots = []
    for ends in sorted({tuple(sorted(pair)) for pair in pairwise(crossings)}):
        start, end = (block * np.array([x, 0, z], float) for x, z in ends)
        way = (end - start) / block
        rotation = (0, np.arctan2(way[0], way[2]), 0)
        for distance in np.arange(spacing, block - clear, spacing):
            for across in (np.cross((0, 1, 0), way), np.cross(way, (0, 1, 0))):
                axes = np.array([start + distance * way, across, way])
                lots.append(lambda out, along, a=axes, r=rotation: Path([1, out, along] @ a, r))
    return lots
