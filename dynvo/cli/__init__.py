"""The command line, with a file for each command. Commands import what they need, so that --help is quick."""

import os
import sys
import warnings

import typer

from dynvo.cli import demo, evaluate, export, flow, run, train
from dynvo.errors import DynvoError, describe_error

app = typer.Typer(
    help="Visual odometry for scenes that move.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.command()(demo.demo)
app.command()(run.run)
app.command("eval")(evaluate.evaluate)
app.command()(export.export)
app.command()(flow.flow)
app.command()(train.train)


def main() -> None:
    warnings.filterwarnings("ignore", module="PIL")  # the readers report damaged and oversize images
    for name, level in (("RUST_LOG", "off"), ("OPENCV_LOG_LEVEL", "OFF"), ("OPENCV_FFMPEG_LOGLEVEL", "-8")):
        os.environ.setdefault(name, level)  # their failures reach the user as our own errors
    try:
        app(prog_name="dynvo")
    except (DynvoError, OSError) as error:
        sys.exit(f"dynvo: {describe_error(error)}")
