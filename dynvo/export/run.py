"""A run's results beside the recording that they came from."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from dynvo.camera import Camera
from dynvo.datasets import Frame, Sequence
from dynvo.datasets.frames import Stream
from dynvo.errors import InputError
from dynvo.geometry.axes import level_world
from dynvo.results import Results, layout
from dynvo.runtime.queues import read_ahead

Progress = Callable[[int], None]
SAME_TIME = 2e-6  # seconds: the files round stamps to microseconds


class Run:
    def __init__(self, results: Results, sequence: Sequence | None, on_frame: Progress) -> None:
        self.results, self.sequence, self.on_frame = results, sequence, on_frame
        summary = results.summary
        mount = summary.get("settings", {}).get("camera_to_body")
        self.T_body_camera = np.array(mount) if mount else layout.T_ROS_CAMERA
        self.T_level_world = np.array(summary.get("T_level_world", level_world(self.T_body_camera, None)))
        if sequence is not None:
            tracked = Camera(**summary["camera"])
            if not np.allclose(_numbers(sequence.camera), _numbers(tracked), rtol=1e-4):
                raise InputError(f"{sequence.name}: opens with {sequence.camera}, but the run had {tracked}")

    @property
    def T_world_image(self) -> np.ndarray:
        """N×4×4: poses of the camera that the sequence's images are from, which may be a rectified one."""
        rectifier = self.sequence.rectifier if self.sequence is not None else None
        return self.results.poses @ rectifier.T_rectified_camera.T if rectifier else self.results.poses

    def frames(self, numbers: Iterable[int]) -> Iterator[tuple[int, Frame]]:
        """These frames of the run, in order, found by their stamps. Files of other frames are not read."""
        assert self.sequence is not None
        sequence, wanted = replace(self.sequence, imu=None), np.unique(list(numbers))
        times = np.append(self.results.times[wanted], np.inf)

        def place(time: float) -> int | None:
            nearest = int(np.searchsorted(times, time - SAME_TIME))
            return nearest if times[nearest] < time + SAME_TIME else None

        if not isinstance(entries := sequence.entries, Stream):
            entries = [entry for entry in entries if place(getattr(entry, "time", times[0])) is not None]
        found = 0
        for frame in read_ahead(replace(sequence, entries=entries)) if entries else ():
            if place(frame.time) == found:
                self.on_frame(wanted[found])
                yield int(wanted[found]), frame
                if (found := found + 1) == len(wanted):
                    return
        raise InputError(
            f"{sequence.name}: has no frame at {times[found]:.6f} s, as the run had; is it the same one?"
        )


def _numbers(camera: Camera) -> list[float]:
    return [*camera.intrinsics, camera.baseline or 0, *[*(camera.distortion or ()), 0, 0, 0, 0, 0][:5]]
