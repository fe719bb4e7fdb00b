"""dynvo flow"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dynvo.cli.options import (
    Baseline,
    Calibration,
    DepthScale,
    Device,
    Disparities,
    Distortion,
    Intrinsics,
    Out,
    Overwrite,
    Right,
    Start,
    Stop,
    Stride,
    Topics,
    Weights,
    input_options,
)
from dynvo.errors import InputError


def flow(
    source: Annotated[
        Path, Argument(metavar="INPUT", help="A KITTI scene-flow split, or two frames or more.")
    ],
    out: Out,
    overwrite: Overwrite = False,
    weights: Weights = None,
    device: Device = None,
    iterations: Annotated[int | None, Option(min=1, metavar="N", help="Updates of the network.")] = None,
    scene_scale: Annotated[float | None, Option(metavar="X", help="Multiplies the network's depths.")] = None,
    calibration: Calibration = None,
    intrinsics: Intrinsics = None,
    distortion: Distortion = None,
    depth_scale: DepthScale = None,
    baseline: Baseline = None,
    disparities: Disparities = None,
    topics: Topics = None,
    right: Right = None,
    start: Start = 0,
    stop: Stop = None,
    stride: Stride = 1,
) -> None:
    """Estimate scene flow alone: a KITTI submission, or files for each pair of frames."""
    from dynvo.datasets.kitti_scene_flow import find_scenes
    from dynvo.pipeline import flow as flow_pipeline
    from dynvo.pipeline.console import progress_bar, show_summary
    from dynvo.pipeline.source import Source
    from dynvo.sceneflow import SceneFlow

    network = SceneFlow(weights or "wide", device or "auto", iterations, scene_scale)
    if scenes := find_scenes(source, disparities):
        if intrinsics or distortion or depth_scale or baseline or calibration:
            raise InputError(f"{source}: each scene has its own calibration, so none can be given")
        if not (chosen := scenes[start:stop:stride]):
            raise InputError(f"{source}: --start and --stop leave none of its {len(scenes)} scenes")
        with progress_bar("scenes", len(chosen)) as advance:
            summary = flow_pipeline.flow_of_split(chosen, network, out, overwrite, advance)
    elif disparities:
        raise InputError(f"{source}: is no KITTI scene-flow split, so --disparities does not apply")
    else:
        given = {"depth_scale": depth_scale, "baseline": baseline, "calibration": calibration, "right": right}
        options = input_options(intrinsics, distortion, topics, **given)
        sequence = Source(str(source), options, start, stop, stride, imu=False).open()
        with progress_bar(sequence.name, len(sequence) - 1) as advance:
            summary = flow_pipeline.flow_of_sequence(sequence, network, out, overwrite, advance)
    show_summary(summary, ("results", out))
