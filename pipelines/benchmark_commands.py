"""The sections of benchmark.py that time the command line, each command in a process of its own."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter, sleep
from timeit import timeit
from typing import NamedTuple

import cv2
import numpy as np
import psutil

from dynvo import Odometry, open_sequence
from dynvo.results import load_results
from dynvo.results.rows import tum_text
from dynvo.scenes.demo import demo_scene

Rows = Iterator[tuple[str, float]]
RATE, RENDERED = 30, 100


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float  # the main process's peak
    first_pose: float  # seconds


def cost(*arguments: object, poses: Path | None = None) -> Cost:
    """Of a dynvo command. `poses` is a file that it writes."""
    command, own = [sys.executable, "-m", "dynvo", *map(str, arguments)], psutil.Process()
    began, before, first, memory = perf_counter(), sum(own.cpu_times()[2:4]), 0.0, 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(OSError, psutil.Error):
                memory = max(memory, psutil.Process(process.pid).memory_info().rss)
                if poses and not first and poses.stat().st_size:
                    first = perf_counter() - began
            sleep(0.02)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return Cost(perf_counter() - began, sum(own.cpu_times()[2:4]) - before, memory / 2**20, first)


def recording(folder: Path, count: int, size: tuple[int, int] = (480, 640)) -> str:
    """Writes the demo's scene in TUM's layout, played forward and back. Gives its --intrinsics."""
    scene = demo_scene(1, size)
    for kind in ("rgb", "depth", "rendered"):
        (folder / kind).mkdir(parents=True)
    for k in range(min(count, RENDERED + 1)):
        view = scene.render(k / RATE)
        cv2.imwrite(str(folder / f"rendered/{k}.jpg"), view.image[..., ::-1])
        cv2.imwrite(str(folder / f"rendered/{k}.png"), (5000 * view.depth).astype(np.uint16))
    shown = RENDERED - np.abs(np.arange(count) % (2 * RENDERED) - RENDERED)
    for kind, suffix in (("rgb", "jpg"), ("depth", "png")):
        for k, rendered in enumerate(shown):
            (folder / f"{kind}/{k}.{suffix}").hardlink_to(folder / f"rendered/{rendered}.{suffix}")
        (folder / f"{kind}.txt").write_text(
            "".join(f"{k / RATE:.6f} {kind}/{k}.{suffix}\n" for k in range(count))
        )
    poses = np.array([scene.pose(k / RATE) for k in range(RENDERED + 1)])
    (folder / "groundtruth.txt").write_text(tum_text(np.arange(count) / RATE, poses[shown]))
    return f"--intrinsics={','.join(map(str, scene.camera.intrinsics))}"


def commands() -> Rows:
    yield "dynvo --help: ms", 1000 * min(cost("--help").seconds for _ in range(5))
    with TemporaryDirectory() as name:
        data, out = Path(name) / "data", Path(name) / "out"
        intrinsics = recording(data, count := 600)
        run = cost("run", data, intrinsics, f"--out={out}", poses=out / "camera.tum")
        yield "dynvo run: seconds to the first pose", run.first_pose
        yield "dynvo run: peak memory, MB", run.megabytes
        each = (
            1000
            * (run.seconds - cost("run", data, intrinsics, f"--out={name}/short", "--stop=2").seconds)
            / (count - 2)
        )
        yield "dynvo run, 640×480: ms for each further frame", each
        yield "the same over `track` alone", each / _tracking_ms(data)
        yield "run.rrd: kB a frame", (out / "run.rrd").stat().st_size / 1000 / count
        yield (
            "dynvo flow, 10 pairs: seconds",
            cost("flow", data, intrinsics, "--stop=11", f"--out={name}/flow").seconds,
        )
        yield "dynvo demo: seconds", cost("demo", "--no-view", f"--out={name}/demo").seconds
        for to, path in (("nerfstudio", "nerf"), ("colmap", "colmap"), ("video", "video.mp4")):
            yield (
                f"dynvo export to {to}, {count} frames: seconds",
                cost("export", out, f"--to={to}", f"--out={name}/{path}").seconds,
            )


def _tracking_ms(data: Path) -> float:
    sequence = open_sequence(data, demo_scene().camera.intrinsics)
    odometry, frames = Odometry(sequence.camera), list(sequence)
    began = perf_counter()
    for frame in frames:
        odometry.track(frame.image, frame.depth, time=frame.time)
    return 1000 * (perf_counter() - began) / len(frames)


def jobs() -> Rows:
    for inputs, count in ((2, 1000), (8, 100)):
        with TemporaryDirectory() as name:
            intrinsics = recording(data := Path(name) / "data", count)
            serial, parallel = (
                cost("run", *[data] * inputs, intrinsics, f"--out={name}/{jobs}", f"--jobs={jobs}").seconds
                for jobs in (1, 2)
            )
            yield f"{inputs} inputs of {count} frames: seconds in turn", serial
            yield f"{inputs} inputs of {count} frames: speed-up of --jobs 2", serial / parallel


def growth() -> Rows:
    """The images are small, so that what grows with the number of frames shows."""
    size = 120, 160
    for count in (100, 10_000):
        with TemporaryDirectory() as name:
            data, out = Path(name) / "data", Path(name) / "out"
            lines = {
                "run --map": ("run", data, recording(data, count, size), f"--out={out}", "--map"),
                "eval": ("eval", out),
            }
            for to in ("nerfstudio", "colmap", "open3d", "mcap", "video"):
                lines[f"export to {to}"] = (
                    "export",
                    out,
                    f"--to={to}",
                    f"--out={name}/{to}{'.mp4' * (to == 'video')}",
                )
            for what, line in lines.items():
                spent = cost(*line)
                yield f"{what}, {count} frames: CPU seconds", spent.cpu_seconds
                yield f"{what}, {count} frames: peak MB", spent.megabytes
            opening = partial(open_sequence, data, demo_scene(1, size).camera.intrinsics)
            yield f"open_sequence, {count} frames: seconds", timeit(opening, number=1)
            yield f"load_results, {count} frames: seconds", timeit(partial(load_results, out), number=1)


def training() -> Rows:
    with TemporaryDirectory() as name:
        spent = cost("train", "lite", "--minutes=1", "--device=cpu", f"--out={name}")
    yield "dynvo train lite, for a minute: seconds in all", spent.seconds
    yield "the same: peak MB", spent.megabytes
