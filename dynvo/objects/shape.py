"""Each mover's box: upright, facing the way it goes, and as large as the most that has been seen of it."""

from collections.abc import Iterator
from math import exp, hypot

import numpy as np

from dynvo.geometry.se3 import inverse, skew, transform
from dynvo.objects.bodies import Bodies
from dynvo.objects.tracks import Moment, centres_at, length

GROWTH_TIME, SHRINK_TIME = 0.15, 1.5  # seconds: a body that looks smaller is more likely partly hidden
# Of a body's height: a smaller gap to the ground is its feet or wheels, or may be its hidden lower part.
FEET, LEGS = 0.25, 1.5
UNDER = np.array([0.4, 0.6, 0.8])  # shares of that gap


class Ground:
    """The plane that movers stand on, in the odom frame: points p with down · p = level."""

    def __init__(self) -> None:
        self.down, self.level, self.is_known = np.array([0.0, 1, 0]), np.nan, False

    def learn(self, plane: tuple[float, float, float], T_odom_camera: np.ndarray) -> None:
        """`plane` is `Surfaces.plane`."""
        if not (per_metre := hypot(*plane)):
            return
        down = self.down + (0.2 if self.is_known else 1) * (
            T_odom_camera[:3, :3] @ plane / per_metre - self.down
        )
        self.down, self.is_known = down / length(down), True
        self.level = self.down @ T_odom_camera[:3, 3] + 1 / per_metre


def fit_boxes(tracks: np.ndarray, bodies: Bodies, now: Moment, ground: Ground) -> np.ndarray:
    """Updates the tracks in place. Gives the gap between each body and the ground, or NaN."""
    T_odom_camera, time, interval = now.T_odom_camera, now.frame.time, now.interval
    new, down, velocity = (tracks["frames"] == 1)[:, None], ground.down, tracks["velocity"]
    forward = np.where(new, T_odom_camera[:3, 2], tracks["axes"][..., 2])
    level = velocity - (velocity @ down)[:, None] * down
    steering = (tracks["speed_in_sigmas"] > 2) & (length(level) > 0.5 * length(velocity))
    across = skew(down)
    right = np.where(steering[:, None], level, forward) @ across.T + 1e-9 * T_odom_camera[:3, 0]
    right /= length(right)[:, None]
    axes = tracks["axes"]
    axes[..., 0], axes[..., 1], axes[..., 2] = right, down, right @ across

    points = axes.mT @ transform(T_odom_camera, bodies.outline).mT
    low, high = points.min(2), points.max(2)
    gap, height = ground.level - high[:, 1], high[:, 1] - low[:, 1]
    stands = (gap > 0) & (gap < LEGS * height)
    if (raised := stands & (gap > FEET * height)).any():  # unless the camera sees through under it
        drops = (ground.level - tracks["middle"] @ down)[:, None] - gap[:, None] * UNDER
        under = (tracks["middle"][:, None] + drops[..., None] * down).astype(np.float32)
        line = now.frame.trace(inverse(T_odom_camera)[None].repeat(len(tracks), 0), under)
        clear = line.inside & ~line.alike & (now.frame.cells[2, line.cells] < line.inverse_depth)
        stands &= ~raised | (clear.sum(1) < len(UNDER) / 2)
    high[stands, 1] = ground.level
    tracks["extent"] = extent = high - low

    growth, shrinkage = (
        np.maximum(1 - exp(-interval / seconds), 1 / tracks["frames"])[:, None]
        for seconds in (GROWTH_TIME, SHRINK_TIME)
    )
    size = tracks["size"] + np.where(extent > tracks["size"], growth, shrinkage) * (extent - tracks["size"])
    # The box goes on as predicted, and moves only as far as it must to hold what is in view.
    expected = centres_at(tracks, time)
    apart = (low + high) / 2 - np.vecmat(expected, axes)
    play = np.maximum(size - extent, 0) / 2
    free = np.minimum(np.maximum(apart, -play), play)
    shift = growth * (apart - free) + shrinkage * free
    held = tracks["stopped"][:, None]  # its cells are then taken from its box, which must not follow them
    tracks["centre"] = np.where(held, tracks["centre"], expected + np.matvec(axes, shift))
    tracks["size"] = np.where(held, tracks["size"], size)
    return gap


def unit_boxes(tracks: np.ndarray, time: float, margin: float | np.ndarray) -> np.ndarray:
    """K×4×4: from the odom frame to where each box, `margin` times as large, reaches from -1 to 1."""
    maps = np.zeros((len(tracks), 4, 4))
    size = np.maximum(tracks["size"], 0.5 * tracks["size"][:, ::2].max(1, keepdims=True))
    maps[:, :3, :3] = tracks["axes"].mT / (margin / 2 * size[..., None] + 1e-9)
    maps[:, :3, 3:] = -maps[:, :3, :3] @ centres_at(tracks, time)[..., None]
    return maps


def enclosed(tracks: np.ndarray) -> Iterator[tuple[int, int]]:
    """The serials of each small track inside a larger one's box, and of that one.

    It must go along with that, unless it is as small as a limb, which swings.
    """
    centres, size, velocity, cells = tracks["centre"], tracks["size"], tracks["velocity"], tracks["cells"]
    offsets = np.abs(np.vecmat(centres[:, None] - centres, tracks["axes"]))
    inside = (offsets < 0.6 * size + 0.15 * size.max(1, keepdims=True)).all(2)
    along = length(velocity[:, None] - velocity) < 0.5 * length(velocity) + 0.2
    for part, host in zip(
        *np.nonzero(inside & (np.where(along, 2.5, 6) * cells[:, None] < cells)), strict=True
    ):
        if not (tracks["label"][part] and tracks["label"][host]):
            yield int(tracks["serial"][part]), int(tracks["serial"][host])
