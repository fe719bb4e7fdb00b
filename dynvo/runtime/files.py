"""Atomic writing: a file is the old one or the new one, whatever happens."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from dynvo.errors import OutputError


def replace(contents: Mapping[Path, bytes], durable: bool = False) -> None:
    """Writes every file aside, and only then moves them into place.

    Unless it is `durable`, which waits for the disk, a power cut could keep a new name and lose the contents.
    """
    drafts = {path: draft_of(path) for path in contents}
    try:
        for path, draft in drafts.items():
            with naming(path):
                path.parent.mkdir(parents=True, exist_ok=True)
                with draft.open("wb") as file:
                    file.write(contents[path])
                    if durable:
                        file.flush()
                        os.fsync(file.fileno())
        for path, draft in drafts.items():
            with naming(path):
                draft.replace(path)
    except BaseException:
        for draft in drafts.values():
            with suppress(OSError):
                draft.unlink()
        raise


def draft_of(path: Path) -> Path:
    return path.parent / f".{path.name}.part"


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Turns the system's errors into ours, with the file's name."""
    try:
        yield
    except OSError as error:
        raise OutputError(f"{path}: {error.strerror}") from None
