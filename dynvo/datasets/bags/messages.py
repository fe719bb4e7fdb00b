"""What sensor_msgs' Image and CompressedImage hold."""

import re
import struct
from dataclasses import dataclass
from io import BytesIO
from typing import Any

import cv2
import numpy as np

from dynvo.datasets import images
from dynvo.datasets.bags import rvl
from dynvo.errors import InputError

LEFT, RIGHT = (
    re.compile("left|cam_?0|infra1|fisheye1", re.I),
    re.compile("right|cam_?1|infra2|fisheye2", re.I),
)
MOSAICS = {  # OpenCV names a mosaic by its second row
    "rggb": cv2.COLOR_BayerBG2RGB,
    "bggr": cv2.COLOR_BayerRG2RGB,
    "gbrg": cv2.COLOR_BayerGR2RGB,
    "grbg": cv2.COLOR_BayerGB2RGB,
}
# Each encoding's sample type, channels, and OpenCV's way to RGB.
ENCODINGS: dict[str, tuple[str, int, int | None]] = {
    **dict.fromkeys(("mono8", "8UC1"), ("u1", 1, None)),
    **dict.fromkeys(("mono16", "16UC1"), ("u2", 1, None)),
    **dict.fromkeys(("bgr8", "8UC3"), ("u1", 3, cv2.COLOR_BGR2RGB)),
    **dict.fromkeys(("yuv422", "uyvy"), ("u1", 2, cv2.COLOR_YUV2RGB_UYVY)),
    **dict.fromkeys(("yuv422_yuy2", "yuyv"), ("u1", 2, cv2.COLOR_YUV2RGB_YUY2)),
    "32FC1": ("f4", 1, None),
    "rgb8": ("u1", 3, None),
    "rgb16": ("u2", 3, None),
    "bgr16": ("u2", 3, cv2.COLOR_BGR2RGB),
    "rgba8": ("u1", 4, None),
    "bgra8": ("u1", 4, cv2.COLOR_BGRA2RGB),
    **{f"bayer_{name}{8 * size}": (f"u{size}", 1, way) for name, way in MOSAICS.items() for size in (1, 2)},
}
DEPTH_HEADER = struct.Struct(
    "<iff"
)  # before compressedDepth's data: a format, and A and B of A / (value - B)


@dataclass(frozen=True)
class Picture:
    """An image message, not yet decoded."""

    topic: str
    message: Any
    time: float
    source: str

    @property
    def frame(self) -> str:
        return self.message.header.frame_id

    @property
    def encoding(self) -> str:
        return getattr(self.message, "encoding", None) or getattr(self.message, "format", "")

    @property
    def is_depth(self) -> bool:
        """A grey camera may also send 16UC1, but then under its side's name."""
        name = self.topic.lower()
        if "depth" in name:
            return bool(re.search("16|32FC1", self.encoding))
        return bool(
            re.match("32FC1" if LEFT.search(name) or RIGHT.search(name) else "16UC1|32FC1", self.encoding)
        )

    def shares_frame(self, other: "Picture") -> bool:
        """Some recorders give every topic the frame "" or "0", which says nothing."""
        return self.frame not in ("", "0") and self.frame == other.frame

    def size(self) -> tuple[int, int] | None:
        """The width and height, unless it cannot be decoded."""
        try:
            height, width = self.pixels().shape[:2]
        except InputError:
            return None
        return width, height

    def pixels(self) -> np.ndarray:
        if hasattr(self.message, "encoding"):
            pixels = self._raw()
        elif "compressedDepth" in self.encoding:
            return self._compressed_depth()
        else:
            pixels = images.decode(BytesIO(self.message.data), self.source)
            # A mosaic is compressed as it is, unless the format says that it was turned to grey first.
            if not (self.encoding.startswith("bayer") and pixels.ndim == 2) or "mono" in self.encoding:
                return pixels
        way = self._layout()[2]
        return pixels if way is None else cv2.cvtColor(pixels, way)

    def _layout(self) -> tuple[str, int, int | None]:
        if (name := self.encoding.split(";")[0]) not in ENCODINGS:
            raise InputError(f"{self.source}: the encoding {name!r} is not one of {', '.join(ENCODINGS)}")
        return ENCODINGS[name]

    def _raw(self) -> np.ndarray:
        message, (kind, channels, _) = self.message, self._layout()
        images.check_size(self.source, message.width, message.height)
        sample = np.dtype("<>"[bool(message.is_bigendian)] + kind)
        row = message.width * channels * sample.itemsize
        if not 0 < row <= message.step or not 0 < message.step * message.height == len(message.data):
            raise images.UnreadableError(f"{self.source}: its data do not fit its size")
        rows = message.data.reshape(message.height, message.step)[:, :row]
        return rows.view(sample).astype(kind).reshape(message.height, message.width, channels)

    def _compressed_depth(self) -> np.ndarray:
        data = self.message.data[DEPTH_HEADER.size :]
        values = self._rvl(data) if "rvl" in self.encoding else images.decode(BytesIO(data), self.source)
        if not self.encoding.startswith("32FC1"):
            return values
        _, a, b = DEPTH_HEADER.unpack_from(self.message.data)
        return np.divide(a, values - b, out=np.zeros(values.shape), where=values > 0)

    def _rvl(self, data: np.ndarray) -> np.ndarray:
        try:
            width, height = data[:8].view("<u4").tolist()
            images.check_size(self.source, width, height)
            return rvl.decode(data[8:], max(width * height, 1)).reshape(height, width)
        except ValueError as error:
            raise images.UnreadableError(f"{self.source}: damaged RVL: {error}") from None
