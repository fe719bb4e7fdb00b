"""The run loop. Other threads decode ahead and write behind, so that the caller's only tracks."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import asdict
from importlib import import_module
from itertools import chain
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Any, Protocol

import cv2
import numpy as np

from dynvo.datasets import Frame, Sequence
from dynvo.errors import ConfigError, InputError
from dynvo.geometry.se3 import is_rigid
from dynvo.imaging.lens import Lens
from dynvo.pipeline.decoding import frames_ahead
from dynvo.pipeline.outputs import Outputs, Tracked
from dynvo.result import Result
from dynvo.results import ResultWriter, layout
from dynvo.results.folder import OutputFolder
from dynvo.results.surface import check_voxel
from dynvo.runtime.process import trim_heap
from dynvo.runtime.queues import Behind, Bursts
from dynvo.viewer.window import Window, has_display

if TYPE_CHECKING:
    from dynvo.odometry import Odometry

ROW_PATIENCE = 0.2  # seconds between writes to the result files


class Flag(Protocol):
    """An Event, of threads or of processes."""

    def is_set(self) -> bool: ...


def track_sequence(
    sequence: Sequence,
    odometry: "Odometry",
    out: Path | str,
    *,
    masks: bool = False,
    static_map: bool = False,
    voxel: float | None = None,
    view: bool = False,
    overwrite: bool = False,
    save_map: Path | str | None = None,
    on_frame: Callable[[Result], None] = lambda result: None,
    stop: Flag | None = None,
    about: dict[str, Any] | None = None,
) -> dict[str, Any]:
    """Track with a fresh `odometry`, write the results to `out`, score them, and return the summary.

    Setting `stop` ends the run after the current frame. However it ends, the finished frames are kept.
    `voxel` is the static map's spacing in metres. `about` is added to the summary.
    """
    folder, mount, notes = OutputFolder(out), odometry.config.camera_to_body, []
    try:
        truth = sequence.truth()
    except InputError as error:
        truth = None
        notes.append(f"the ground truth was not used: {error}")
    if mount and not is_rigid(np.array(mount)):
        raise ConfigError(
            "camera_to_body must be a rotation with a translation as its last column, above 0 0 0 1"
        )
    check_voxel(voxel)
    planned = layout.run_files(masks, static_map, bool(truth), bool(mount), plots=False)
    folder.check(layout.run_files(), planned, overwrite)
    watched = view and has_display()
    notes += ["there is no display for the viewer"] * (view and not watched)

    seconds: list[float] = []
    # With no core to spare, decoding and writing would stall the threads that track. So they take turns.
    threads = odometry.describe()["threads"]
    bursts = Bursts(threads) if not sequence.live and 1 < threads >= cv2.getNumberOfCPUs() else None
    behind, frames = bursts or Behind(), frames_ahead(sequence, threads, bursts)
    if sequence.live:  # a recording can wait for Rerun to load after its first pose, but a camera cannot
        import_module("dynvo.viewer.recorder")
    with closing(frames), ExitStack() as ending:
        tracked = _tracked(frames, odometry, seconds)
        first = next(tracked)  # input that fails at once leaves `out` as it was
        ending.enter_context(folder.locked()).clear(layout.run_files(), planned, overwrite)
        summary = {
            "sequence": sequence.name,
            "camera": asdict(sequence.camera),
            "calibration": sequence.calibration,
            "rectified": bool(sequence.rectifier),
        }
        summary |= (about or {}) | odometry.describe()
        writer = ResultWriter(folder, summary, masks, mount, sequence.rectifier)
        if truth:
            writer.keep_truth(truth)
        lens = Lens(sequence.camera, first.image.shape, odometry.config.working_pixels)
        outputs = Outputs(writer, lens, static_map, watched, 0 if sequence.live else ROW_PATIENCE)
        outputs.add(first)
        started, state, sound = perf_counter(), "failed", True
        window = Window(outputs.recorder.path) if watched else None
        if window:
            ending.callback(window.finish)
        try:
            with closing(behind):
                for step in chain([first], tracked):
                    if step is not first:
                        behind.submit(outputs.add, step)
                    on_frame(step.result)
                    if stopped := bool(stop and stop.is_set()):
                        break
            state = "interrupted" if stopped else "complete"
        except KeyboardInterrupt:  # perhaps in the middle of a frame, which leaves the map unsound
            state, sound = "interrupted", False
            raise
        finally:
            trim_heap()  # the libraries that the rest loads cannot use the frames' memory
            if sound:
                odometry.refine()
            if window and window.process.poll():
                notes.append("the viewer failed; the recording is not affected")
            described = odometry.describe()
            report = {
                "absent_files": sequence.absent,
                "unreadable": sequence.unreadable,
                **({"dropped_frames": sequence.dropped} if sequence.live else {}),
                "notes": sequence.notes + described.get("notes", []) + notes,
                "seconds": perf_counter() - started,
                "tracking_fps": len(seconds) / sum(seconds),
                "tracking_ms": {f"p{p}": 1000 * np.percentile(seconds, p) for p in (50, 99)},
            }
            outputs.finish(odometry, state, described | report, voxel)
            if save_map and sound:
                odometry.save_map(save_map)
        if not truth:
            return writer.summary | {"scores": {}}
        from dynvo.evaluation.report import score_folder  # slow to load

        return score_folder(folder, plots=False).summary


def _tracked(frames: Iterable[Frame], odometry: "Odometry", seconds: list[float]) -> Iterator[Tracked]:
    for frame in frames:
        start = perf_counter()
        known = {"ignore": frame.ignore, "instances": frame.instances, "imu": frame.imu}
        try:
            result = odometry.track(frame.image, frame.depth, frame.right, frame.time, **known)
        except InputError as error:
            raise InputError(f"{frame.source}: {error}") from None
        seconds.append(perf_counter() - start)
        yield Tracked(frame.image, frame.source, result, odometry.internals())
