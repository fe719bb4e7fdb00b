"""A frame, and the forms in which a reader hands over one that it has not decoded yet."""

from collections import abc
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Protocol

import numpy as np

from dynvo.camera import Camera
from dynvo.datasets.images import read_depth, read_image
from dynvo.errors import InputError
from dynvo.imaging.checks import size_of

MAX_ASPECT_ERROR = 0.01  # between an image and its depth: ScanNet has 1296×968 with 640×480


@dataclass(frozen=True)
class Frame:
    time: float  # seconds
    image: np.ndarray  # uint8, H×W×3 RGB or H×W grey; a reader may hand over uint16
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
    """`second` is depth if it is floating-point, of any size, and otherwise the right image."""
    is_depth = second.dtype.kind == "f"
    y_scale, x_scale = np.divide(second.shape[:2], image.shape[:2])
    if abs(x_scale / y_scale - 1) > MAX_ASPECT_ERROR if is_depth else second.shape[:2] != image.shape[:2]:
        raise InputError(
            f"{its_source}: is {size_of(second)} but {source} is {size_of(image)}; "
            + ("register the depth to the image" if is_depth else "a pair must have one size")
        )
    depth, right = (second, None) if is_depth else (None, second)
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


Entries = abc.Sequence[Unread] | Stream
