"""The scores of several runs or methods in one table: all of them as CSV, the main ones for a paper."""

import re
from typing import Any

from dynvo.results.cells import csv_cell, latex_cell, markdown_cell
from dynvo.results.files import utf8
from dynvo.results.layout import TABLES

Row = dict[str, Any]
CSV, MARKDOWN, LATEX = TABLES
FILES = "|".join(map(re.escape, TABLES))
OURS = "dynvo"
FROM_SUMMARY = ("state", "frames", "submaps", "objects", "tracking_fps", "seconds", "error")
PAPER = {  # heading and format, by key
    "sequence": ("sequence", "s"),
    "method": ("method", "s"),
    "state": ("state", "s"),
    "matched": ("poses", "d"),
    "ate_m": ("ATE (m)", ".4f"),
    "rpe_m": ("RPE (m)", ".4f"),
    "rpe_deg": ("RPE (deg)", ".2f"),
    "segment_percent": ("drift (%)", ".2f"),
    "segment_deg_per_m": ("drift (deg/m)", ".4f"),
    "object_recall": ("recall", ".2f"),
    "object_precision": ("precision", ".2f"),
    "hota": ("HOTA", ".3f"),
    "object_motion_m": ("motion (m)", ".3f"),
    "object_motion_deg": ("motion (deg)", ".2f"),
    "tracking_fps": ("frames/s", ".1f"),
}


def row_of(sequence: str, summary: dict[str, Any]) -> Row:
    row = {"sequence": sequence, "method": OURS} | {
        key: summary[key] for key in FROM_SUMMARY if key in summary
    }
    if "statuses" in summary:
        row |= {status: summary["statuses"].get(status, 0) for status in ("ok", "weak", "lost")}
    return row | summary.get("scores", {})


def contents(rows: list[Row]) -> dict[str, bytes]:
    """By file name."""
    keys = list(dict.fromkeys(key for row in rows for key in row))
    lines = [keys, *([_csv_value(row.get(key, "")) for key in keys] for row in rows)]
    cells, sides = paper_cells(rows)

    markdown = [f"| {' | '.join(map(markdown_cell, line))} |" for line in cells]
    markdown.insert(1, "|" + "".join({"l": "---|", "r": "--:|"}[side] for side in sides))
    heading, *body = (" & ".join(map(latex_cell, line)) + r" \\" for line in cells)
    latex = [
        rf"\begin{{tabular}}{{{sides}}}",
        r"\hline",
        heading,
        r"\hline",
        *body,
        r"\hline",
        r"\end{tabular}",
    ]
    texts = {CSV: list(map(",".join, lines)), MARKDOWN: markdown, LATEX: latex}
    return {name: utf8("\n".join(text) + "\n") for name, text in texts.items()}


def paper_cells(rows: list[Row]) -> tuple[list[list[str]], str]:
    """The heading and the rows, and `l` or `r` for each column's side. Empty columns are left out."""
    usual = {"method": OURS, "state": "complete"}
    keys = [key for key in PAPER if any(row.get(key, usual.get(key)) != usual.get(key) for row in rows)]
    cells = [[format(row[key], PAPER[key][1]) if key in row else "-" for key in keys] for row in rows]
    return [[PAPER[key][0] for key in keys], *cells], "".join("rl"[PAPER[key][1] == "s"] for key in keys)


def _csv_value(value: object) -> str:
    return csv_cell(value) if isinstance(value, str) else f"{value:.9g}"
