"""The process that jobs are copied from. It loads the libraries once, and never tracks."""

import multiprocessing
from multiprocessing import forkserver

LOADED = ["odometry", "pipeline.workers", "pipeline.run", "viewer.recorder", "evaluation"]


def start_fork_server() -> None:
    """It loads in the background, so call this early. A second call does nothing."""
    multiprocessing.set_forkserver_preload([f"dynvo.{name}" for name in LOADED])
    forkserver.ensure_running()
