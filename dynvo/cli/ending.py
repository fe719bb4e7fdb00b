"""How a command ends: early on a signal, and with its report."""

import shlex
import shutil
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Event
from typing import Any

import typer

INTERRUPTED = 130  # the shell's exit status for Ctrl-C


@contextmanager
def stop_on_signal() -> Iterator[Event]:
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


def report_run(summary: dict[str, Any], out: Path) -> None:
    from dynvo.pipeline.console import show_summary
    from dynvo.results import layout

    interrupted = summary["state"] == "interrupted"
    viewer = ["rerun"] if shutil.which("rerun") else [sys.executable, "-m", "rerun"]
    command = shlex.join([*viewer, str(out / layout.RECORDING)])
    show_summary(summary, ("results", f"{out}{' (interrupted)' * interrupted}"), ("to view", command))
    raise typer.Exit(INTERRUPTED if interrupted else 0)
