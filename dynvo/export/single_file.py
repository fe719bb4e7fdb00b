"""An export that is one file. It has no manifest beside it, so it carries a signature."""

import mmap
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from dynvo.errors import OutputError
from dynvo.runtime.files import naming

SIGNATURE = "exported by dynvo"


def require_free(path: Path, overwrite: bool) -> None:
    if os.path.lexists(path):
        if not _is_signed(path):
            raise OutputError(
                f"{path}: is in the way, and was not written by dynvo; move it, or use another name"
            )
        if not overwrite:
            raise OutputError(f"{path}: is an earlier export; give --overwrite, or another name")


@contextmanager
def drafted(path: Path, overwrite: bool) -> Iterator[Path]:
    """Gives a path of the same name to write to. The file is moved into place once it is whole."""
    with naming(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".dynvo", dir=path.parent) as folder:
            yield (draft := Path(folder) / path.name)
            require_free(path, overwrite)
            draft.replace(path)


def _is_signed(path: Path) -> bool:
    if path.is_symlink() or not path.is_file() or not path.stat().st_size:
        return False
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return content.find(SIGNATURE.encode()) >= 0
