"""Record3D's .r3d export, zipped or not: `metadata`, and rgbd/N.jpg with N.depth, which is LZFSE-packed."""

import zipfile
import zlib
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path

import numpy as np

from dynvo.datasets.calibration.rig import Optics, Rig
from dynvo.datasets.calibration.section import Section, parse_json
from dynvo.datasets.frames import Frame, paired_frame
from dynvo.datasets.images import UnreadableError, as_depth, as_image, decode
from dynvo.datasets.layouts.arkit import arkit_truth
from dynvo.datasets.recording import Given, Recording
from dynvo.datasets.truth import Truth
from dynvo.errors import InputError
from dynvo.geometry.se3 import from_rows
from dynvo.imaging.checks import LONGEST_SIDE

OPTIONS = ("rate",)
MAX_MEMBER_BYTES = 4 * LONGEST_SIDE**2

Place = Path | zipfile.Path


def recognises(path: Path) -> bool:
    return _root(path) is not None


def read(path: Path, given: Given) -> Recording:
    try:
        import lzfse  # noqa: F401
    except ImportError:
        raise InputError(f"{path}: Record3D's depth needs an extra: pip install 'dynvo[record3d]'") from None
    root = _root(path)
    assert root is not None
    source = str(root / "metadata")
    metadata = Section(source, parse_json(_content(root / "metadata"), source))
    rig = Rig(source, Optics(metadata.array((3, 3), "K").T, size=metadata.size()))  # written by columns
    names = {file.name for file in (root / "rgbd").iterdir()}
    images, depths = (
        {int(stem) for name in names if (stem := name.removesuffix(suffix)).isdecimal()}
        for suffix in (".jpg", ".depth")
    )
    if not (numbers := sorted(images & depths)):
        raise InputError(f"{root / 'rgbd'}: holds no N.jpg with its N.depth")
    stamps = metadata.array((-1,), "frameTimestamps") if metadata.has("frameTimestamps") else np.zeros(0)
    if given.rate or len(stamps) <= numbers[-1] or (np.diff(stamps) <= 0).any():
        times = np.array(numbers) / (given.rate or metadata.number("fps") or 30)
    else:
        times = stamps[numbers]
    frames = [
        Capture(time, root / "rgbd", n, given.depth_scale or 1)
        for time, n in zip(times.tolist(), numbers, strict=True)
    ]

    def truth() -> Truth | None:
        rows = metadata.array((-1,), "poses") if metadata.has("poses") else np.zeros(0)
        if len(rows) % 7 or len(rows) // 7 <= numbers[-1]:
            return None
        return arkit_truth(times, from_rows(np.roll(rows.reshape(-1, 7)[numbers], 3, 1)))  # quaternion first

    return Recording(
        path.stem if path.is_file() else path.name, frames, False, [rig], truth, len(images ^ depths)
    )


@dataclass(frozen=True)
class Capture:
    time: float
    folder: Place
    number: int
    depth_scale: float

    def read(self) -> Frame:
        import lzfse

        image_file, depth_file = (self.folder / f"{self.number}.{suffix}" for suffix in ("jpg", "depth"))
        image = as_image(decode(BytesIO(_content(image_file)), str(image_file)), str(image_file))
        try:
            values = np.frombuffer(lzfse.decompress(_content(depth_file)), "<f4")
            depth = values.reshape(round(np.sqrt(len(values) * image.shape[0] / image.shape[1])), -1)
        except (lzfse.error, ValueError):
            raise UnreadableError(f"{depth_file}: damaged, or not Record3D's depth") from None
        metres = as_depth(depth, self.depth_scale, str(depth_file))
        return paired_frame(self.time, image, str(image_file), metres, str(depth_file))


def _root(path: Path) -> Place | None:
    """The folder that holds `metadata`. An archive may have it one level down."""
    places: list[Place] = [path]
    if path.suffix.lower() in (".r3d", ".zip") and path.is_file():
        try:
            top = zipfile.Path(path)
            places = [top, *top.iterdir()]
        except (OSError, zipfile.BadZipFile) as error:
            raise InputError(f"{path}: a damaged archive: {error}") from None
    return next(
        (place for place in places if (place / "metadata").is_file() and (place / "rgbd").is_dir()), None
    )


def _content(file: Place) -> bytes:
    try:
        with file.open("rb") as stream:
            content = stream.read(MAX_MEMBER_BYTES + 1)
    except (OSError, zipfile.BadZipFile, zlib.error) as error:
        raise UnreadableError(f"{file}: {error}") from None
    if len(content) > MAX_MEMBER_BYTES:
        raise InputError(f"{file}: is over the limit of {MAX_MEMBER_BYTES} bytes")
    return content
