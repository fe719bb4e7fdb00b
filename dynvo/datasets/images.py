"""Image and depth files: PNG, JPEG, TIFF, PGM, PPM, BMP and .npy."""

import os
import re
from io import BytesIO
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image

from dynvo.errors import InputError
from dynvo.imaging.checks import LONGEST_SIDE

SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".pgm", ".ppm", ".pnm", ".bmp", ".npy")
JPEG_START = b"\xff\xd8"
MAX_DEPTH_STEP = 0.1  # of the depth, between neighbours on one surface


class UnreadableError(InputError):
    """A damaged file. Unlike a file of the wrong kind, it says nothing about the other frames."""


def list_images(folder: Path) -> list[Path]:
    names = sorted(os.listdir(folder)) if folder.is_dir() else ()
    return [folder / name for name in names if name.lower().endswith(SUFFIXES) and not name.startswith(".")]


def numbered_images(folder: Path) -> dict[int, Path]:
    return {int(file.stem): file for file in list_images(folder) if file.stem.isdecimal()}


def read_image(path: Path) -> np.ndarray:
    return as_image(decode(path, str(path)), str(path))


def read_depth(path: Path, units_per_metre: float) -> np.ndarray:
    return as_depth(decode(path, str(path)), units_per_metre, str(path))


def as_image(pixels: np.ndarray, source: str) -> np.ndarray:
    """uint8 or uint16, H×W×3 RGB or H×W grey."""
    if pixels.dtype.kind != "u" or pixels.itemsize > 2:
        raise InputError(f"{source}: images must have 8 or 16 bits a channel, not {pixels.dtype}")
    if pixels.ndim == 3:  # drop alpha
        pixels = pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., 0]
    return np.ascontiguousarray(pixels, pixels.dtype.newbyteorder("="))


class EightBits:
    """Brings one recording's 16-bit images to 8 bits.

    Sensors fill 10, 12 or all 16 bits and the files do not say which, so it takes the most seen so far.
    """

    bits = 8

    def __call__(self, *images: np.ndarray | None) -> list[Any]:
        wide = [image for image in images if image is not None and image.dtype == np.uint16]
        if not wide:
            return list(images)
        self.bits = max(self.bits, *(int(image.max()).bit_length() for image in wide))
        gain = 255 / (2**self.bits - 1)
        return [
            image if image is None or image.dtype == np.uint8 else cv2.convertScaleAbs(image, alpha=gain)
            for image in images
        ]


def resized_depth(depth: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """To this width and height. Surfaces are interpolated; edges and holes stay sharp."""
    nearest = cv2.resize(depth, size, interpolation=cv2.INTER_NEAREST_EXACT)
    if size[0] > depth.shape[1]:
        around = np.ones((3, 3), np.uint8)
        is_smooth = cv2.dilate(depth, around) < (1 + 2 * MAX_DEPTH_STEP) * cv2.erode(depth, around)
        where = cv2.resize(is_smooth.view(np.uint8), size, interpolation=cv2.INTER_NEAREST_EXACT)
        cv2.copyTo(cv2.resize(depth, size, interpolation=cv2.INTER_LINEAR), where, nearest)
    return nearest


def as_depth(raw: np.ndarray, units_per_metre: float, source: str) -> np.ndarray:
    """float32 metres, with 0 for holes."""
    if raw.ndim == 3 and raw.shape[2] > 1:
        raise InputError(f"{source}: a colourised picture, not depth; export depth as 16-bit PNG or .npy")
    if raw.dtype.itemsize == 1:
        raise InputError(f"{source}: 8 bits cannot hold depth; export it as 16-bit PNG or .npy")
    raw = raw.reshape(raw.shape[:2])
    depth = np.divide(raw, units_per_metre, dtype=np.float32)
    if raw.dtype.kind != "u":
        depth[~((depth > 0) & (depth < np.inf))] = 0
    if not raw.max(initial=0) < np.uint16(65535):  # or it is NaN
        depth[raw == np.uint16(65535)] = 0
    return depth


def decode(file: Path | BytesIO, source: str, palette_indices: bool = False) -> np.ndarray:
    try:
        if isinstance(file, Path) and file.suffix.lower() == ".npy":
            mapped = np.lib.format.open_memmap(file, "r")
            if mapped.ndim not in (2, 3) or mapped.dtype.kind not in "buif" or mapped.shape[2:] > (4,):
                raise InputError(f"{source}: not an image but a {mapped.dtype} array of shape {mapped.shape}")
            check_size(source, mapped.shape[1], mapped.shape[0])
            return np.array(mapped)
        if isinstance(file, Path) and file.suffix.lower() in (".png", ".jpg", ".jpeg"):
            with file.open("rb", buffering=0) as opened:  # in one read, since each hands the GIL over
                file = BytesIO(opened.read())
        if isinstance(file, BytesIO) and (pixels := _plain_jpeg(file.getvalue())) is not None:
            return pixels
        with Image.open(file, formats=("PNG", "JPEG", "TIFF", "PPM", "BMP")) as image:
            check_size(source, *image.size)  # only the header has been read so far
            # Pillow stretches a PGM's values, and cuts 16-bit colour to 8 bits.
            if image.format == "PPM" or re.search("RGBA?;16", str(image.tile)):
                return _by_opencv(file)
            is_coded = image.mode in ("CMYK", "YCbCr") or (image.mode == "P" and not palette_indices)
            return np.array(image.convert("RGB") if is_coded else image)
    except Image.DecompressionBombError:
        raise InputError(f"{source}: over the limit of {LONGEST_SIDE} pixels a side") from None
    except (OSError, ValueError, SyntaxError, EOFError) as error:  # Pillow's PNG reader raises all four
        cause = getattr(error, "strerror", None) or "damaged, or not PNG, JPEG, TIFF, PGM, PPM, BMP or .npy"
        raise UnreadableError(f"{source}: {cause}") from None


def _plain_jpeg(content: bytes) -> np.ndarray | None:
    """None unless it is a sound JPEG, grey or colour. Pillow takes up to three times as long."""
    if not content.startswith(JPEG_START):
        return None
    import simplejpeg  # training needs none

    try:
        height, width, colours, _ = simplejpeg.decode_jpeg_header(content)
        if colours not in ("Gray", "YCbCr") or max(width, height) > LONGEST_SIDE:
            return None
        pixels = simplejpeg.decode_jpeg(content, "GRAY" if colours == "Gray" else "RGB")
    except (ValueError, KeyError):  # the second for a rare subsampling
        return None
    return pixels[..., 0] if colours == "Gray" else pixels


def _by_opencv(file: Path | BytesIO) -> np.ndarray:
    content = file.read_bytes() if isinstance(file, Path) else file.getvalue()
    if (pixels := cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_UNCHANGED)) is None:
        raise ValueError
    return pixels if pixels.ndim == 2 else pixels[..., [2, 1, 0, 3][: pixels.shape[2]]]


def check_size(source: str, width: int, height: int) -> None:
    if max(width, height) > LONGEST_SIDE:
        raise InputError(f"{source}: {width}×{height} is over the limit of {LONGEST_SIDE} pixels a side")
