"""A recording, whatever its layout on disk, or a camera."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Protocol

import numpy as np

from dynvo.camera import Camera, Imu
from dynvo.datasets.images import UnreadableError, read_depth, read_image
from dynvo.datasets.imu import ImuQueue, ImuRows
from dynvo.datasets.rectification import Rectifier
from dynvo.datasets.rig import Rig
from dynvo.datasets.truth import Truth
from dynvo.errors import InputError
from dynvo.imaging.checks import size_of
from dynvo.result import Result
from dynvo.runtime.queues import newest


@dataclass(frozen=True)
class Frame:
    time: float  # seconds
    image: np.ndarray  # uint8, H×W×3 RGB or H×W grey
    depth: np.ndarray | None = None  # float32 metres, with 0 for holes
    right: np.ndarray | None = None
    source: str = ""  # the image's file or message
    imu: np.ndarray | None = None  # N×7 since the previous frame: seconds on the images' clock, rad/s, m/s²
    ignore: np.ndarray | None = None  # H×W bool
    instances: np.ndarray | None = None  # H×W int32, with 0 for none

    def read(self) -> "Frame":
        return self

    def measured(self, camera: Camera) -> np.ndarray:
        """Its depth: the sensor's, or by stereo matching."""
        if self.depth is not None:
            return self.depth
        from dynvo.depth.stereo import stereo_depth  # which loads torch

        assert self.right is not None
        return stereo_depth(self.image, self.right, camera)


@dataclass(frozen=True)
class FrameFiles:
    """A frame that is still on disk."""

    time: float
    image: Path
    second: Path  # depth where there is a depth scale, otherwise the right image
    depth_scale: float | None = None

    def read(self) -> Frame:
        image = read_image(self.image)
        second = read_depth(self.second, self.depth_scale) if self.depth_scale else read_image(self.second)
        return paired_frame(self.time, image, str(self.image), second, str(self.second))


def paired_frame(time: float, image: np.ndarray, source: str, second: np.ndarray, its_source: str) -> Frame:
    """`second` is the right image if it is uint8, and otherwise depth."""
    stereo = second.dtype == np.uint8
    if second.shape[:2] != image.shape[:2]:
        raise InputError(
            f"{its_source}: is {size_of(second)} but {source} is {size_of(image)}; "
            + ("a pair must have one size" if stereo else "register the depth to the image")
        )
    depth, right = (None, second) if stereo else (second, None)
    return Frame(time, image, depth, right, source)


class Unread(Protocol):
    def read(self) -> Frame: ...


@dataclass(frozen=True)
class Stream:
    """Frames that can only be read in order: those of a bag, a video or a camera."""

    begin: Callable[[], Iterator[Unread]]
    count: int | None = None  # where known

    def __iter__(self) -> Iterator[Unread]:
        return self.begin()

    def __len__(self) -> int:
        return self.count or 0

    def __bool__(self) -> bool:
        return self.count != 0

    def __getitem__(self, part: slice) -> "Stream":
        count = None if self.count is None else len(range(self.count)[part])
        return Stream(lambda: islice(self, part.start, part.stop, part.step), count)


@dataclass
class Sequence:
    """Iterate over it for frames in time order. Damaged ones are passed over and listed in `unreadable`."""

    name: str
    camera: Camera  # of the frames that it gives
    entries: list[FrameFiles] | list[Frame] | Stream = field(repr=False)
    truth: Callable[[], Truth | None] = field(default=lambda: None, repr=False)  # read when called
    absent: int = 0  # files that a list or their partner calls for, and that are not there
    size: tuple[int, int] | None = None  # the width and height that the calibration is for, where known
    notes: list[str] = field(default_factory=list)  # assumptions that the user should hear of
    unreadable: list[str] = field(default_factory=list)
    rig: Rig | None = field(default=None, repr=False)  # the layout's own, where `camera` cannot describe it
    rectifier: Rectifier | None = field(default=None, repr=False)
    live: bool = False  # frames do not wait: each turn of a loop gets the newest
    dropped: int = 0  # the live frames that a newer one replaced
    calibration: str = ""  # where `camera` came from: a file, a bag's topic or an option
    imu: Imu | None = None  # None unless an IMU is there and calibrated
    imu_rows: ImuRows | None = field(default=None, repr=False)

    def __len__(self) -> int:
        """0 where it is not known."""
        return len(self.entries)

    def __iter__(self) -> Iterator[Frame]:
        self.unreadable, self.dropped, taken = [], 0, False
        imu = ImuQueue(self.imu_rows()) if self.imu and self.imu_rows else None
        for frame in newest(self._readable(), self._drop) if self.live else self._readable():
            if self.size and self.size != frame.image.shape[1::-1]:
                raise InputError(
                    f"{frame.source}: is {size_of(frame.image)}, but the calibration is for "
                    f"{self.size[0]}×{self.size[1]}; give --calibration or --intrinsics for this size"
                )
            if self.rectifier:
                image, depth, right = self.rectifier.images(frame.image, frame.depth, frame.right)
                ignore, instances = map(self.rectifier.exact, (frame.ignore, frame.instances))
                frame = replace(
                    frame, image=image, depth=depth, right=right, ignore=ignore, instances=instances
                )
            if imu:
                frame = replace(frame, imu=imu.until(frame.time))
            taken = True
            yield frame
        if not taken:
            raise InputError(
                f"no frame could be read; the first: {self.unreadable[0]}"
                if self.unreadable
                else f"{self.name}: has no frames"
            )

    def physical(self, result: Result) -> Result:
        """What tracking gave for one of its frames, as the camera before rectification has it."""
        return self.rectifier.result(result) if self.rectifier else result

    def _readable(self) -> Iterator[Frame]:
        with self._noting_damage():  # to a stream, which ends there
            for entry in self.entries:
                with self._noting_damage():
                    yield entry.read()

    @contextmanager
    def _noting_damage(self) -> Iterator[None]:
        try:
            yield
        except UnreadableError as error:
            self.unreadable.append(str(error))

    def _drop(self) -> None:
        self.dropped += 1

    def select(self, start: int = 0, stop: int | None = None, stride: int = 1) -> "Sequence":
        """The frames from `start` up to but not including `stop`."""
        if stride < 1 or min(start, stop or 0) < 0 or not (entries := self.entries[start:stop:stride]):
            raise InputError(
                f"{self.name}: --start, --stop and --stride leave none of its {len(self)} frames"
            )
        return replace(self, entries=entries, notes=list(self.notes))


def pair_nearest(first: np.ndarray, second: np.ndarray, limit: float) -> list[tuple[int, int]]:
    """Indices into two sorted lists of stamps, paired one to one, smallest gap first, under `limit`."""
    starts, stops = np.searchsorted(second, first - limit, "right"), np.searchsorted(second, first + limit)
    near = [(abs(first[i] - second[j]), i, j) for i in range(len(first)) for j in range(starts[i], stops[i])]
    partner: dict[int, int] = {}
    taken = set()
    for _, i, j in sorted(near):
        if i not in partner and j not in taken:
            partner[i] = j
            taken.add(j)
    return sorted(partner.items())
