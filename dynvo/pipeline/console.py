"""What the command line shows: a progress bar while it works, and a short table when it is done."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import Console, RenderableType
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.table import Column, Table
from rich.text import Text

from dynvo.results import layout
from dynvo.results.reader import read_summary

if TYPE_CHECKING:
    import pandas as pd

ROWS = (
    ("sequence", "{sequence}"),
    ("calibration", "{calibration}"),
    ("frames", "{frames}: {status_counts}"),
    ("path", "in {pieces} pieces, whose relative poses are guesses; see submap in frames.csv"),
    ("loops", "{closed_loops} closed"),
    ("dropped", "{dropped_frames} frames, to keep up"),
    ("exported", "{exported_frames} frames"),
    ("static points", "{points}"),
    ("pairs", "{pairs}"),
    ("moving objects", "{objects}"),
    ("tracking", "{tracking_fps:.1f} frames/s"),
    ("ATE", "{ate_m:.4f} m over {matched} poses"),
    ("RPE", "{rpe_m:.4f} m, {rpe_deg:.2f}° over {rpe_over_s:.1f} s"),
    ("KITTI segments", "{segment_percent:.2f} %, {segment_deg_per_m:.4f} °/m"),
    ("object recall", "{object_recall:.0%}"),
    ("object precision", "{object_precision:.0%}"),
    ("HOTA", "{hota:.3f}: detection {hota_detection:.3f}, association {hota_association:.3f}"),
    ("object mix-ups", "{object_switches} changes of id, {object_rows_on_parked} rows on parked objects"),
    ("object motion error", "{object_motion_m:.3f} m, {object_motion_deg:.2f}° a frame"),
    ("object velocity error", "{object_velocity_m_per_s:.2f} m/s"),
    ("outliers", "D1 {D1:.2f} %, D2 {D2:.2f} %, Fl {Fl:.2f} %, SF {SF:.2f} %"),
)
COLUMNS = (
    ("state", "{state}"),
    ("frames", "{frames}"),
    ("lost", "{lost}"),
    ("pieces", "{pieces}"),
    ("skipped", "{skipped}"),
    ("objects", "{objects}"),
    ("frames/s", "{tracking_fps:.1f}"),
    ("ATE m", "{ate_m:.4f}"),
    ("drift %", "{segment_percent:.2f}"),
    ("HOTA", "{hota:.3f}"),
)
OBJECT_COLUMNS = (
    ("true id", "{true_id:.0f}"),
    ("found as", "{id:.0f}"),
    ("ids", "{ids:.0f}"),
    ("frames due", "{due:.0f}"),
    ("recall", "{recall:.2f}"),
    ("motion m", "{motion_m:.3f}"),
    ("motion °", "{motion_deg:.2f}"),
    ("velocity m/s", "{velocity_m_per_s:.2f}"),
)
MOST_LISTED, MOST_OBJECTS = 3, 20


class _Bars(Progress):
    """They draw on a terminal only. A total of 0 is unknown."""

    def __init__(self) -> None:
        console = Console(stderr=True)
        columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn()
        super().__init__(
            *columns,
            TimeRemainingColumn(),
            console=console,
            transient=True,
            refresh_per_second=4,
            disable=not console.is_terminal,
        )

    def counter(self, label: str, total: int) -> Callable[..., None]:
        task = self.add_task(label, total=total if total > 0 else None)
        return lambda *_: self.advance(task)


class _RunBars(_Bars):
    """A bar for each run under way. It counts the poses in their files, wherever their processes are."""

    def __init__(self, lengths: dict[Path, int]) -> None:
        super().__init__()
        for folder, length in lengths.items():
            self.add_task(folder.name, total=length or None, visible=False, folder=folder, counted=0)

    def get_renderables(self) -> Iterable[RenderableType]:
        for task in self.tasks:
            if folder := task.fields.get("folder"):
                if running := read_summary(folder).get("state") == "running":
                    with suppress(OSError), (folder / layout.TUM).open("rb") as poses:
                        poses.seek(task.fields["counted"])
                        self.update(task.id, advance=poses.read().count(b"\n"), counted=poses.tell())
                self.update(task.id, visible=running)
        return super().get_renderables()


@contextmanager
def progress_bar(label: str, total: int) -> Iterator[Callable[..., None]]:
    """Gives a function that advances the bar by one."""
    with _Bars() as bars:
        yield bars.counter(label, total)


@contextmanager
def progress_to(label: str, total: int) -> Iterator[Callable[[int], None]]:
    """Gives a function that sets the bar to a count."""
    with _Bars() as bars:
        task = bars.add_task(label, total=total or None)
        yield lambda count: bars.update(task, completed=count)


@contextmanager
def runs_in_progress(lengths: dict[Path, int]) -> Iterator[Callable[..., None]]:
    """From each result folder's count of frames. Gives a function to call when a run has ended."""
    with _RunBars(lengths) as bars:
        yield bars.counter("inputs", len(lengths))


