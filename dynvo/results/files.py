"""Writing that leaves whole files, or whole rows, behind whatever happens."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from dynvo.errors import OutputError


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


def replace(contents: Mapping[Path, bytes]) -> None:
    """Write every file aside, and only then move them into place."""
    drafts = {path: draft_of(path) for path in contents}
    try:
        for path, draft in drafts.items():
            with naming(path):
                path.parent.mkdir(parents=True, exist_ok=True)
                draft.write_bytes(contents[path])
        for path, draft in drafts.items():
            draft.replace(path)
    except BaseException:
        for draft in drafts.values():
            with suppress(OSError):
                draft.unlink()
        raise


def draft_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.part")


def utf8(text: str) -> bytes:
    """A file's name may hold bytes that are no text. They are written as escapes."""
    return text.encode(errors="backslashreplace")


def png(pixels: np.ndarray) -> bytes:
    return cv2.imencode(".png", pixels)[1].tobytes()


def json_bytes(content: Mapping[str, Any]) -> bytes:
    def plain(value: Any) -> Any:
        return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)

    return (json.dumps(content, indent=2, default=plain) + "\n").encode()


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Turns the system's errors into ours, with the file's name."""
    try:
        yield
    except OSError as error:
        raise OutputError(f"{path}: {error.strerror}") from None
