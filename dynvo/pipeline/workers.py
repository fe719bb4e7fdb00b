"""Three ways to carry out jobs. Each gives a job's name and summary as it ends, until `stop` is set."""

import multiprocessing
import signal
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from multiprocessing.connection import Connection, wait
from multiprocessing.context import ForkServerProcess
from threading import Event
from typing import Any

import cv2

from dynvo.errors import InputError, describe_error, require_extra
from dynvo.pipeline.fork_server import start_fork_server
from dynvo.pipeline.job import Job, Summary, failure, limit_threads

Outcomes = Iterator[tuple[str, Summary]]
POLL_SECONDS = 0.2  # between looks at `stop`


def in_turn(jobs: dict[str, Job], stop: Event) -> Outcomes:
    for name, job in jobs.items():
        if not stop.is_set():
            limit_threads(job.config.threads)
            yield name, job.attempt(stop)


def in_processes(jobs: dict[str, Job], stop: Event, count: int) -> Outcomes:
    """A process for each job, since a pool breaks as a whole when one worker is killed."""
    start_fork_server()
    context, waiting = multiprocessing.get_context("forkserver"), deque(jobs.items())
    running: dict[Connection, tuple[str, ForkServerProcess]] = {}
    try:
        while running or (waiting and not stop.is_set()):
            while waiting and len(running) < count and not stop.is_set():
                name, job = waiting.popleft()
                ours, theirs = context.Pipe()
                threads = max(1, cv2.getNumberOfCPUs() // min(count, len(jobs)))
                process = context.Process(target=_work, args=(_with_threads(job, threads), theirs))
                process.start()
                theirs.close()
                running[ours] = name, process
            for pipe in running if stop.is_set() else ():
                with suppress(OSError):
                    pipe.send("stop")
            ready = wait(running, POLL_SECONDS)
            for pipe in [pipe for pipe in running if pipe in ready]:
                name, process = running.pop(pipe)
                try:
                    summary = pipe.recv()
                except (EOFError, OSError):
                    process.join()
                    summary = failure(f"{name}: its process ended early, with status {process.exitcode}")
                pipe.close()
                yield name, summary
    finally:
        for pipe in running:
            pipe.close()


class _Told:
    """Set when the parent sends a word, or is gone."""

    def __init__(self, pipe: Connection) -> None:
        self.is_set = pipe.poll


def _work(job: Job, pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent passes Ctrl-C on
    limit_threads(job.config.threads)
    summary = job.attempt(_Told(pipe))
    with suppress(OSError):
        pipe.send(summary)


def on_cluster(jobs: dict[str, Job], stop: Event, address: str) -> Outcomes:
    """Dask gives a killed worker's job to another. After `stop`, jobs that have begun still finish."""
    distributed = require_extra("distributed", "cluster")
    try:
        client = distributed.Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"{address}: no Dask scheduler answers there: {error}") from None
    with client:
        waiting, pending = deque(jobs.items()), dict[Any, str]()
        while (waiting or pending) and not stop.wait(POLL_SECONDS):
            # No job waits on a worker: Dask would blame it too when that worker is killed.
            while waiting and len(pending) < max(1, sum(client.nthreads().values())):
                name, job = waiting.popleft()
                pending[client.submit(_attempt, _with_threads(job, 1), pure=False)] = name
            for future in [future for future in pending if future.done()]:
                name = pending.pop(future)
                try:
                    summary = future.result()
                except Exception as error:
                    summary = failure(f"{name}: the cluster could not run it: {describe_error(error)}")
                yield name, summary


def _attempt(job: Job) -> Summary:
    return job.attempt()


def _with_threads(job: Job, threads: int) -> Job:
    """Unless the user chose a count. Results do not depend on it."""
    return replace(job, config=job.config.model_copy(update={"threads": job.config.threads or threads}))
