"""Lists of stamps that lie with the images. They beat what the names say."""

import re
from pathlib import Path, PurePosixPath

import numpy as np

from dynvo.datasets.images import SUFFIXES
from dynvo.datasets.stamps import units_per_second
from dynvo.datasets.text import Line, numbers_in, read_lines, read_rows

TIMES = re.compile(r"(times|timestamps?|stamps|time_stamps)\.(txt|csv)|insdata\.txt", re.I)
ASSOCIATIONS = re.compile(r"associat\w*\.txt", re.I)
DATE = re.compile(r"\d{4}-\d\d-\d\d")


def find(folder: Path, name: re.Pattern) -> Path | None:
    return min((path for path in folder.glob("*.[tc][xs][tv]") if name.fullmatch(path.name)), default=None)


def nearest_times(image: Path, root: Path) -> Path | None:
    """The list in the images' folder, or in one above it up to the recording's."""
    if (euroc := image.parent.with_suffix(".csv")).name == "data.csv" and euroc.is_file():
        return euroc
    return next(
        filter(None, (find(place, TIMES) for place in image.parents if place.is_relative_to(root))), None
    )


def listed_times(path: Path, files: list[Path], numbers: np.ndarray) -> np.ndarray | None:
    """Seconds for ordered `files`, with NaN for one that is not listed. None if the list does not fit.

    Rows go by the file's name where they give one, else by position, else by the frames' `numbers`.
    """
    named = [(line, *_split(line)) for line in read_lines(path)]
    if rows := [(line, names[0], cells) for line, names, cells in named if names]:
        times = _stamps([line for line, _, _ in rows], [cells for _, _, cells in rows])
        by_name = dict(zip((PurePosixPath(name).stem for _, name, _ in rows), times, strict=True))
        times = np.array([by_name.get(file.stem, np.nan) for file in files])
        return None if np.isnan(times).all() else times
    times = read_times(path)
    if len(times) == len(files):
        return times
    rows_of = numbers - (numbers.max() == len(times) and numbers.min() > 0)  # counted from 1
    return times[rows_of.astype(int)] if rows_of.max() < len(times) and not (rows_of % 1).any() else None


def read_times(path: Path, rising: bool = True) -> np.ndarray:
    """Seconds, one for each frame. The rows belong to the frames by position, so they cannot be sorted."""
    lines = read_rows(path)
    times = _stamps(lines, [line.fields for line in lines])
    for row in np.flatnonzero(np.diff(times) <= 0) if rising else ():
        raise lines[row + 1].error("this stamp is not after the one before; list one a frame, in order")
    return times


def read_associations(path: Path) -> tuple[np.ndarray, list[Path], list[Path]]:
    """The stamps as written, images and depth files, from rows of `stamp file stamp file` in either order."""
    lines, stamps, images, depths = read_rows(path), [], [], []
    for line in lines:
        names, cells = _split(line)
        if len(names) != 2 or len(cells) not in (1, 2):
            raise line.error("expected a stamp and an image file, then a stamp and a depth file")
        depth_first = int(names[0].lower().count("depth") > names[1].lower().count("depth"))
        stamps.append([cells[-depth_first]])
        images.append(path.parent / names[depth_first])
        depths.append(path.parent / names[1 - depth_first])
    times, firsts = np.unique(numbers_in(lines, stamps, 1), return_index=True)
    return times, [images[row] for row in firsts], [depths[row] for row in firsts]


def _split(line: Line) -> tuple[list[str], list[str]]:
    """The image files that a line names, and its other fields."""
    fields = line.fields
    names = [field for field in fields if field.lower().endswith(SUFFIXES)]
    return [name.replace("\\", "/") for name in names], [field for field in fields if field not in names]


def _stamps(lines: list[Line], cells: list[list[str]]) -> np.ndarray:
    """From dates and times, or from the first column that is not a count of the frames."""
    if not cells[0]:
        raise lines[0].error("expected a stamp")
    if DATE.match(cells[0][0]):
        return np.array([_date(line, row) for line, row in zip(lines, cells, strict=True)])
    stamps = numbers_in(lines, [row[:1] for row in cells], 1)[:, 0]
    if len(cells[0]) > 1 and not (stamps % 1).any() and (len(stamps) == 1 or np.median(np.diff(stamps)) == 1):
        stamps = numbers_in(lines, [row[1:2] for row in cells], 1)[:, 0]
    return stamps / units_per_second(stamps)


def _date(line: Line, cells: list[str]) -> float:
    try:
        return np.datetime64("T".join(cells[:2]).rstrip("Z"), "ns").astype(np.int64) / 1e9
    except ValueError:
        raise line.error("expected a time such as 2011-09-26 13:04:32.351950336") from None
