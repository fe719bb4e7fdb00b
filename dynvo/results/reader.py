"""A result folder, loaded back."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from dynvo.datasets.trajectory import read_trajectory
from dynvo.datasets.truth import POSE, Truth
from dynvo.errors import OutputError
from dynvo.results import layout


@dataclass(frozen=True)
class Results:
    folder: Path
    summary: dict[str, Any]
    times: np.ndarray  # N
    poses: np.ndarray  # N×4×4
    frames: pd.DataFrame
    objects: pd.DataFrame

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


def load_results(folder: Path | str) -> Results:
    """Also reads the folder of a run that was killed, or is still going."""
    folder = Path(folder)
    summary = require_summary(folder)
    frames = _read_csv(folder / layout.FRAMES, layout.FRAME_COLUMNS)
    objects = _read_csv(folder / layout.OBJECTS, layout.OBJECT_COLUMNS)
    times, poses = read_trajectory(folder / layout.TUM)
    return Results(folder, summary, times, poses, frames, objects[objects.frame < len(times)])


def require_summary(folder: Path) -> dict[str, Any]:
    if not (summary := read_summary(folder)):
        raise OutputError(f"{folder}: not a folder of results: it has no readable {layout.SUMMARY}")
    if (version := summary.get("format")) not in range(1, layout.FORMAT_VERSION + 1):
        raise OutputError(
            f"{folder / layout.SUMMARY}: has format {version}; this dynvo reads up to {layout.FORMAT_VERSION}"
        )
    return summary


def read_summary(folder: Path) -> dict[str, Any]:
    """Empty where there is none."""
    try:
        return dict(json.loads((folder / layout.SUMMARY).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def _read_csv(path: Path, columns: list[str]) -> pd.DataFrame:
    types = dict.fromkeys(columns, "float64") | dict.fromkeys(["frame", "id", "objects", "moving"], "int64")
    try:
        table = pd.read_csv(path, dtype=types | {"status": "str"})
    except (OSError, ValueError) as error:
        raise OutputError(f"{path}: {getattr(error, 'strerror', error)}") from None
    if missing := [column for column in columns if column not in table]:
        raise OutputError(f"{path}: has no column {missing[0]}")
    return table
