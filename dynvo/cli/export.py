"""dynvo export"""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from dynvo.cli import demo
from dynvo.cli.options import Voxel
from dynvo.errors import InputError

if TYPE_CHECKING:
    from dynvo.datasets import Sequence


class Format(StrEnum):
    NERFSTUDIO = "nerfstudio"
    COLMAP = "colmap"
    OPEN3D = "open3d"
    MCAP = "mcap"
    VIDEO = "video"


Recording = Annotated[Path | None, Option("--input", metavar="PATH", help="The recording, if it has moved.")]
Frames = Annotated[int | None, Option(min=1, metavar="N", help="The most that a reconstruction gets.")]


def export(
    folder: Annotated[Path, Argument(metavar="DIR", help="The results of a run.")],
    to: Annotated[Format, Option(help="The tool or format.")],
    out: Annotated[Path, Option(metavar="PATH", help="A folder; or an .mp4, .webm, .gif or .mcap file.")],
    recording: Recording = None,
    frames: Frames = None,
    voxel: Voxel = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an earlier export.")] = False,
) -> None:
    """Write a run's results for reconstruction, for ROS, or as a video."""
    if frames and to in (Format.MCAP, Format.VIDEO):
        raise InputError(f"--frames does not apply to {to}, which has every frame")
    from dynvo.export import export as write
    from dynvo.pipeline.console import progress_to, show_summary
    from dynvo.results.reader import require_summary

    summary, sequence = require_summary(folder), None
    try:
        if to != Format.MCAP or voxel or "map" not in summary:
            sequence = _reopen(folder, summary, recording)
    except InputError:
        if to != Format.MCAP or voxel or recording:  # a bag then only lacks its static map
            raise
    with progress_to(to, summary.get("frames", 0)) as reach:
        report = write(
            folder, to, out, sequence, frames=frames, voxel=voxel, overwrite=overwrite, on_frame=reach
        )
    show_summary(report, (to, out))


def _reopen(folder: Path, summary: dict[str, Any], path: Path | None) -> "Sequence":
    from dynvo.pipeline.source import Source

    if "demo" in summary:
        return demo.render(**summary["demo"])
    if "dropped_frames" in summary:
        raise InputError(f"{folder}: is from a live camera, whose images were not kept")
    given = summary.get("input", {}) | ({"path": str(path)} if path else {})
    if "path" not in given:
        raise InputError(f"{folder}: does not say where its recording is; give --input")
    if not Path(given["path"]).exists():
        raise InputError(f"{given['path']}: the run's recording is not there; give --input")
    # The stored labels already hold what the user's masks said.
    options = {
        name: value for name, value in given.get("options", {}).items() if name not in ("ignore", "instances")
    }
    return Source(**given | {"options": options}).open()
