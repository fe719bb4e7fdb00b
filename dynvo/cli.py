"""The command line. Commands import what they need, so that --help is quick."""

import os
import shlex
import shutil
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from dynvo.errors import DynvoError, InputError

if TYPE_CHECKING:
    from dynvo.config import Config
    from dynvo.datasets import Sequence

DEMO, DEMO_FRAMES, DEMO_RATE = "dynvo demo", 120, 30
INTERRUPTED = 130  # the shell's exit status for Ctrl-C

app = typer.Typer(
    help="Visual odometry for scenes that move.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

Sources = Annotated[
    list[str],
    Argument(
        metavar="INPUT...", help="Data sets, image folders, ROS bags, stereo videos, realsense or capture:N."
    ),
]
Out = Annotated[Path, Option(metavar="DIR", help="The folder to write to.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace earlier results in DIR.")]
Masks = Annotated[bool, Option("--masks", help="Write each frame's motion labels to masks/.")]
Weights = Annotated[str | None, Option(metavar="NAME|FILE", help="lite, or a checkpoint.")]
Device = Annotated[str | None, Option(metavar="NAME", help="auto, cpu or cuda.")]
Threads = Annotated[int | None, Option(min=1, metavar="N", help="CPU threads for tracking.")]
Settings = Annotated[Path | None, Option(metavar="FILE", help="YAML, or a preset. Options override it.")]
Intrinsics = Annotated[str | None, Option(metavar="FX,FY,CX,CY", help="In pixels.")]
Distortion = Annotated[str | None, Option(metavar="K1,K2,P1,P2[,K3]", help="OpenCV's lens model.")]
DepthScale = Annotated[float | None, Option(metavar="UNITS_PER_METRE", help="1000 for depth in millimetres.")]
Calibration = Annotated[
    list[Path] | None,
    Option(metavar="FILE", help="OpenCV, ROS or Kalibr YAML, or a 3×3 matrix. Twice for left and right."),
]
Topics = Annotated[
    str | None, Option(metavar="IMAGE,SECOND", help="A bag's image, and its depth or right image.")
]
Right = Annotated[str | None, Option(metavar="INPUT", help="The right camera's video or capture device.")]
Disparities = Annotated[Path | None, Option(metavar="DIR", help="Another stereo method's, for KITTI 2015.")]
Baseline = Annotated[float | None, Option(metavar="METRES", help="Between the two cameras.")]
Rate = Annotated[
    float | None, Option(metavar="HZ", help="Frames a second of a plain folder, video or camera.")
]
Start = Annotated[int, Option(min=0, metavar="N", help="The first frame to take.")]
Stop = Annotated[int | None, Option(min=1, metavar="N", help="Stop before this frame.")]
Stride = Annotated[int, Option(min=1, metavar="N", help="Take every Nth frame.")]


@app.command()
def demo(
    out: Out = Path("out/demo"),
    frames: Annotated[int, Option(min=2, metavar="N", help="How many to render.")] = DEMO_FRAMES,
    seed: Annotated[int, Option(min=0, metavar="N", help="Chooses the scene.")] = 0,
    view: Annotated[bool, Option(help="Open the viewer, if there is a display.")] = True,
    overwrite: Overwrite = False,
    masks: Masks = False,
    weights: Weights = None,
    device: Device = None,
) -> None:
    """Render a scene with movers, track it, score it and show it."""
    from dynvo import evaluation
    from dynvo.pipeline.console import progress_bar
    from dynvo.results import layout, reader
    from dynvo.results.folder import OutputFolder
    from dynvo.scenes import demo_scene
    from dynvo.scenes.sequence import render_sequence

    overwrite = overwrite or reader.read_summary(out).get("sequence") == DEMO  # an earlier demo is no loss
    OutputFolder(out).check(layout.run_files(), layout.run_files(masks, False, body=False), overwrite)
    config = _config(None, weights=weights, device=device)
    with progress_bar("rendering", frames) as advance:
        sequence = render_sequence(DEMO, demo_scene(seed), [k / DEMO_RATE for k in range(frames)], advance)
    summary = _track(sequence, config, out, masks=masks, view=view, overwrite=overwrite)
    evaluation.evaluate(out)  # for its plots
    _report(summary, out)


@app.command()
def run(
    sources: Sources,
    out: Out,
    view: Annotated[bool, Option("--view", help="Watch it live in Rerun.")] = False,
    masks: Masks = False,
    static_map: Annotated[bool, Option("--map", help="Write the static scene as a point cloud.")] = False,
    overwrite: Overwrite = False,
    calibration: Calibration = None,
    intrinsics: Intrinsics = None,
    distortion: Distortion = None,
    depth_scale: DepthScale = None,
    baseline: Baseline = None,
    rate: Rate = None,
    topics: Topics = None,
    right: Right = None,
    start: Start = 0,
    stop: Stop = None,
    stride: Stride = 1,
    config: Settings = None,
    weights: Weights = None,
    device: Device = None,
    threads: Threads = None,
) -> None:
    """Track the camera and every moving object. Several inputs get a folder each in DIR."""
    given = {
        "depth_scale": depth_scale,
        "baseline": baseline,
        "rate": rate,
        "calibration": calibration,
        "right": right,
    }
    sequences = [
        _open(source, intrinsics, distortion, topics, **given).select(start, stop, stride)
        for source in sources
    ]
    settings = _config(config, weights=weights, device=device, threads=threads)
    options = {"masks": masks, "static_map": static_map, "view": view, "overwrite": overwrite}
    if len(sequences) == 1:
        _report(_track(sequences[0], settings, out, **options), out)
    else:
        _track_all(sequences, settings, out, **options)


@app.command("eval")
def evaluate(
    folder: Annotated[Path, Argument(metavar="DIR", help="The results of a run.")],
    truth: Annotated[Path | None, Option(metavar="FILE", help="The true path, in TUM's format.")] = None,
) -> None:
    """Score a run against ground truth, and plot it."""
    from dynvo import evaluation
    from dynvo.pipeline.console import show_summary

    scores = evaluation.evaluate(folder, truth)
    if not scores:
        raise InputError(
            f"{truth or folder}: no ground truth for the run's times, so it is only plotted; "
            "--truth takes a TUM trajectory on the same clock"
        )
    show_summary({"scores": scores}, ("plots", folder / "plot_*.png"))


@app.command()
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
    from dynvo.sceneflow import SceneFlow

    network = SceneFlow(weights or "lite", device or "auto", iterations, scene_scale)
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
        sequence = _open(
            str(source),
            intrinsics,
            distortion,
            topics,
            depth_scale=depth_scale,
            baseline=baseline,
            calibration=calibration,
            right=right,
        ).select(start, stop, stride)
        with progress_bar(sequence.name, len(sequence) - 1) as advance:
            summary = flow_pipeline.flow_of_sequence(sequence, network, out, overwrite, advance)
    show_summary(summary, ("results", out))


@app.command()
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
    with _stop_on_signal() as stop:
        result = training.train(config, out, minutes, stop=stop, start_from=weights, device=device, **given)
    if os.environ.get("RANK", "0") == "0":  # torchrun's first process
        show_summary({}, ("weights", result))
    raise typer.Exit(INTERRUPTED if stop.is_set() else 0)


def _open(
    source: str, intrinsics: str | None, distortion: str | None, topics: str | None, **given: Any
) -> "Sequence":
    from dynvo.datasets import open_sequence

    def numbers(option: str, text: str | None) -> list[float] | None:
        try:
            return None if text is None else [float(part) for part in text.replace(",", " ").split()]
        except ValueError:
            raise InputError(f"{option} takes numbers with commas between them: got {text!r}") from None

    pinhole, lens = numbers("--intrinsics", intrinsics), numbers("--distortion", distortion)
    return open_sequence(
        source, pinhole, distortion=lens, topics=topics.split(",") if topics else None, **given
    )


def _config(path: Path | None, **options: Any) -> "Config":
    from dynvo.config import Config

    config = Config.load(path) if path else Config()
    return config.model_copy(update={name: value for name, value in options.items() if value is not None})


@contextmanager
def _stop_on_signal() -> Iterator[Event]:
    """Ctrl-C and SIGTERM set the event, so that work can end between frames or steps with its state whole."""
    stop = Event()

    def finish_early(number: int, _: object) -> None:
        stop.set()
        signal.signal(number, earlier[number])  # a second Ctrl-C does not wait

    earlier: dict[int, Any] = {
        number: signal.signal(number, finish_early) for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield stop
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


def _track(sequence: "Sequence", config: "Config", out: Path, **options: Any) -> dict[str, Any]:
    import cv2
    from threadpoolctl import threadpool_limits

    from dynvo.odometry import Odometry
    from dynvo.pipeline import track_sequence
    from dynvo.pipeline.console import progress_bar

    if config.threads:  # now, while no other thread is in OpenCV
        cv2.setNumThreads(config.threads)
        threadpool_limits(config.threads)
    odometry = Odometry(sequence.camera, config)
    with _stop_on_signal() as stop, progress_bar(sequence.name, len(sequence)) as advance:
        return track_sequence(sequence, odometry, out, on_frame=advance, stop=stop, **options)


def _track_all(sequences: list["Sequence"], config: "Config", out: Path, **options: Any) -> None:
    """One that fails does not stop the others."""
    from dynvo.pipeline.console import show_table
    from dynvo.results import layout
    from dynvo.results.folder import OutputFolder

    names = [sequence.name for sequence in sequences]
    if len(set(names)) < len(names):
        names = [f"{number}_{name}" for number, name in enumerate(names, 1)]
    for name in names:
        OutputFolder(out / name).check(layout.run_files(), "", options["overwrite"])
    summaries: dict[str, dict[str, Any]] = {}
    failures = []
    for name, sequence in zip(names, sequences, strict=True):
        try:
            summaries[name] = _track(sequence, config, out / name, **options)
        except DynvoError as error:
            summaries[name] = {"state": "failed"}
            failures.append(str(error))
        if interrupted := summaries[name]["state"] == "interrupted":
            break
    show_table(summaries)
    if failures:
        raise InputError("; ".join(failures))
    raise typer.Exit(INTERRUPTED if interrupted else 0)


def _report(summary: dict[str, Any], out: Path) -> None:
    from dynvo.pipeline.console import show_summary
    from dynvo.results import layout

    interrupted = summary["state"] == "interrupted"
    viewer = ["rerun"] if shutil.which("rerun") else [sys.executable, "-m", "rerun"]
    command = shlex.join([*viewer, str(out / layout.RECORDING)])
    show_summary(summary, ("results", f"{out}{' (interrupted)' * interrupted}"), ("to view", command))
    raise typer.Exit(INTERRUPTED if interrupted else 0)


def main() -> None:
    warnings.filterwarnings("ignore", module="PIL")  # the readers report damaged and oversize images
    for name, level in (("RUST_LOG", "off"), ("OPENCV_LOG_LEVEL", "OFF"), ("OPENCV_FFMPEG_LOGLEVEL", "-8")):
        os.environ.setdefault(name, level)  # their failures reach the user as our own errors
    try:
        app(prog_name="dynvo")
    except (DynvoError, OSError) as error:
        message = str(error)
        if isinstance(error, OSError) and error.filename:
            message = f"{error.filename}: {error.strerror}"
        sys.exit(f"dynvo: {' '.join(message.splitlines())}")
