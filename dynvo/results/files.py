"""Appending whole rows, and contents as bytes."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from dynvo.errors import OutputError
from dynvo.runtime.files import naming


def append(texts: Mapping[Path, str]) -> None:
    """To all of the files or to none: half a row makes a file unreadable, and half a frame misleads."""
    sizes = {}
    try:
        for path, text in texts.items():
            with naming(path), path.open("ab") as file:
                sizes[path] = file.tell()
                file.write(utf8(text))
    except OutputError:
        for path, size in sizes.items():
            os.truncate(path, size)
        raise


def utf8(text: str) -> bytes:
    """A file's name may hold bytes that are no text. They are written as escapes."""
    return text.encode(errors="backslashreplace")


def png(pixels: np.ndarray) -> bytes:
    return cv2.imencode(".png", pixels)[1].tobytes()


def json_bytes(content: Mapping[str, Any]) -> bytes:
    def plain(value: Any) -> Any:
        return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)

    return (json.dumps(content, indent=2, default=plain) + "\n").encode()
