"""An output folder. dynvo replaces only the files that it wrote there, and one command writes at a time.

The manifest lists each file's name and checksum, a JSON list a line. A line is added before its file is
written, so a killed run leaves no file unlisted. A file that was changed since then is the user's.
"""

import fcntl
import json
import os
import re
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from dynvo.errors import OutputError
from dynvo.results import files, format1
from dynvo.runtime.files import draft_of, naming, replace

MANIFEST = "dynvo.manifest"
HEADING = b'["dynvo manifest", 1]\n'  # with its format version
GROWING, FINISHED = "growing", "finished"  # between these two marks, a file has no checksum
REMOVED = "removed"


class OutputFolder:
    """Names are relative to the folder, with forward slashes. A pattern is a regular expression for names."""

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)
        self._marks: dict[str, set[str]] = defaultdict(set)  # by name, as the manifest has them
        self._growing: set[str] = set()

    def check(self, earlier: str, planned: str, overwrite: bool) -> list[str]:
        """dynvo's own files that match `earlier`. It changes nothing, so call it before long work.

        Raises if there are any without `overwrite`, or if one of the user's files matches `planned`.
        """
        if self.path.exists() and not self.path.is_dir():
            raise OutputError(f"{self.path}: is a file; --out takes a folder")
        self._read()
        found = sorted(self._matching(earlier))
        own = set(filter(self.owns, found))
        for name in found:
            if name not in own and re.fullmatch(planned, name):
                raise self._in_the_way(name)
        if own and not overwrite:
            raise OutputError(f"{self.path}: holds earlier results; give --overwrite, or another folder")
        return sorted(own)

    @contextmanager
    def locked(self) -> Iterator["OutputFolder"]:
        """All writing happens in here. The system frees the lock if the process is killed."""
        with naming(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
            self._manifest = (self.path / MANIFEST).open("ab", buffering=0)
        with self._manifest:
            try:
                fcntl.flock(self._manifest, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise OutputError(f"{self.path}: another dynvo command is writing to it") from None
            self._read()
            self._rewrite()
            try:
                yield self
            finally:
                with suppress(OutputError, OSError):  # on a full disk they stay listed as growing
                    paths = {name: self.path / name for name in self._growing}
                    self._record((name, _checksum_of(path)) for name, path in paths.items() if path.exists())
                    self._record((name, FINISHED) for name in self._growing)
                self._growing = set()

    def clear(self, earlier: str, planned: str, overwrite: bool) -> None:
        """`check`, then remove the files that it finds."""
        self._unlink(self.check(earlier, planned, overwrite))
        for name in list(filter(re.compile(earlier).fullmatch, self._marks)):
            draft_of(self.path / name).unlink(missing_ok=True)  # from a killed run
            del self._marks[name]
        self._rewrite()

    def is_whole(self, pattern: str) -> bool:
        """Whether every file of that pattern that dynvo left here is still here."""
        self._read()
        return bool(self._marks) and all(
            (self.path / name).exists() for name in self._marks if re.fullmatch(pattern, name)
        )

    def owns(self, name: str) -> bool:
        marks, path = self._marks.get(name), self.path / name
        if not marks or not path.is_file() or path.is_symlink():
            return False
        return GROWING in marks or _checksum_of(path) in marks

    def remove(self, names: Iterable[str]) -> None:
        """Those that are dynvo's own."""
        self._unlink(list(filter(self.owns, names)))

    def _unlink(self, names: list[str]) -> None:
        for name in names:
            (self.path / name).unlink()
        self._growing -= set(names)
        self._record((name, REMOVED) for name in names)

    def replace(self, contents: Mapping[str, bytes], edited: str | None = None) -> None:
        """Atomically. The caller made the file `edited` from the present one, so that may be anyone's."""
        self._require_free(contents.keys() - {edited})
        self._record((name, _checksum([content])) for name, content in contents.items())
        replace({self.path / name: content for name, content in contents.items()})

    def grow(self, name: str) -> Path:
        """The path of a file that is written bit by bit until the lock ends."""
        if name not in self._growing:
            self._require_free([name])
            self._record([(name, GROWING)])
            with naming(self.path / name):
                (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            self._growing.add(name)
        return self.path / name

    def append(self, texts: Mapping[str, str]) -> None:
        files.append({self.grow(name): text for name, text in texts.items()})

    def _matching(self, pattern: str, prefix: str = "") -> Iterator[str]:
        """It enters only the folders that the pattern mentions, since the user's own may be huge."""
        for path in (self.path / prefix).glob("*"):
            if re.fullmatch(pattern, prefix + path.name):
                yield prefix + path.name
            elif path.name in pattern and path.is_dir():
                yield from self._matching(pattern, f"{prefix}{path.name}/")

    def _require_free(self, names: Iterable[str]) -> None:
        for name in names:
            if os.path.lexists(self.path / name) and not self.owns(name):
                raise self._in_the_way(name)

    def _in_the_way(self, name: str) -> OutputError:
        cause = "was changed after dynvo wrote it" if name in self._marks else "was not written by dynvo"
        return OutputError(f"{self.path / name}: is in the way, and {cause}; move it, or use another folder")

    def _read(self) -> None:
        self._marks.clear()
        path = self.path / MANIFEST
        text = path.read_bytes() if path.exists() else b""
        if not text:
            for name in format1.files_in(self.path):
                self._mark(name, _checksum_of(self.path / name))
        elif not text.startswith(HEADING[:-1]):
            raise OutputError(f"{path}: is not a manifest that this dynvo reads; use another folder")
        for line in text.splitlines()[1:]:
            with suppress(ValueError, TypeError):  # a line that a full disk cut short
                self._mark(*json.loads(line))

    def _mark(self, name: str, mark: str) -> None:
        if mark == FINISHED:
            self._marks[name].discard(GROWING)
        elif mark == REMOVED:
            self._marks.pop(name, None)
        else:
            self._marks[name].add(mark)

    def _record(self, entries: Iterable[tuple[str, str]]) -> None:
        entries = list(entries)
        files.append({self.path / MANIFEST: "".join(json.dumps(entry) + "\n" for entry in entries)})
        for entry in entries:
            self._mark(*entry)

    def _rewrite(self) -> None:
        """In place, since the lock is on this file."""
        lines = (json.dumps([name, mark]) + "\n" for name, marks in self._marks.items() for mark in marks)
        with naming(self.path / MANIFEST), (self.path / MANIFEST).open("r+b") as file:
            file.write(HEADING + "".join(lines).encode())
            file.truncate()


def _checksum(blocks: Iterable[bytes]) -> str:
    size = crc = 0
    for block in blocks:
        size, crc = size + len(block), zlib.crc32(block, crc)
    return f"{size} bytes, CRC-32 {crc:08x}"


def _checksum_of(path: Path) -> str:
    with path.open("rb") as file:
        return _checksum(iter(partial(file.read, 1 << 20), b""))
