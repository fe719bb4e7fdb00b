"""Chooses the writer. Each loads its own libraries."""

from pathlib import Path
from typing import Any

from dynvo.datasets import Sequence
from dynvo.errors import InputError
from dynvo.export.run import Progress, Run
from dynvo.results import load_results
from dynvo.results.surface import check_voxel

FORMATS = ("nerfstudio", "colmap", "open3d", "mcap", "video")


def export(
    folder: Path | str,
    to: str,
    out: Path | str,
    sequence: Sequence | None = None,
    *,
    frames: int | None = None,
    voxel: float | None = None,
    overwrite: bool = False,
    on_frame: Progress = lambda frame: None,
) -> dict[str, Any]:
    """Write a result folder in one of FORMATS, and say what was written.

    `sequence` is the recording that was tracked; only `mcap` can do without. `frames` is the most that a
    reconstruction gets, and `voxel` the spacing of static points in metres. `on_frame` gets frames' numbers.
    """
    if to not in FORMATS:
        raise InputError(f"{to}: is no format; the formats are {', '.join(FORMATS)}")
    if sequence is None and to != "mcap":
        raise InputError(f"{to} needs the recording that was tracked")
    check_voxel(voxel)
    run = Run(load_results(folder), sequence, on_frame)
    if to == "mcap":
        from dynvo.export.ros import write_bag

        return write_bag(run, Path(out), voxel, overwrite)
    if to == "video":
        from dynvo.export.video import write_video

        return write_video(run, Path(out), overwrite)
    from dynvo.export.reconstruction import write_data_set

    return write_data_set(run, to, Path(out), frames, voxel, overwrite)
