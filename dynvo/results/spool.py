"""A list on disk, for what would make a long run's memory grow."""

import pickle
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryFile
from typing import Generic, TypeVar

import lz4.block

from dynvo.runtime.files import naming

Item = TypeVar("Item")


class Spool(Generic[Item]):
    """Append to it, then read it once. Its file has no name, so a killed run leaves nothing behind."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._sizes: list[int] = []
        self._file = TemporaryFile(dir=folder)  # noqa: SIM115

    def append(self, item: Item) -> None:
        with naming(self._folder):
            size = self._file.write(lz4.block.compress(pickle.dumps(item)))
        self._sizes.append(size)

    def __iter__(self) -> Iterator[Item]:
        with naming(self._folder), self._file as file:
            file.seek(0)
            for size in self._sizes:
                yield pickle.loads(lz4.block.decompress(file.read(size)))
