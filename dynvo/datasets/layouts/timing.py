"""Puts two streams of files in order, pairs them, and gives each pair its time."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from dynvo.datasets.calibration.rig import Rig
from dynvo.datasets.depth_check import agreement
from dynvo.datasets.frames import FrameFiles
from dynvo.datasets.layouts import lists
from dynvo.datasets.pairing import pair_nearest, usual_step
from dynvo.datasets.recording import Recording
from dynvo.datasets.stamps import frame_numbers, times_from_names
from dynvo.datasets.truth import Truth
from dynvo.errors import InputError

RATE = 30.0  # frames a second, where nothing gives the times
OTHER_RATE = 1.4  # the ratio of two streams' rates from which they count as different


@dataclass(frozen=True)
class Files:
    """One stream, in order."""

    paths: list[Path]
    keys: np.ndarray
    in_seconds: bool  # or else the keys are frame numbers

    @classmethod
    def sorted(cls, paths: list[Path], keys: np.ndarray, in_seconds: bool) -> "Files":
        """A file whose key is NaN is left out."""
        order = [row for row in np.argsort(keys, kind="stable") if not np.isnan(keys[row])]
        files = cls([paths[row] for row in order], keys[order], in_seconds)
        for row in np.flatnonzero(np.diff(files.keys) == 0):
            one, other = files.paths[row : row + 2]
            raise InputError(f"{one}: has the same frame number or stamp as {other.name}; keep one of them")
        return files

    def listed(self, path: Path) -> "Files | None":
        times = lists.listed_times(path, self.paths, self.keys)
        return None if times is None else Files.sorted(self.paths, times, True)


@dataclass(frozen=True)
class Paired:
    frames: list[FrameFiles]
    absent: int
    notes: list[str]
    shifted: Callable[[int], list[FrameFiles]]

    def recording(self, name: str, rigs: list[Rig], truth: Callable[[], Truth | None]) -> Recording:
        stereo = self.frames[0].depth_scale is None
        return Recording(
            name, self.frames, stereo, rigs, truth, self.absent, self.notes, shifted=self.shifted
        )


def pair_files(
    root: Path, images: list[Path], seconds: list[Path], depth_scale: float | None, rate: float | None
) -> Paired:
    """`seconds` are the depth files where there is a depth scale, and otherwise the right images."""
    first, second = _by_names(images, seconds)
    times, notes = first.keys if first.in_seconds else None, []
    own, other = (lists.nearest_times(files[0], root) for files in (images, seconds))
    if own and other and own != other and (one := first.listed(own)) and (two := second.listed(other)):
        first, second, times = one, two, one.keys  # each has a list of its own, so they pair by those
    elif own and not rate:
        if (listed := lists.listed_times(own, first.paths, first.keys)) is not None:
            times = listed
        elif first.in_seconds:
            notes.append(f"{own.name} does not fit the images, so the times come from their names")
        else:
            raise InputError(
                f"{own}: does not have a stamp for each of the {len(images)} images; mend it, or give --rate"
            )

    streams = first, second
    steps = [usual_step(each.keys) for each in streams]
    pairs = pair_nearest(first.keys, second.keys, min(steps) / 2)
    if not pairs:
        raise InputError(
            f"{root}: the numbers in {first.paths[0].name} and {second.paths[0].name} onwards never match"
        )
    if rate or times is None:
        step = steps[0] if first.in_seconds else min(steps)  # a number counts the faster stream's frames
        times = (first.keys - first.keys[0]) / step / (rate or RATE)
        if not rate:
            notes.append(f"its names hold no stamps: taken as {RATE:g} frames a second (see --rate)")

    def frames_of(pairs: Iterable[tuple[int, int]]) -> list[FrameFiles]:
        found = (FrameFiles(float(times[i]), first.paths[i], second.paths[j], depth_scale) for i, j in pairs)
        return sorted((frame for frame in found if not np.isnan(frame.time)), key=lambda frame: frame.time)

    def shifted(lag: int) -> list[FrameFiles]:
        """Images before the first pair and after the last may now have a partner too."""
        (i, j), (last_i, last_j) = pairs[0], pairs[-1]
        ends = [(i - n, j - n) for n in range(1, lag + 1)] + [
            (last_i + n, last_j + n) for n in range(1, 1 - lag)
        ]
        moved = ((i, j + lag) for i, j in pairs + ends)
        return frames_of((i, j) for i, j in moved if 0 <= i < len(first.paths) and 0 <= j < len(second.paths))

    frames = frames_of(pairs)
    if not frames:
        raise InputError(f"{own}: lists none of the images that have a partner")
    if depth_scale and not first.in_seconds:
        _require_one_count(root, frames, first, second)
    slowest = [each for each, step in zip(streams, steps, strict=True) if step * OTHER_RATE > max(steps)]
    return Paired(frames, sum(len(each.paths) - len(frames) for each in slowest), notes, shifted)


def _by_names(images: list[Path], seconds: list[Path]) -> list[Files]:
    stems = [[file.stem for file in files] for files in (images, seconds)]
    times = [each for each in map(times_from_names, stems) if each is not None]
    keys = times if len(times) == 2 else frame_numbers(*stems)
    return [
        Files.sorted(paths, own, len(times) == 2) for paths, own in zip((images, seconds), keys, strict=True)
    ]


def _require_one_count(root: Path, frames: list[FrameFiles], images: Files, depths: Files) -> None:
    """Streams at two rates, each counted from 0, have equal numbers for different moments."""
    counts = len(images.paths), len(depths.paths)
    spans = np.ptp(images.keys), np.ptp(depths.keys)
    if min(counts) < 4 or max(spans) < OTHER_RATE * min(spans):
        return
    late = frames[len(frames) // 2 :: max(1, len(frames) // 8)]
    ratio = round(counts[1] / counts[0]) if counts[1] > counts[0] else 1 / round(counts[0] / counts[1])
    rows = [min(int(images.paths.index(frame.image) * ratio), counts[1] - 1) for frame in late]
    stretched = [replace(frame, second=depths.paths[row]) for frame, row in zip(late, rows, strict=True)]
    scores = [0.0, 0.0]
    with suppress(InputError):  # a damaged file is reported when tracking gets there
        scores = [agreement(frame.read() for frame in each) for each in (late, stretched)]
    if scores[1] > 1.5 * max(scores[0], 0.05):
        raise InputError(
            f"{root}: its {counts[0]} images and {counts[1]} depth files were taken at different rates and "
            "counted apart, so their numbers do not pair them; name them by stamp, or add associations.txt"
        )
