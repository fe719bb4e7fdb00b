"""Times and frame numbers from file names, and the unit of a column of stamps."""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from itertools import zip_longest

import numpy as np

from dynvo.datasets.pairing import usual_step

UNITS = (1, 1e3, 1e6, 1e9)  # in a second
DAY = 86_400
EPOCH = 1e9, 2.5e9  # seconds since 1970 at which recordings are made
STEPS = 0.002, 10  # seconds between frames; a reading of the names outside these is a wrong one
MOST_FRAMES_APART = 2000  # numbers further apart than this are µs or ns

DATE = r"(?<!\d)(20\d\d)\D?(\d\d)\D?(\d\d)"
CLOCK, COMPACT_CLOCK = r"(\d\d?)\D(\d\d?)\D(\d\d?)", r"(\d\d)(\d\d)(\d\d)"
DATED = [
    re.compile(rf"{DATE}\D{{1,4}}{CLOCK}(?:\D(\d{{1,9}}))?(?!\d)"),
    re.compile(rf"{DATE}\D{{0,4}}{COMPACT_CLOCK}(?:\D?(\d{{1,9}}))?(?!\d)"),
]
UNDATED = [re.compile(rf"(?<!\d){clock}\D(\d{{1,9}})\D*$") for clock in (CLOCK, COMPACT_CLOCK)]


def units_per_second(stamps: np.ndarray) -> float:
    """Seconds, ms, µs or ns: the unit that makes them dates, or else gives a camera's usual rate."""
    step = usual_step(np.unique(stamps))
    dates = (unit for unit in UNITS if EPOCH[0] < stamps.max() / unit < EPOCH[1] and step / unit < STEPS[1])
    return next(dates, None) or next((unit for unit in UNITS if step / unit < 2), UNITS[-1])


def times_from_names(stems: list[str]) -> np.ndarray | None:
    """Seconds, from names that differ only in their numbers. None where they hold no stamps."""
    for times in _readings(stems):
        steps = np.diff(np.sort(times))
        if len(times) == 1 or (steps.all() and STEPS[0] <= np.median(steps) <= STEPS[1]):
            return times
    return None


def frame_numbers(*streams: list[str]) -> list[np.ndarray]:
    """For each stream's names, numbers that order its frames and are equal for one moment."""
    keys = [_varying(stems) for stems in streams]
    counters = [_counter(rows) for rows in keys]
    if all(counter is not None for counter in counters):
        return [np.array(counter) for counter in counters]
    ranks = {key: rank for rank, key in enumerate(sorted({key for rows in keys for key in rows}))}
    return [np.array([ranks[key] for key in rows], float) for rows in keys]


def _varying(stems: list[str]) -> list[tuple[float, ...]]:
    """Each name's numbers, without those that all share."""
    rows = [re.findall(r"\d+(?:\.\d+)?", stem) for stem in stems]
    varying = [column for column in zip(*rows, strict=False) if len(set(column)) > 1]
    keys = zip(*varying, strict=True) if varying else (row[-1:] for row in rows)
    return [tuple(map(float, key)) for key in keys]


def _counter(keys: list[tuple[float, ...]]) -> np.ndarray | None:
    """The number that counts the frames by itself: it never repeats, and rises with the evenest steps."""
    table = np.array(keys)
    if table.shape[1] == 1:
        return table[:, 0]
    unique = [column for column in table.T if len(np.unique(column)) == len(column)]
    rising = [column for column in unique if (np.diff(column[np.lexsort(table.T[::-1])]) > 0).all()]
    dense = [column for column in unique if np.ptp(column) < 2 * len(column)]
    return min(rising + dense, key=_unevenness, default=None)


def _readings(stems: list[str]) -> Iterator[np.ndarray]:
    """The times that the names may mean, the most telling form first."""
    yield from _clock_times(stems)
    rows = [re.findall(r"(\d+)(?:\.(\d+))?", stem) for stem in stems]
    columns = [list(zip(*column, strict=True)) for column in zip(*rows, strict=False)]
    since_start = []  # of the computer, which is a weaker sign than a date
    leading = np.zeros(len(stems))  # the first number that varies: a later stamp must keep its order
    for (digits, decimals), following in zip_longest(columns, columns[1:], fillvalue=((), ())):
        whole = np.array(digits, float)
        is_date = any(EPOCH[0] < whole.min() / unit < EPOCH[1] for unit in UNITS)
        widest = max(map(len, following[0]), default=0)
        has_fraction = widest >= 3 if is_date else widest in (6, 9) and len(set(digits)) < len(digits)
        if any(decimals):
            values = _with_fractions(whole, [each or "0" for each in decimals])
        elif has_fraction and whole.max() < EPOCH[1]:  # SECONDS_NANOSECONDS
            values = _with_fractions(whole, following[0])
        else:
            values = whole
        step = usual_step(np.sort(values))
        if is_date:
            yield from (each / units_per_second(each) for each in (values, whole))
        elif not 1 <= step <= MOST_FRAMES_APART and (np.diff(leading[np.argsort(values)]) >= 0).all():
            since_start.append(values / units_per_second(values))
        leading = leading if np.ptp(leading) else whole
    yield from since_start


def _clock_times(stems: list[str]) -> Iterator[np.ndarray]:
    """Such as 2024-05-01_12-30-58-500 or 123058.500. The time zone is not known, and is taken as UTC."""
    for pattern in (pattern for pattern in (*DATED, *UNDATED) if all(map(pattern.search, stems))):
        rows = [match.groups("0") for match in map(pattern.search, stems) if match]
        dates = [row[:-1] if pattern in DATED else ("1970", "1", "1", *row[:-1]) for row in rows]
        try:
            whole = np.array([_seconds(*map(int, date)) for date in dates])
        except ValueError:
            continue
        if pattern in UNDATED and not np.ptp(whole if pattern is UNDATED[0] else whole // 60):
            continue  # nothing shows that these are not plain numbers
        if pattern in UNDATED and np.ptp(whole) > DAY / 2:  # over midnight
            whole[whole < DAY / 2] += DAY
        yield _with_fractions(whole, [row[-1] for row in rows])


def _seconds(year: int, month: int, day: int, hour: int, minute: int, second: int) -> float:
    return datetime(year, month, day, hour, minute, second, tzinfo=UTC).timestamp()


def _with_fractions(whole: np.ndarray, digits: Sequence[str]) -> np.ndarray:
    """Digits of different lengths have lost their trailing zeros or, as a count of ns, their leading."""
    decimals = whole + [float(f"0.{each}") for each in digits]
    lengths = {len(each) for each in digits}
    if len(lengths) == 1 or any(each[0] == "0" for each in digits if each != "0"):
        return decimals
    counts = whole + np.array(digits, float) / 1000 ** np.ceil(max(lengths) / 3)
    if any(each[-1] == "0" for each in digits if each != "0"):
        return counts
    return min(decimals, counts, key=_unevenness)


def _unevenness(values: np.ndarray) -> float:
    steps = np.diff(np.sort(values))
    return float(steps.std() / max(steps.mean(), 1e-12))
