"""The user's own masks: one of pixels to ignore, and a folder with each frame's instance numbers."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from dynvo.datasets.frames import Frame, FrameFiles, Stream, Unread
from dynvo.datasets.images import decode, list_images
from dynvo.datasets.sequence import Sequence
from dynvo.errors import InputError
from dynvo.imaging.checks import size_of


@dataclass(frozen=True)
class Masked:
    """A frame that gets its masks when it is read."""

    entry: Unread
    ignore: tuple[Path, np.ndarray] | None
    instances: Path | None

    @property
    def time(self) -> float:
        return self.entry.time  # type: ignore[attr-defined]  # as every entry in a list has

    def read(self) -> Frame:
        frame = self.entry.read()
        if self.ignore:
            frame = replace(frame, ignore=_fitting(*self.ignore, frame))
        if self.instances:
            frame = replace(frame, instances=_fitting(self.instances, _read_instances(self.instances), frame))
        return frame


def with_masks(sequence: Sequence, ignore: Path | None, instances: Path | None) -> Sequence:
    ignored, entries = (ignore, _read_ignored(ignore)) if ignore else None, sequence.entries
    file_of = _instance_files(instances, sequence) if instances else lambda position, entry: None

    def masked() -> Iterator[Masked]:
        return (Masked(entry, ignored, file_of(position, entry)) for position, entry in enumerate(entries))

    is_stream = isinstance(entries, Stream)
    return replace(sequence, entries=Stream(masked, len(entries) or None) if is_stream else list(masked()))


def _instance_files(folder: Path, sequence: Sequence) -> Callable[[int, Unread], Path | None]:
    """Pairs by the image's name, else by the numbers in it, else by the frame's position from 0."""
    files = list_images(folder)
    if not files:
        raise InputError(f"{folder}: is not a folder of instance masks, one PNG for each image")
    if sequence.live:
        raise InputError(f"{folder}: --instances does not apply to a live camera")
    entries = [] if isinstance(sequence.entries, Stream) else sequence.entries
    images = [entry.image for entry in entries if isinstance(entry, FrameFiles)]
    for key in (_name, _numbers, _last_number):
        by_key = {key(file): file for file in files}
        keys = set(map(key, images))
        if len(by_key) == len(files) and len(keys) == len(images) and keys & by_key.keys():
            paired = {image: by_key.get(key(image)) for image in images}
            return lambda _, entry: paired[entry.image] if isinstance(entry, FrameFiles) else None
    ordered = sorted(files, key=_numbers)
    if len(files) == len(sequence):
        return lambda position, _: ordered[position] if position < len(ordered) else None
    by_position = {_last_number(file): file for file in files}
    if images or not any(key and key[0] < len(sequence) for key in by_position):
        raise InputError(f"{folder}: no mask has the name or number of a frame; the first is {files[0].name}")
    return lambda position, _: by_position.get((position,))


def _name(file: Path) -> tuple:
    return (file.stem,)


def _numbers(file: Path) -> tuple:
    return tuple(map(int, re.findall(r"\d+", file.stem)))


def _last_number(file: Path) -> tuple:
    return _numbers(file)[-1:]


def _read_ignored(path: Path) -> np.ndarray:
    """True where the picture is bright. In one with transparent parts, where it is painted."""
    pixels = np.atleast_3d(decode(path, str(path)))
    has_alpha = pixels.shape[2] in (2, 4)
    if has_alpha and pixels[..., -1].min() < pixels[..., -1].max():
        values = pixels[..., -1]
    else:
        values = pixels[..., : pixels.shape[2] - has_alpha].max(2)
    is_lossy = path.suffix.lower() in (".jpg", ".jpeg")
    ignored = values > (values.max() / 2 if is_lossy else 0)
    if ignored.all():
        raise InputError(f"{path}: would ignore every pixel; those to be tracked must be black (0)")
    return ignored


def _read_instances(path: Path) -> np.ndarray:
    """A palette's indices are the numbers. Colours become 0xRRGGBB."""
    pixels = np.atleast_3d(decode(path, str(path), palette_indices=True))
    if pixels.dtype.kind == "f" or path.suffix.lower() in (".jpg", ".jpeg"):
        raise InputError(f"{path}: instance numbers must be exact integers; save them as PNG")
    values = pixels[..., :3].astype(np.int32)
    if values.shape[2] < 3 or (values == values[..., :1]).all():
        return np.ascontiguousarray(values[..., 0])
    return values[..., 0] << 16 | values[..., 1] << 8 | values[..., 2]


def _fitting(path: Path, mask: np.ndarray, frame: Frame) -> np.ndarray:
    if mask.shape != frame.image.shape[:2]:
        raise InputError(f"{path}: is {size_of(mask)} but {frame.source} is {size_of(frame.image)}")
    return mask
