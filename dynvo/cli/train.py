"""dynvo train"""

import os
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from dynvo.cli.ending import INTERRUPTED, stop_on_signal
from dynvo.cli.options import Device, Disparities


def train(
    config: Annotated[str, Argument(help="A YAML file, or a preset such as lite.")],
    out: Annotated[Path, Option(metavar="DIR", help="For checkpoints; resumes from it.")] = Path("out/train"),
    minutes: Annotated[float | None, Option(min=0, metavar="N", help="Stop after this long.")] = None,
    data: Annotated[Path | None, Option(metavar="DIR", help="FlyingThings3D, or KITTI 2015.")] = None,
    disparities: Disparities = None,
    weights: Annotated[
        str | None, Option(metavar="NAME|FILE", help="Start from lite or a checkpoint.")
    ] = None,
    device: Device = None,
) -> None:
    """Train or fine-tune the scene-flow network."""
    from dynvo import training
    from dynvo.pipeline.console import show_summary

    given: dict[str, Any] = {"folder": data and str(data), "disparities": disparities and str(disparities)}
    with stop_on_signal() as stop:
        result = training.train(config, out, minutes, stop=stop, start_from=weights, device=device, **given)
    if os.environ.get("RANK", "0") == "0":  # torchrun's first process
        show_summary({}, ("weights", result))
    raise typer.Exit(INTERRUPTED if stop.is_set() else 0)
