"""Image and depth files: PNG, JPEG, TIFF and .npy."""

from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image

from dynvo.errors import InputError
from dynvo.imaging.checks import LONGEST_SIDE

SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".npy")


class UnreadableError(InputError):
    """A damaged file. Unlike a file of the wrong kind, it says nothing about the other frames."""


def list_images(folder: Path) -> list[Path]:
    files = folder.iterdir() if folder.is_dir() else ()
    return sorted(f for f in files if f.suffix.lower() in SUFFIXES and not f.name.startswith("."))


def numbered_images(folder: Path) -> dict[int, Path]:
    return {int(file.stem): file for file in list_images(folder) if file.stem.isdecimal()}


def read_image(path: Path) -> np.ndarray:
    return as_image(decode(path, str(path)), str(path))


def read_depth(path: Path, units_per_metre: float) -> np.ndarray:
    return as_depth(decode(path, str(path)), units_per_metre, str(path))


def as_image(pixels: np.ndarray, source: str) -> np.ndarray:
    """uint8, H×W×3 RGB or H×W grey."""
    if pixels.dtype != np.uint8:
        raise InputError(f"{source}: images must have 8 bits a channel, not {pixels.dtype}")
    if pixels.ndim == 3:  # drop alpha
        pixels = pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., 0]
    return np.ascontiguousarray(pixels)


def as_depth(raw: np.ndarray, units_per_metre: float, source: str) -> np.ndarray:
    """float32 metres, with 0 for holes."""
    if raw.ndim == 3 and raw.shape[2] > 1:
        raise InputError(f"{source}: a colourised picture, not depth; export depth as 16-bit PNG or .npy")
    if raw.dtype.itemsize == 1:
        raise InputError(f"{source}: 8 bits cannot hold depth; export it as 16-bit PNG or .npy")
    depth = raw.reshape(raw.shape[:2]).astype(np.float32)
    depth[depth == 65535] = 0  # the sensor saturated
    if raw.dtype.kind != "u":
        depth[~((depth > 0) & (depth < np.inf))] = 0
    depth /= units_per_metre
    return depth


def decode(file: Path | BinaryIO, source: str, palette_indices: bool = False) -> np.ndarray:
    try:
        if isinstance(file, Path) and file.suffix.lower() == ".npy":
            mapped = np.lib.format.open_memmap(file, "r")
            if mapped.ndim not in (2, 3) or mapped.dtype.kind not in "buif" or mapped.shape[2:] > (4,):
                raise InputError(f"{source}: not an image but a {mapped.dtype} array of shape {mapped.shape}")
            check_size(source, mapped.shape[1], mapped.shape[0])
            return np.array(mapped)
        with Image.open(file, formats=("PNG", "JPEG", "TIFF")) as image:
            check_size(source, *image.size)  # only the header has been read so far
            is_coded = image.mode in ("CMYK", "YCbCr") or (image.mode == "P" and not palette_indices)
            return np.array(image.convert("RGB") if is_coded else image)
    except Image.DecompressionBombError:
        raise InputError(f"{source}: over the limit of {LONGEST_SIDE} pixels a side") from None
    except (OSError, ValueError, SyntaxError, EOFError) as error:  # Pillow's PNG reader raises all four
        cause = getattr(error, "strerror", None) or "damaged, or not PNG, JPEG, TIFF or .npy"
        raise UnreadableError(f"{source}: {cause}") from None


def check_size(source: str, width: int, height: int) -> None:
    if max(width, height) > LONGEST_SIDE:
        raise InputError(f"{source}: {width}×{height} is over the limit of {LONGEST_SIDE} pixels a side")
