"""The run loop. One thread decodes ahead and another writes behind, so that the caller's only tracks."""

from collections import Counter
from collections.abc import Callable, Generator
from contextlib import ExitStack, closing
from dataclasses import asdict
from itertools import chain
from pathlib import Path
from threading import Event
from time import perf_counter
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np

from dynvo.datasets import Frame, Sequence
from dynvo.errors import ConfigError, InputError
from dynvo.evaluation import score_folder
from dynvo.geometry.se3 import is_rigid
from dynvo.imaging.lens import Lens
from dynvo.result import Result
from dynvo.results import ResultWriter, layout
from dynvo.results.cloud import StaticMap
from dynvo.results.folder import OutputFolder
from dynvo.runtime.queues import Behind, read_ahead
from dynvo.viewer import Recorder, Window, has_display

if TYPE_CHECKING:
    from dynvo.odometry import Odometry


def track_sequence(
    sequence: Sequence,
    odometry: "Odometry",
    out: Path | str,
    *,
    masks: bool = False,
    static_map: bool = False,
    view: bool = False,
    overwrite: bool = False,
    on_frame: Callable[[Result], None] = lambda result: None,
    stop: Event | None = None,
) -> dict[str, Any]:
    """Track with a fresh `odometry`, write the results to `out`, score them, and return the summary.

    Setting `stop` ends the run after the current frame. However it ends, the finished frames are kept.
    """
    folder, truth, mount = OutputFolder(out), sequence.truth(), odometry.config.camera_to_body
    if mount and not is_rigid(np.array(mount)):
        raise ConfigError(
            "camera_to_body must be a rotation with a translation as its last column, above 0 0 0 1"
        )
    planned = layout.run_files(masks, static_map, bool(truth), bool(mount), plots=False)
    folder.check(layout.run_files(), planned, overwrite)
    notes = list(sequence.notes)
    watched = view and has_display()
    if view and not watched:
        notes.append("there is no display for the viewer")

    started, state = perf_counter(), "failed"
    seconds: list[float] = []
    # With no core to spare, decoding and writing would stall the threads that track. So they take turns.
    bursts = cv2.getNumberOfCPUs() == 2 and not sequence.live and odometry.config.threads != 1
    with closing(_tracked(sequence, odometry, seconds, bursts)) as tracked, ExitStack() as ending:
        first = next(tracked)  # input that fails at once leaves `out` as it was
        ending.enter_context(folder.locked()).clear(layout.run_files(), planned, overwrite)
        about = {
            "sequence": sequence.name,
            "camera": asdict(sequence.camera),
            "rectified": bool(sequence.rectifier),
        }
        writer = ResultWriter(folder, about | odometry.describe(), masks, mount)
        if truth:
            writer.keep_truth(truth)
        recorder = Recorder(folder.grow(layout.RECORDING), sequence.camera, watched)
        window = Window(recorder.path) if watched else None
        if window:
            ending.callback(window.finish)

        shape, pixels = first[0].image.shape, odometry.config.working_pixels
        cloud = StaticMap(Lens(sequence.camera, shape, pixels)) if static_map else None

        def write(image: np.ndarray, result: Result) -> None:
            writer.add(sequence.physical(result))
            recorder.add(image, result)
            if cloud:
                cloud.add(image, result)

        try:
            with closing(Behind(write, bursts)) as behind:
                for frame, result in chain([first], tracked):
                    behind.submit(frame.image, result)
                    on_frame(result)
                    if stopped := bool(stop and stop.is_set()):
                        break
            state = "interrupted" if stopped else "complete"
        except KeyboardInterrupt:
            state = "interrupted"
            raise
        finally:
            if window and window.process.poll():
                notes.append("the viewer failed; the recording is not affected")
            report = {
                "state": state,
                "frames": len(writer.rows),
                "statuses": Counter(row.status for row in writer.rows),
                "objects": len({mover.id for row in writer.rows for mover in row.objects}),
                "absent_files": sequence.absent,
                "unreadable": sequence.unreadable,
                **({"dropped_frames": sequence.dropped} if sequence.live else {}),
                "notes": notes,
                "seconds": perf_counter() - started,
                "tracking_fps": len(seconds) / sum(seconds),
                "tracking_ms": {f"p{p}": 1000 * np.percentile(seconds, p) for p in (50, 99)},
            }
            poses = odometry.poses()
            ending.callback(recorder.finish, poses)  # even if the other files cannot be finished
            physical, backdated = poses, odometry.backdated()
            if rectifier := sequence.rectifier:
                physical = rectifier.poses(poses)
                backdated = {time: list(map(rectifier.mover, movers)) for time, movers in backdated.items()}
            writer.finish(physical, odometry.describe() | report, backdated)
            if cloud:
                turn = rectifier.turn.T if rectifier else np.eye(4)
                folder.replace({layout.MAP: cloud.ply(turn @ poses)})
        return writer.summary | {"scores": score_folder(folder, None, plots=False) if truth else {}}


def _tracked(
    sequence: Sequence, odometry: "Odometry", seconds: list[float], bursts: bool
) -> Generator[tuple[Frame, Result], None, None]:
    for frame in sequence if sequence.live else read_ahead(sequence, bursts):  # live frames would go stale
        start = perf_counter()
        try:
            result = odometry.track(frame.image, depth=frame.depth, right=frame.right, time=frame.time)
        except InputError as error:
            raise InputError(f"{frame.source}: {error}") from None
        seconds.append(perf_counter() - start)
        yield frame, result
