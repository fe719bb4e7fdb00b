"""dynvo demo"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from dynvo.cli.ending import report_run, stop_on_signal
from dynvo.cli.options import Device, Masks, Out, Overwrite, StaticMap, Weights, settings

if TYPE_CHECKING:
    from dynvo.datasets import Sequence

NAME, FRAMES, RATE = "dynvo demo", 120, 30


def demo(
    out: Out = Path("out/demo"),
    frames: Annotated[int, Option(min=2, metavar="N", help="How many to render.")] = FRAMES,
    seed: Annotated[int, Option(min=0, metavar="N", help="Chooses the scene.")] = 0,
    view: Annotated[bool, Option(help="Open the viewer, if there is a display.")] = True,
    overwrite: Overwrite = False,
    masks: Masks = False,
    static_map: StaticMap = False,
    weights: Weights = None,
    device: Device = None,
) -> None:
    """Render a scene with movers, track it, score it and show it."""
    from dynvo.evaluation import evaluate
    from dynvo.odometry import Odometry
    from dynvo.pipeline import track_sequence
    from dynvo.pipeline.console import progress_bar
    from dynvo.results import layout, reader
    from dynvo.results.folder import OutputFolder

    overwrite = overwrite or reader.read_summary(out).get("sequence") == NAME  # an earlier demo is no loss
    OutputFolder(out).check(layout.run_files(), layout.run_files(masks, static_map, body=False), overwrite)
    config, sequence = settings(None, weights=weights, device=device), render(seed, frames)
    odometry, about = Odometry(sequence.camera, config), {"demo": {"seed": seed, "frames": frames}}
    with stop_on_signal() as stop, progress_bar(NAME, frames) as advance:
        summary = track_sequence(
            sequence,
            odometry,
            out,
            masks=masks,
            static_map=static_map,
            view=view,
            overwrite=overwrite,
            on_frame=advance,
            stop=stop,
            about=about,
        )
    evaluate(out)  # for its plots
    report_run(summary, out)


def render(seed: int, frames: int) -> "Sequence":
    from dynvo.pipeline.console import progress_bar
    from dynvo.scenes import demo_scene
    from dynvo.scenes.sequence import render_sequence

    with progress_bar("rendering", frames) as advance:
        return render_sequence(NAME, demo_scene(seed), [k / RATE for k in range(frames)], advance)
