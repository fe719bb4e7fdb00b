"""What the command line shows: a progress bar while it works, and a short table when it is done."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.table import Column, Table
from rich.text import Text

ROWS = (
    ("sequence", "{sequence}"),
    ("frames", "{frames}: {status_counts}"),
    ("dropped", "{dropped_frames} frames, to keep up"),
    ("pairs", "{pairs}"),
    ("moving objects", "{objects}"),
    ("tracking", "{tracking_fps:.1f} frames/s"),
    ("ATE", "{ate_m:.4f} m over {matched} poses"),
    ("RPE", "{rpe_m:.4f} m, {rpe_deg:.2f}° over {rpe_over_s:.1f} s"),
    ("KITTI segments", "{segment_percent:.2f} %, {segment_deg_per_m:.4f} °/m"),
    ("object recall", "{object_recall:.0%}"),
    ("object precision", "{object_precision:.0%}"),
    ("object mix-ups", "{object_switches} changes of id, {object_rows_on_parked} rows on parked objects"),
    ("object motion error", "{object_motion_m:.3f} m, {object_motion_deg:.2f}° a frame"),
    ("object velocity error", "{object_velocity_m_per_s:.2f} m/s"),
    ("outliers", "D1 {D1:.2f} %, D2 {D2:.2f} %, Fl {Fl:.2f} %, SF {SF:.2f} %"),
)
COLUMNS = (
    ("state", "{state}"),
    ("frames", "{frames}"),
    ("lost", "{lost}"),
    ("skipped", "{skipped}"),
    ("objects", "{objects}"),
    ("frames/s", "{tracking_fps:.1f}"),
    ("ATE m", "{ate_m:.4f}"),
    ("drift %", "{segment_percent:.2f}"),
)
MOST_LISTED = 3


@contextmanager
def progress_bar(label: str, total: int) -> Iterator[Callable[..., None]]:
    """Gives a function that advances the bar by one; a total of 0 is unknown. It draws on a terminal only."""
    console = Console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn()
    with Progress(
        *columns, TimeRemainingColumn(), console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task(label, total=total if total > 0 else None)
        yield lambda *_: bar.advance(task)


def show_summary(summary: dict[str, Any], *last_rows: tuple[str, object]) -> None:
    counts = ", ".join(f"{count} {status}" for status, count in summary.get("statuses", {}).items())
    rows: list[tuple[str, object]] = [*_filled(ROWS, summary | {"status_counts": counts}).items()]
    if absent := summary.get("absent_files"):
        rows.append(("absent files", f"{absent}, skipped"))
    unreadable = summary.get("unreadable", [])
    rows += [("skipped", message) for message in unreadable[:MOST_LISTED]]
    if len(unreadable) > MOST_LISTED:
        rows.append(("skipped", f"{len(unreadable) - MOST_LISTED} more unreadable frames"))
    rows += [("note", note) for note in summary.get("notes", [])]

    table = Table.grid(padding=(0, 2))
    table.add_column(style="cyan", no_wrap=True)
    table.add_column(overflow="fold")
    for label, value in (*rows, *last_rows):
        table.add_row(label, Text(str(value)))  # Text: a name such as [red] is no markup
    Console().print(table)


def show_table(summaries: dict[str, dict[str, Any]]) -> None:
    """A row for each run, then what was assumed."""
    rows = {}
    for name, summary in summaries.items():
        if "frames" in summary:
            skipped = summary["absent_files"] + len(summary["unreadable"])
            summary = summary | {"lost": summary["statuses"].get("lost", 0), "skipped": skipped}
        rows[name] = _filled(COLUMNS, summary)
    labels = [label for label, _ in COLUMNS if any(label in row for row in rows.values())]
    table = Table(
        Column("sequence", overflow="fold"),
        *(Column(label, justify="right", no_wrap=True) for label in labels),
        box=None,
        header_style="cyan",
        pad_edge=False,
    )
    for name, row in rows.items():
        table.add_row(Text(name), *(row.get(label, "-") for label in labels))
    notes = (
        Text(f"{name}: {note}") for name, summary in summaries.items() for note in summary.get("notes", [])
    )
    Console().print(table, *notes, sep="\n")


def _filled(patterns: Iterable[tuple[str, str]], summary: dict[str, Any]) -> dict[str, str]:
    """By label, the patterns for which the summary or its scores have every value."""
    texts = {}
    for label, pattern in patterns:
        with suppress(KeyError):
            texts[label] = pattern.format_map(summary | summary.get("scores", {}))
    return texts
