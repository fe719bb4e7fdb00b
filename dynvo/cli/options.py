"""Options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from dynvo.errors import InputError

if TYPE_CHECKING:
    from dynvo.config import Config

Out = Annotated[Path, Option(metavar="DIR", help="The folder to write to.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace earlier results in DIR.")]
Masks = Annotated[bool, Option("--masks", help="Write each frame's motion labels to masks/.")]
Weights = Annotated[str | None, Option(metavar="NAME|FILE", help="lite, wide, or a checkpoint.")]
Device = Annotated[str | None, Option(metavar="NAME", help="auto, cpu or cuda.")]
StaticMap = Annotated[bool, Option("--map", help="Write the static scene as a point cloud.")]
Voxel = Annotated[float | None, Option(metavar="METRES", help="The spacing of the static points.")]
Intrinsics = Annotated[str | None, Option(metavar="FX,FY,CX,CY", help="In pixels.")]
Distortion = Annotated[str | None, Option(metavar="K1,K2,P1,P2[,K3]", help="OpenCV's lens model.")]
DepthScale = Annotated[float | None, Option(metavar="UNITS_PER_METRE", help="1000 for depth in millimetres.")]
Calibration = Annotated[
    list[Path] | None,
    Option(metavar="FILE", help="As OpenCV, ROS, Kalibr or another tool saved it. Repeat it for a rig."),
]
Topics = Annotated[
    str | None, Option(metavar="IMAGE,SECOND", help="A bag's image, and its depth or right image.")
]
Right = Annotated[str | None, Option(metavar="INPUT", help="The right camera's video or capture device.")]
Disparities = Annotated[Path | None, Option(metavar="DIR", help="Another stereo method's, for KITTI 2015.")]
Baseline = Annotated[float | None, Option(metavar="METRES", help="Between the two cameras.")]
Start = Annotated[int, Option(min=0, metavar="N", help="The first frame to take.")]
Stop = Annotated[int | None, Option(min=1, metavar="N", help="Stop before this frame.")]
Stride = Annotated[int, Option(min=1, metavar="N", help="Take every Nth frame.")]


def input_options(
    intrinsics: str | None, distortion: str | None, topics: str | None, **given: Any
) -> dict[str, Any]:
    """For `open_sequence`: those that were given, as plain data with absolute paths."""
    from dynvo.pipeline.source import absolute

    def numbers(option: str, text: str | None) -> list[float] | None:
        try:
            return None if text is None else [float(part) for part in text.replace(",", " ").split()]
        except ValueError:
            raise InputError(f"{option} takes numbers with commas between them: got {text!r}") from None

    def plain(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(plain, value))
        return absolute(value) if isinstance(value, Path | str) else value

    options = {name: plain(value) for name, value in given.items()}
    options |= {
        "intrinsics": numbers("--intrinsics", intrinsics),
        "distortion": numbers("--distortion", distortion),
    }
    options["topics"] = topics.split(",") if topics else None
    return {name: value for name, value in options.items() if value is not None}


def settings(path: Path | None, **options: Any) -> "Config":
    from dynvo.config import Config

    config = Config.load(path) if path else Config()
    return config.model_copy(update={name: value for name, value in options.items() if value is not None})
