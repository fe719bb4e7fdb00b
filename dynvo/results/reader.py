"""A result folder, loaded back."""

import json
from dataclasses import dataclass
from functools import cached_property
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from dynvo.datasets.trajectory import read_trajectory
from dynvo.datasets.truth import POSE, Truth
from dynvo.errors import OutputError
from dynvo.results import layout
from dynvo.results.cells import from_csv_cell

if TYPE_CHECKING:
    import pandas as pd

WHOLE_NUMBERS, TEXTS = (
    ["frame", "id", "objects", "moving", "submap", "label", "visible"],
    ["status", "reason", "image"],
)
# Columns that format 1 lacks, and what stands for them.
SINCE_FORMAT_2 = {"submap": 0, "label": 0, "visible": 1, "reason": "", "image": ""} | dict.fromkeys(
    ["confidence", *layout.TWIST], np.nan
)


@dataclass(frozen=True)
class Results:
    folder: Path
    summary: dict[str, Any]
    times: np.ndarray  # N
    poses: np.ndarray  # N×4×4
    frames: "pd.DataFrame"
    objects: "pd.DataFrame"

    @cached_property
    def truth(self) -> Truth | None:
        """Read on first use, since a file of that name may be the user's, in another format."""
        if not (self.folder / layout.TRUE_CAMERA).is_file():
            return None
        path, columns = self.folder / layout.TRUE_OBJECTS, ["time", "id", "moving", *layout.BOX, *POSE]
        table = _read_csv(path, columns) if path.is_file() else None
        return Truth(*read_trajectory(self.folder / layout.TRUE_CAMERA), table)

    def mask(self, frame: int) -> np.ndarray:
        path = self.folder / layout.mask_name(frame)
        if not path.is_file():
            raise OutputError(f"{path}: not found; masks are written with --masks")
        with Image.open(path) as image:
            return np.array(image, np.uint16)

    def labels(self, frame: int, shape: tuple[int, ...]) -> np.ndarray:
        """uint16, on the pixels that were tracked. Without labels.npz or masks, a mover is its box."""
        if self._labels is not None:
            labels, lengths = self._labels[f"{frame:06d}"]
            return labels.astype(np.uint16).repeat(lengths).reshape(shape[:2])
        if not self.summary.get("rectified") and (self.folder / layout.mask_name(frame)).is_file():
            return self.mask(frame)
        boxes = np.zeros(shape[:2], np.uint16)
        for id, left, top, right, bottom in (
            self.movers(frame).query("visible == 1")[["id", *layout.BOX]].to_numpy(int).clip(0)
        ):
            boxes[top : bottom + 1, left : right + 1] = id
        return boxes

    def movers(self, frame: int) -> "pd.DataFrame":
        """Its rows of `objects`."""
        return self.objects.iloc[slice(*self.objects.frame.searchsorted([frame, frame + 1]))]

    @cached_property
    def _labels(self) -> np.lib.npyio.NpzFile | None:
        path = self.folder / layout.LABELS
        return (
            np.load(BytesIO(path.read_bytes()))
            if self.summary["state"] != "running" and path.is_file()
            else None
        )


def load_results(folder: Path | str) -> Results:
    """Also reads the folder of a run that was killed, or is still going."""
    folder = Path(folder)
    summary = require_summary(folder)
    frames = _read_csv(folder / layout.FRAMES, layout.FRAME_COLUMNS, summary["format"] == 1)
    objects = _read_csv(folder / layout.OBJECTS, layout.OBJECT_COLUMNS, summary["format"] == 1)
    times, poses = read_trajectory(folder / layout.TUM)
    count = min(len(times), len(frames))  # a kill may come between two files' rows
    return Results(
        folder, summary, times[:count], poses[:count], frames[:count], objects[objects.frame < count]
    )


def require_summary(folder: Path) -> dict[str, Any]:
    if not (summary := read_summary(folder)):
        raise OutputError(f"{folder}: not a folder of results: it has no readable {layout.SUMMARY}")
    if (version := summary.get("format")) not in range(1, layout.FORMAT_VERSION + 1):
        raise OutputError(
            f"{folder / layout.SUMMARY}: has format {version}; this dynvo reads up to {layout.FORMAT_VERSION}"
        )
    return summary


def runs_in(folder: Path) -> list[Path]:
    """The result folders directly inside it."""
    return [
        path.parent
        for path in sorted(folder.glob(f"*/{layout.SUMMARY}"))
        if "state" in read_summary(path.parent)
    ]


def read_summary(folder: Path) -> dict[str, Any]:
    """Empty where there is none."""
    try:
        return dict(json.loads((folder / layout.SUMMARY).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def _read_csv(path: Path, columns: list[str], format_1: bool = False) -> "pd.DataFrame":
    import pandas as pd  # slow to load, and a run needs it only at its end

    types = dict.fromkeys(columns, "float64") | dict.fromkeys(WHOLE_NUMBERS, "int64")
    types |= dict.fromkeys(TEXTS, "str")
    unknown = {name: ["", "nan"] for name in columns if name not in TEXTS}
    try:
        table = pd.read_csv(path, dtype=types, keep_default_na=False, na_values=unknown)
    except (OSError, ValueError) as error:
        raise OutputError(f"{path}: {getattr(error, 'strerror', error)}") from None
    for name in columns:
        if name not in table:
            if not format_1 or name not in SINCE_FORMAT_2:
                raise OutputError(f"{path}: has no column {name}")
            table[name] = SINCE_FORMAT_2[name]
        if name in TEXTS:
            table[name] = table[name].map(from_csv_cell)
    return table
