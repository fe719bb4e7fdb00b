"""Frames whose image repeats the last one while their depth is new, as when a long exposure slows a camera.

Tracked, such a frame would say that the camera has stopped dead, and the next that it has jumped.
So it is passed over, and its pose comes from its neighbours'.
"""

from dataclasses import replace

import numpy as np

from dynvo.depth.intake import Measurement
from dynvo.geometry.se3 import from_vector, inverse, to_vector
from dynvo.imaging.filters import invert
from dynvo.result import MovingObject, Result

LONGEST = 0.11  # seconds for which an image may repeat. After that the camera may really be at rest


class Repeats:
    def __init__(self) -> None:
        self._tracked: Measurement | None = None  # the last one
        self.frames = self._waiting = 1  # in the last tracked step, and in the next
        self._times: list[float] = []  # of every frame
        self._numbers: list[int] = []  # of those that were passed over
        self._imu_rows: np.ndarray | None = None  # since the last tracked frame

    def __len__(self) -> int:
        return len(self._numbers)

    def passes_over(self, measurement: Measurement, moving: bool, imu_rows: np.ndarray | None) -> bool:
        """For every frame. `moving` is whether the camera has a velocity to go on with."""
        if imu_rows is not None:
            self._imu_rows = imu_rows if self._imu_rows is None else np.vstack([self._imu_rows, imu_rows])
        self._times.append(measurement.time)
        if (
            moving
            and not measurement.noise.passive  # a stereo pair is then out of step
            and (last := self._tracked)
            and measurement.time - last.time < LONGEST
            and np.array_equal(measurement.image, last.image)
            and not np.array_equal(measurement.inverse_depth, last.inverse_depth)
        ):
            self._numbers.append(len(self._times) - 1)
            self._waiting += 1
            return True
        self._tracked, self.frames, self._waiting = measurement, self._waiting, 1
        return False

    def take_imu_rows(self) -> np.ndarray | None:
        rows, self._imu_rows = self._imu_rows, None
        return rows

    def filled(self, rows: np.ndarray) -> np.ndarray:
        """From a row for each tracked frame to one for every frame: a repeat has the row before it."""
        before = self._last_tracked()
        return rows[before[before < len(rows)]]  # the last frame may have been interrupted

    def poses(self, T_world_camera: np.ndarray) -> np.ndarray:
        """`filled`, but a repeat lies on the way to the next tracked frame."""
        before, times = self._last_tracked(), np.array(self._times)
        poses, tracked = self.filled(T_world_camera), np.delete(times, self._numbers)
        numbers = [number for number in self._numbers if before[number] + 1 < len(T_world_camera)]
        start, end = before[numbers], before[numbers] + 1
        shares = (times[numbers] - tracked[start]) / (tracked[end] - tracked[start])
        steps = to_vector(inverse(T_world_camera[start]) @ T_world_camera[end])
        poses[numbers] = poses[numbers] @ from_vector(shares[:, None] * steps)
        return poses

    def movers(self, movers: dict[float, list[MovingObject]]) -> dict[float, list[MovingObject]]:
        """By a frame's time, with those of the repeats added."""
        times, before = self._times, self._last_tracked()
        tracked = np.delete(times, self._numbers).tolist()
        gaps = ((tracked[before[number]], times[number]) for number in self._numbers)
        return movers | {now: _moved_on(movers[then], now - then) for then, now in gaps if then in movers}

    def _last_tracked(self) -> np.ndarray:
        return np.isin(np.arange(len(self._times)), self._numbers, invert=True).cumsum() - 1


def carried_on(result: Result, repeat: Measurement) -> Result:
    """The last tracked frame's result for a repeat, at constant velocities."""
    interval = repeat.time - result.time
    step = result.twist * interval
    return replace(
        result,
        time=repeat.time,
        pose=result.pose @ from_vector(step),
        odom_pose=result.odom_pose @ from_vector(step),
        covariance=result.covariance + np.diag(np.square(step).reshape(2, 3).mean(1).repeat(3)),
        objects=_moved_on(result.objects, interval),
        depth=invert(repeat.inverse_depth),
        mask=replace(result.mask, tracks=np.full_like(result.mask.tracks, -1)),  # hindsight has no such frame
    )


def _moved_on(movers: list[MovingObject], interval: float) -> list[MovingObject]:
    return [replace(mover, centre=mover.centre + mover.velocity * interval) for mover in movers]
