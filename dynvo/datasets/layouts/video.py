"""Stereo video through OpenCV: two files, or one with both images side by side."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import count
from pathlib import Path

import cv2
import numpy as np

from dynvo.datasets.frames import Frame, Stream, paired_frame
from dynvo.datasets.images import UnreadableError, check_size
from dynvo.datasets.recording import Given, Recording
from dynvo.datasets.stereo_check import MAX_LAG
from dynvo.errors import InputError

OPTIONS = ("rate", "right")
INDEXED = (".mp4", ".m4v", ".mov", ".avi")  # the others give only a duration, which may be the audio's
SUFFIXES = (*INDEXED, ".mkv", ".webm", ".mpg", ".mpeg", ".wmv")
MATROSKA_SEGMENT = bytes.fromhex("18538067")


def recognises(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and path.is_file()


def read(path: Path, given: Given) -> Recording:
    names = [str(name) for name in (path, given.right) if name]
    counts = [_frame_count(name) for name in names]
    if max(counts) - min(counts) > MAX_LAG:
        raise InputError(
            f"{path}: has {counts[0]} frames but {given.right} has {counts[1]}; cut both to the same moments"
        )

    def shifted(lag: int) -> Stream:
        starts = [max(-lag, 0), max(lag, 0)][: len(names)]
        length = min(total - start for total, start in zip(counts, starts, strict=True))
        return Stream(lambda: _frames(names, starts, length, given.rate), max(length, 0) or None)

    recording = Recording(
        path.stem, shifted(0), True, given.rigs_beside(path), notes=side_by_side_note(given)
    )
    return replace(recording, shifted=shifted) if given.right else recording


def _frames(names: list[str], starts: list[int], length: int, rate: float | None) -> Iterator[Frame]:
    """Each video from its frame in `starts`. `length` frames are expected."""
    with opened(names) as videos:
        for video, start in zip(videos, starts, strict=True):
            for _ in range(start):
                video.grab()
        interval, seconds = 1 / (rate or videos[0].get(cv2.CAP_PROP_FPS) or 30), -np.inf
        for number in count():
            if not all(video.grab() for video in videos):
                break
            stamp = (number + starts[0]) / rate if rate else videos[0].get(cv2.CAP_PROP_POS_MSEC) / 1000
            seconds = (
                stamp if stamp > seconds else seconds + interval
            )  # H.264 in AVI stamps its last frames 0
            sources = [f"{name}, frame {number + start}" for name, start in zip(names, starts, strict=True)]
            yield retrieve(videos, seconds, sources)
    if number < length - 1:
        raise UnreadableError(f"{names[0]}: the video ends after {number} of its {length} frames")
    for name in filter(_is_cut_matroska, names):
        raise UnreadableError(f"{name}: the file is cut off after {number} frames")


def side_by_side_note(given: Given) -> list[str]:
    return [] if given.right else ["each picture is taken as the left and right images, side by side"]


@contextmanager
def opened(names: list[str]) -> Iterator[list[cv2.VideoCapture]]:
    with ExitStack() as stack:
        videos = [cv2.VideoCapture(int(name) if name.isdecimal() else name) for name in names]
        for name, video in zip(names, videos, strict=True):
            stack.callback(video.release)
            if not video.isOpened():
                raise InputError(f"{name}: cannot be opened as video: it is absent, damaged or in use")
            check_size(
                name, int(video.get(cv2.CAP_PROP_FRAME_WIDTH)), int(video.get(cv2.CAP_PROP_FRAME_HEIGHT))
            )
        yield videos


def retrieve(videos: list[cv2.VideoCapture], seconds: float, sources: list[str]) -> Frame:
    decoded = [video.retrieve() for video in videos]
    if not all(found for found, _ in decoded):
        raise UnreadableError(f"{sources[0]}: cannot be decoded")
    pictures = [picture for _, picture in decoded]
    if len(pictures) == 1:
        pictures = np.array_split(pictures[0], 2, axis=1)
    left, right = (cv2.cvtColor(picture, cv2.COLOR_BGR2RGB) for picture in pictures)
    return paired_frame(seconds, left, sources[0], right, sources[-1])


def _frame_count(name: str) -> int:
    with opened([name]) as (video,):
        if name.lower().endswith(INDEXED):
            return max(0, int(video.get(cv2.CAP_PROP_FRAME_COUNT)))
        video.set(cv2.CAP_PROP_FORMAT, -1)  # packets are then counted without being decoded
        return sum(iter(video.grab, False))


def _is_cut_matroska(name: str) -> bool:
    """Its one top element states its own length, unless it was written as a stream."""
    with open(name, "rb") as file:
        head = file.read(256)
    start = head.find(MATROSKA_SEGMENT) + len(MATROSKA_SEGMENT)
    if not name.lower().endswith((".mkv", ".webm")) or not len(MATROSKA_SEGMENT) <= start < len(head):
        return False
    width = 9 - head[start].bit_length()  # of the length, in bytes
    unknown = (1 << 7 * width) - 1
    length = int.from_bytes(head[start : start + width]) & unknown
    return length != unknown and start + width + length > Path(name).stat().st_size
