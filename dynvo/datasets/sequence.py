"""A calibrated recording or camera, which gives frames as tracking takes them."""

from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from dynvo.camera import Camera, Imu
from dynvo.datasets.frames import Entries, Frame
from dynvo.datasets.images import EightBits, UnreadableError, resized_depth
from dynvo.datasets.imu import ImuQueue, ImuRows
from dynvo.datasets.rectification import Rectifier
from dynvo.datasets.truth import Truth
from dynvo.errors import InputError
from dynvo.imaging.checks import size_of
from dynvo.result import Result
from dynvo.runtime.queues import newest


@dataclass
class Sequence:
    """Iterate over it for frames in time order. Damaged ones are passed over and listed in `unreadable`."""

    name: str
    camera: Camera  # of the frames that it gives
    entries: Entries = field(repr=False)
    truth: Callable[[], Truth | None] = field(default=lambda: None, repr=False)  # read when called
    absent: int = 0  # files that a list or their partner calls for, and that are not there
    size: tuple[int, int] | None = None  # the width and height that the calibration is for, where known
    notes: list[str] = field(default_factory=list)  # assumptions that the user should hear of
    unreadable: list[str] = field(default_factory=list)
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
        self.unreadable, self.dropped = [], 0
        frames, eight_bits = readable(self.name, self.entries, self.unreadable), EightBits()
        imu = ImuQueue(self.imu_rows(), self.unreadable) if self.imu and self.imu_rows else None
        for frame in newest(frames, self._drop) if self.live else frames:
            frame = self.conformed(frame)
            image, right = eight_bits(frame.image, frame.right)
            yield replace(frame, image=image, right=right, imu=imu.until(frame.time) if imu else frame.imu)

    def physical(self, result: Result) -> Result:
        """What tracking gave for one of its frames, as the camera before rectification has it."""
        return self.rectifier.result(result) if self.rectifier else result

    def select(self, start: int = 0, stop: int | None = None, stride: int = 1) -> "Sequence":
        """The frames from `start` up to but not including `stop`."""
        if stride < 1 or min(start, stop or 0) < 0 or not (entries := self.entries[start:stop:stride]):
            raise InputError(
                f"{self.name}: --start, --stop and --stride leave none of its {len(self)} frames"
            )
        return replace(self, entries=entries, notes=list(self.notes))

    def conformed(self, frame: Frame) -> Frame:
        """An entry's frame, rectified and with depth at its size. This needs none of the other frames."""
        height, width = frame.image.shape[:2]
        if self.size and self.size != (width, height):
            raise InputError(
                f"{frame.source}: is {size_of(frame.image)}, but the calibration is for "
                f"{self.size[0]}×{self.size[1]}; give --calibration or --intrinsics for this size"
            )
        if frame.depth is not None and frame.depth.shape[:2] != (height, width):
            frame = replace(frame, depth=resized_depth(frame.depth, (width, height)))
        if not (rectifier := self.rectifier):
            return frame
        image, right = rectifier.image(frame.image, 0), rectifier.image(frame.right, 1)
        depth, ignore, instances = map(rectifier.exact, (frame.depth, frame.ignore, frame.instances))
        return replace(frame, image=image, depth=depth, right=right, ignore=ignore, instances=instances)

    def _drop(self) -> None:
        self.dropped += 1


def readable(name: str, entries: Entries, unreadable: list[str]) -> Generator[Frame, None, None]:
    """The frames as they were recorded. What is wrong with the others is added to `unreadable`."""

    @contextmanager
    def noting_damage() -> Iterator[None]:
        try:
            yield
        except UnreadableError as error:
            unreadable.append(str(error))

    frame = None
    with noting_damage():  # to a stream, which ends there
        for entry in entries:
            with noting_damage():
                yield (frame := entry.read())
    if frame is None:
        cause = (
            f"no frame could be read; the first: {unreadable[0]}" if unreadable else f"{name}: has no frames"
        )
        raise InputError(cause)
