"""Tests a stereo calibration on sparse matches, and finds the reading and pairing that the images show."""

from dataclasses import dataclass, replace
from functools import cache
from itertools import islice, tee

import numpy as np

from dynvo.datasets.calibration.readings import Reading, is_rectified, other_model
from dynvo.datasets.calibration.rig import Optics, Rig
from dynvo.datasets.frames import Entries, Frame, Stream, Unread
from dynvo.datasets.rectification import rotations
from dynvo.depth.matches import FEWEST_MATCHES, Features, detect, match
from dynvo.errors import InputError

MAX_LAG = 3  # frames
CLEAR_MAJORITY = 0.75
QUANTILE = 0.75  # of the errors: more than those at the centre, which fits any lens, and less than outliers

# Errors are in pixels of an image with this many, which is what tracking works on.
WORKING_PIXELS = 90_000
GOOD_ERROR = 0.4  # real recordings have 0.1 to 0.3
MAX_ERROR = 1.0
NOISE = 0.05  # of the quantile


class StereoCheck:
    """`runs` are a few runs of consecutive frames. The left image in the middle of each is matched."""

    def __init__(self, source: str, runs: list[list[Unread]], shape: tuple[int, ...]) -> None:
        self.source, self.runs, self.shape = source, runs, shape[:2]
        self.scale = min(1, np.sqrt(WORKING_PIXELS / (shape[0] * shape[1])))
        self._matches, self._left = cache(self._find_matches), cache(self._detect_left)
        self._frame = cache(self._read)

    def choose(self, readings: list[Reading]) -> tuple[Reading, int]:
        """The first reading that no other clearly beats, and by how many frames the right image is late."""
        if len(self._matches(0)) < FEWEST_MATCHES:
            require_known_model(readings[0].rig)
            return readings[0], 0
        lag = self._lag(readings)
        reading, error = self._best(readings, lag)
        if self._is_rectified_already(reading.rig, lag):
            pinholes = [each for each in readings if not each.rig.left.is_distorted]
            if not pinholes or self._is_rectified_already(self._best(pinholes, lag)[0].rig, lag):
                raise InputError(
                    f"{self.source}: the images are rectified already, but the calibration "
                    f"({reading.rig.source}) is for raw ones; give only the rectified cameras' "
                    "--intrinsics and --baseline"
                )
            reading, error = self._best(pinholes, lag)
        if error > MAX_ERROR:
            raise InputError(f"{self.source}: {self._cause(readings[0].rig)}")
        rival = other_model(reading.rig)
        if not (rival and _beats(error, self._error(rival.rig, lag))):
            require_known_model(reading.rig)
        if error > GOOD_ERROR:
            doubt = (
                f"the rows of the left and right images are {error / self.scale:.1f} pixels apart, so the "
                "calibration is a little off, and the path's scale may be too"
            )
            reading = reading.noting(doubt)
        return reading, lag

    def _lag(self, readings: list[Reading]) -> int:
        """Where the cameras move, a pair out of step has rows that do not match."""

        def error(lag: int) -> float:
            return self._best(readings, lag)[1]

        if not _beats(NOISE, error(0)) or (error(0) < GOOD_ERROR and error(0) < min(error(-1), error(1))):
            return 0
        lag = min(range(-MAX_LAG, MAX_LAG + 1), key=error)
        return lag if _beats(error(lag), error(0)) else 0

    def _is_rectified_already(self, rig: Rig, lag: int) -> bool:
        """A sign test on the matches that rectifying would move apart. With equal lenses, they are few."""
        as_recorded = Rig(self.source, Optics(rig.left.matrix)).with_baseline(1)
        gains = abs(self._offsets(rig, lag)[0]) - abs(self._offsets(as_recorded, lag)[0])
        votes = gains[abs(gains) > GOOD_ERROR / 2] > 0
        is_clear = len(votes) >= FEWEST_MATCHES and votes.mean() > CLEAR_MAJORITY
        return bool(is_clear and self._error(as_recorded, lag) < GOOD_ERROR)

    def _best(self, readings: list[Reading], lag: int) -> tuple[Reading, float]:
        errors = [self._error(reading.rig, lag) for reading in readings]
        return next(each for each in zip(readings, errors, strict=True) if not _beats(min(errors), each[1]))

    def _error(self, rig: Rig, lag: int) -> float:
        """A match should be on one row of the rectified pair, with a disparity that is not negative."""
        if len(self._matches(lag)) < FEWEST_MATCHES:
            return np.inf
        rows, disparities = self._offsets(rig, lag)
        median, upper = np.quantile(np.hypot(rows, disparities.clip(max=0)), [0.5, QUANTILE])
        return float(min(upper, 3 * median))  # a repeating pattern may give many false matches

    def _offsets(self, rig: Rig, lag: int) -> tuple[np.ndarray, np.ndarray]:
        """Across and along the epipolar lines. They are measured as angles, which suits a fisheye too."""
        assert rig.right
        angles = []
        for side, (optics, rotation) in enumerate(zip((rig.left, rig.right), rotations(rig), strict=True)):
            x, y, z = rotation @ optics.undistorted(self._matches(lag)[:, side]).T
            angles.append([np.arctan2(y, z), np.arctan2(x, np.hypot(y, z))])
        rows, disparities = (np.array(angles[0]) - angles[1]) * rig.left.matrix[0, 0] * self.scale
        return rows * np.cos(angles[0][1]), disparities

    def _cause(self, rig: Rig) -> str:
        rows, _ = self._offsets(rig, 0)
        swapped = replace(rig, left=rig.right or rig.left, right=rig.left)
        if (apart := np.quantile(abs(rows), QUANTILE)) < MAX_ERROR or self._error(swapped, 0) < MAX_ERROR:
            return (
                "the left and right images are swapped, or the calibration has the cameras turned wrongly: "
                "what they show would lie behind them"
            )
        found = f"the rows of the left and right images are {apart / self.scale:.1f} pixels apart"
        lag = f"or the two are over {MAX_LAG} frames out of step"
        if is_rectified(rig):
            return f"{found}: the pair is not rectified (give both cameras with --calibration), {lag}"
        return f"{found} after rectification: {rig.source} does not fit these cameras, {lag}"

    def _find_matches(self, lag: int) -> np.ndarray:
        found = [np.empty((0, 2, 2))]
        for number, run in enumerate(self.runs):
            if 0 <= (partner := len(run) // 2 + lag) < len(run):
                left, frame = self._left(number), self._frame(number, partner)
                if left and frame and frame.right is not None:
                    found.append(match(left, detect(frame.right)))
        return np.concatenate(found)

    def _detect_left(self, run: int) -> Features | None:
        frame = self._frame(run, len(self.runs[run]) // 2)
        return detect(frame.image) if frame else None

    def _read(self, run: int, index: int) -> Frame | None:
        try:
            frame = self.runs[run][index].read()
        except InputError:  # it is reported when tracking gets there
            return None
        return frame if frame.image.shape[:2] == self.shape else None


def _beats(error: float, rival: float) -> bool:
    return 1.5 * error + NOISE < rival


def require_known_model(rig: Rig) -> None:
    if not rig.left.is_model_known and rig.left.distortion.any():
        raise InputError(
            f"{rig.source}: four coefficients fit two lens models, and the images do not tell which; add the "
            "line `distortion_model: fisheye` or `distortion_model: radtan`, or a fifth of 0 for radtan"
        )


@dataclass(frozen=True)
class _Repaired:
    """One frame's left image with another's right."""

    left: Unread
    right: Unread

    def read(self) -> Frame:
        return replace(self.left.read(), right=self.right.read().right)


def in_step(entries: Entries, lag: int) -> Stream:
    """Pairs each left image with the right one that comes `lag` frames after it."""

    def repaired() -> map:
        lefts, rights = tee(entries)
        return map(_Repaired, islice(lefts, max(-lag, 0), None), islice(rights, max(lag, 0), None))

    return Stream(repaired, len(entries) - abs(lag) if len(entries) else None)
