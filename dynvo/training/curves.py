"""A run's curves: a row of JSON at each checkpoint, and a plot of them all."""

import json
from contextlib import suppress
from io import BytesIO
from pathlib import Path

from dynvo.runtime import files

FORMAT = 1
TABLE, PLOT = "curve.jsonl", "curve.png"
LABELS = {
    "loss": "loss",
    "error_px": "mean flow error, px",
    "median_px": "median flow error, px",
    "movers_px": "mean flow error on movers, px",
    "under_1px": "share under 1 px",
    "rate": "learning rate",
}
Row = dict[str, float]


def read_rows(folder: Path, last_step: int) -> list[Row]:
    """Rows after the checkpoint are of steps that will be made again."""
    rows = []
    if (folder / TABLE).exists():
        for line in (folder / TABLE).read_bytes().splitlines():
            with suppress(ValueError, KeyError, TypeError):  # a damaged row is no reason to stop training
                if (row := json.loads(line))["step"] <= last_step:
                    rows.append(row)
    return rows


def write_rows(folder: Path, rows: list[Row]) -> None:
    table = "".join(json.dumps({"format": FORMAT} | row) + "\n" for row in rows)
    files.replace({folder / TABLE: table.encode()})


def plot_rows(folder: Path, rows: list[Row]) -> None:
    from matplotlib.figure import Figure  # slow to load

    figure = Figure((12, 6))
    figure.subplots_adjust(0.07, 0.08, 0.98, 0.94, 0.28, 0.4)
    for axes, (name, label) in zip(figure.subplots(2, 3).flat, LABELS.items(), strict=True):
        known = [row for row in rows if name in row]
        axes.plot([row["step"] for row in known], [row[name] for row in known], ".-")
        axes.set(title=label, xlabel="step", ylim=(0, None))
    figure.savefig(picture := BytesIO(), format="png")
    files.replace({folder / PLOT: picture.getvalue()})