def show_summary(summary: dict[str, Any], *last_rows: tuple[str, object]) -> None:
    counts = ", ".join(f"{count} {status}" for status, count in summary.get("statuses", {}).items())
    rows: list[tuple[str, object]] = [*_filled(ROWS, summary | {"status_counts": counts}).items()]
    if absent := summary.get("absent_files"):
        rows.append(("absent files", f"{absent}, skipped"))
    unreadable = summary.get("unreadable", [])
    rows += [("skipped", message) for message in unreadable[:MOST_LISTED]]
    if len(unreadable) > MOST_LISTED:
        rows.append(("skipped", f"{len(unreadable) - MOST_LISTED} more unreadable frames"))
    rows += [("note", note) for note in _notes(summary)]

    table = Table.grid(padding=(0, 2))
    table.add_column(style="cyan", no_wrap=True)
    table.add_column(overflow="fold")
    for label, value in (*rows, *last_rows):
        table.add_row(label, Text(str(value)))  # Text: a name such as [red] is no markup
    Console().print(table)


def show_runs(summaries: dict[str, dict[str, Any]]) -> None:
    """A row for each run, then what was assumed."""
    rows, notes = [], []
    for name, summary in summaries.items():
        if "frames" in summary:
            skipped = summary["absent_files"] + len(summary["unreadable"])
            summary = summary | {"lost": summary["statuses"].get("lost", 0), "skipped": skipped}
        rows.append({"sequence": name} | _filled(COLUMNS, summary))
        earlier = ["was complete already, with the same settings"] * summary.get("skipped_run", False)
        notes += [f"{name}: {note}" for note in earlier + _notes(summary)]
    _show_rows(rows, ["sequence", *(label for label, _ in COLUMNS)])
    for note in notes:
        Console().print(Text(note))


def show_objects(scores: "pd.DataFrame") -> None:
    """The true movers that are due in the most frames."""
    longest = scores.nlargest(MOST_OBJECTS, "due").sort_index()
    if rows := [_filled(OBJECT_COLUMNS, row.dropna().to_dict()) for _, row in longest.iterrows()]:
        _show_rows(rows, [label for label, _ in OBJECT_COLUMNS])


def show_cells(cells: list[list[str]], sides: str) -> None:
    """The first row is the heading. `sides` has `l` or `r` for each column."""
    columns = (
        Column(label, overflow="fold") if side == "l" else Column(label, justify="right", overflow="fold")
        for label, side in zip(cells[0], sides, strict=True)
    )
    table = Table(*columns, box=None, header_style="cyan", pad_edge=False)
    for row in cells[1:]:
        table.add_row(*map(Text, row))
    Console().print(table)


def _show_rows(rows: list[dict[str, str]], labels: list[str]) -> None:
    labels = [label for label in labels if any(label in row for row in rows)]
    cells = [[row.get(label, "-") for label in labels] for row in rows]
    show_cells([labels, *cells], "l".ljust(len(labels), "r"))


def _notes(summary: dict[str, Any]) -> list[str]:
    return summary.get("notes", []) + summary.get("score_notes", [])


def _filled(patterns: Iterable[tuple[str, str]], summary: dict[str, Any]) -> dict[str, str]:
    """By label, the patterns for which the summary or its scores have every value."""
    texts = {}
    if summary.get("loops"):
        summary = summary | {"closed_loops": summary["loops"]}
    if summary.get("submaps", 1) > 1:
        summary = summary | {"pieces": summary["submaps"]}
    for label, pattern in patterns:
        with suppress(KeyError):
            texts[label] = pattern.format_map(summary | summary.get("scores", {}))
    return texts
