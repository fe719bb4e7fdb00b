"""The camera and the movers from above, in a window that follows the camera."""

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d

from dynvo.export.run import Run
from dynvo.geometry.se3 import from_rows, transform
from dynvo.results import layout
from dynvo.results.colours import colour_of

BACKGROUND, WHITE = (24, 26, 32), (255, 255, 255)
LEAST_REACH, MOST_REACH = 3.0, 60.0  # metres ahead of the camera
HEADROOM = 0.8  # metres above the camera: higher points, such as a ceiling, would hide the rest
TRAIL_SECONDS, ARROW_SECONDS = 4, 0.5
FOOTPRINT = np.array([[-1, 0, -1], [1, 0, -1], [1, 0, 1], [-1, 0, 1]]) / 2  # of a box, in its own axes
SUBPIXEL = 4  # bits of OpenCV's drawing


class PlanView:
    """The level world's x is up in the picture, and its y to the left."""

    def __init__(self, run: Run, side: int, cloud: tuple[np.ndarray, np.ndarray] | None) -> None:
        """`cloud` has static points in the level world, and their colours."""
        self.results, self.side, self.cloud = run.results, side, cloud
        table, times = run.results.objects, run.results.times
        self.cameras = run.T_level_world @ run.results.poses
        self.boxes = run.T_level_world @ from_rows(table[layout.CENTRE + layout.AXES].to_numpy())
        self.arrows = ARROW_SECONDS * table[layout.VELOCITY].to_numpy() @ run.T_level_world[:3, :3].T
        self.ids, self.sizes = table.id.to_numpy(), table[layout.SIZE].to_numpy()
        self.starts = table.frame.searchsorted(np.arange(len(times) + 1))
        positions, rate = self.cameras[:, :3, 3], len(times) / (np.ptp(times) or 1)
        away = np.linalg.norm(self.boxes[:, :3, 3] - positions[table.frame], axis=1)
        speed = np.linalg.norm(np.diff(positions, axis=0), axis=1).sum() * rate / len(times)
        reach = float(np.clip(max(1.5 * np.quantile([0, *away], 0.9), 4 * speed), LEAST_REACH, MOST_REACH))
        self.scale = side / (1.4 * reach)  # pixels a metre
        self.centres = gaussian_filter1d(
            positions + 0.4 * reach * self.cameras[:, :3, 2], rate, axis=0, mode="nearest"
        )
        self.ground, self.ground_centre = np.empty(0), np.full(3, np.inf)

    def draw(self, frame: int) -> np.ndarray:
        """RGB."""
        centre, times = self.centres[frame], self.results.times
        picture = self._ground(centre)

        def line(points: np.ndarray, colour: tuple[int, ...], width: int = 1, closed: bool = False) -> None:
            pixels = (self._pixels(points, centre) + self.side / 2).clip(-1e6, 1e6) * 2**SUBPIXEL
            cv2.polylines(picture, [pixels.astype(np.int32)], closed, colour, width, cv2.LINE_AA, SUBPIXEL)

        line(
            self.cameras[np.searchsorted(times, times[frame] - 10 * TRAIL_SECONDS) : frame + 1, :3, 3], WHITE
        )
        wedge = np.array([[0, 0, 0], [-0.5, 0, 1], [0.5, 0, 1]]) * self.side / 20 / self.scale
        line(transform(self.cameras[frame], wedge), WHITE, 2, closed=True)
        recent = slice(
            self.starts[np.searchsorted(times, times[frame] - TRAIL_SECONDS)], self.starts[frame + 1]
        )
        for row in range(self.starts[frame], self.starts[frame + 1]):
            colour, position = colour_of(self.ids[row]), self.boxes[row, :3, 3]
            line(self.boxes[recent][self.ids[recent] == self.ids[row], :3, 3], colour)
            line(transform(self.boxes[row], FOOTPRINT * self.sizes[row]), colour, 2, closed=True)
            line(np.array([position, position + self.arrows[row]]), colour, 2)
        metres = max(step for step in (0.5, 1, 2, 5, 10) if step * self.scale < self.side / 4)
        cv2.line(picture, (12, self.side - 12), (12 + round(metres * self.scale), self.side - 12), WHITE, 2)
        cv2.putText(
            picture,
            f"{metres:g} m",
            (12, self.side - 20),
            cv2.FONT_HERSHEY_SIMPLEX,
            0.5,
            WHITE,
            1,
            cv2.LINE_AA,
        )
        return picture

    def _pixels(self, points: np.ndarray, centre: np.ndarray) -> np.ndarray:
        """Right and down from the centre."""
        return (centre - points)[..., 1::-1] * self.scale

    def _ground(self, centre: np.ndarray) -> np.ndarray:
        """The static points. They are drawn three windows wide, and again when the window leaves that."""
        side = self.side
        if not np.abs(self._pixels(centre, self.ground_centre)).max() < side - 1:
            self.ground, self.ground_centre = np.full((3 * side, 3 * side, 3), BACKGROUND, np.uint8), centre
            if self.cloud:
                points, colours = self.cloud
                pixels = np.floor(self._pixels(points, centre) + 1.5 * side).astype(int)
                near = np.flatnonzero(
                    ((pixels >= 0) & (pixels < 3 * side - 1)).all(1) & (points[:, 2] < centre[2] + HEADROOM)
                )
                near = near[np.argsort(points[near, 2])]  # the highest is drawn last
                for step in ((1, 1), (1, 0), (0, 1), (0, 0)):
                    u, v = (pixels[near] + step).T
                    self.ground[v, u] = colours[near] // 2 + BACKGROUND
        left, top = np.rint(self._pixels(centre, self.ground_centre)).astype(int) + side
        return self.ground[top : top + side, left : left + side].copy()
