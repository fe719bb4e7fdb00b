"""Lists and tables as people save them: any line ends, tabs, commas, blank lines, comments, a heading."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dynvo.errors import InputError

PADDING = " \t\xa0,;\"'"
SEPARATOR = re.compile(f"[{PADDING}]+")
TO_SPACES = str.maketrans(PADDING, " " * len(PADDING))
NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


@dataclass(frozen=True)
class Line:
    path: Path
    number: int
    text: str

    @property
    def fields(self) -> list[str]:
        return self.text.translate(TO_SPACES).split()

    @property
    def has_decimal_commas(self) -> bool:
        """Commas between digits, where something else already separates the numbers."""
        return bool(re.search(r"\d,\d", self.text) and re.search(r"\d[\"']?[;\s]+[\"']?[-\d]", self.text))

    def error(self, cause: str) -> InputError:
        return InputError(f"{self.path}, line {self.number}: {cause}")

    def floats(self, fields: list[str], count: int) -> np.ndarray:
        for field in fields:
            if not (NUMBER.fullmatch(field) and math.isfinite(float(field))):
                raise self.error(f"{field[:40]!r} is not a number")
        if self.has_decimal_commas and "." not in self.text:
            raise self.error("decimals take a point, not a comma")
        if len(fields) != count:
            raise self.error(f"found {len(fields)} numbers, not {count}")
        return np.array(fields, float)


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from None


def read_lines(path: Path) -> Iterator[Line]:
    """The lines that hold something, without their comments."""
    for number, raw in enumerate(read_text(path).splitlines(), 1):
        text = raw.strip(PADDING)
        if text := re.split(r"(?:^|\s)#", text)[0].strip(PADDING) if "#" in text else text:
            yield Line(path, number, text)


def read_rows(path: Path) -> list[Line]:
    """The lines of a table whose rows start with a number. Headings above them are passed over."""
    lines = list(read_lines(path))
    for first, line in enumerate(lines):
        if NUMBER.match(line.text) or re.search(r"\d\.\w", line.text):  # or a row with a bad first cell
            return lines[first:]
    raise InputError(f"{path}: holds no rows that start with a number")


def read_table(path: Path, columns: int) -> np.ndarray:
    """N×columns, float64."""
    lines = read_rows(path)
    return numbers_in(lines, [line.fields for line in lines], columns)


def numbers_in(lines: list[Line], cells: list[list[str]], columns: int) -> np.ndarray:
    """N×columns, from some cells of each line. The lines are checked one by one only to name a fault."""
    lines[0].floats(cells[0], columns)
    with suppress(ValueError):
        if np.isfinite(table := np.array(cells, float)).all():
            return table
    return np.array([line.floats(row, columns) for line, row in zip(lines, cells, strict=True)])


def headings(first: Line) -> Iterator[list[str]]:
    """The lines above a table's first row, nearest first, as lower-case names without their units."""
    for text in reversed(read_text(first.path).splitlines()[: first.number - 1]):
        text = re.sub(r"\[.*?\]|\(.*?\)|[#%\"']", " ", text.lower())
        names = map(str.strip, re.split(r"[,;\t]" if re.search(r"[,;\t]", text) else r"\s", text))
        yield list(filter(None, names))[-len(first.fields) :]  # a comment may lead up to them


def named_columns(names: list[str], stem: str, axes: str = "xyz") -> list[int]:
    """The columns of the first vector whose names are one match of `stem` and then each axis, if any."""
    for found in filter(None, (re.fullmatch(f"({stem}){axes[-1]}", name) for name in names)):
        if all(found[1] + axis in names for axis in axes):
            return [names.index(found[1] + axis) for axis in axes]
    return []


def time_column(names: list[str]) -> int:
    found = (n for word in ("stamp", "time", "^t$") for n, name in enumerate(names) if re.search(word, name))
    return next(found, 0)


def read_columns(lines: list[Line], columns: list[int]) -> np.ndarray:
    """Some columns of a table. The others may hold anything."""
    cells, count = [line.fields for line in lines], max(len(lines[0].fields), max(columns) + 1)
    for line, row in zip(lines, cells, strict=True):
        if len(row) != count:
            raise line.error(f"found {len(row)} numbers, not {count}")
    return numbers_in(lines, [[row[n] for n in columns] for row in cells], len(columns))
