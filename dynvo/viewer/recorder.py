"""Writes the drawing to a Rerun file."""

from functools import cache
from itertools import chain
from pathlib import Path
from time import monotonic

import numpy as np
import rerun as rr

from dynvo.camera import Camera
from dynvo.errors import OutputError
from dynvo.result import Result
from dynvo.viewer.blueprint import blueprint
from dynvo.viewer.drawing import Drawing, Entries, Sketch

WATCHED_PATIENCE, PATIENCE = 0.05, 0.5  # seconds between batches of frames
MOST_WAITING = 32


class Recorder:
    def __init__(self, path: Path, camera: Camera, watched: bool = False) -> None:
        """A `watched` file gets its frames sooner, in more bytes and more time."""
        self.path, self.drawing = path, Drawing(camera)
        self.waiting: list[Sketch] = []
        self.sent, self.start = 0, 0.0
        self.due, self.patience = 0.0, WATCHED_PATIENCE if watched else PATIENCE
        self.stream = rr.RecordingStream(
            "dynvo", batcher_config=rr.ChunkBatcherConfig.LOW_LATENCY() if watched else None
        )
        try:
            self.stream.save(path)
        except RuntimeError as error:
            raise OutputError(f"{path}: {error}") from None

    def add(self, image: np.ndarray, result: Result) -> None:
        if not self.sent and not self.waiting:
            self.start = result.time
            self._fix(self.drawing.setting(image, result))
            self.stream.send_blueprint(blueprint(self.drawing.far))
        self.waiting.append(self.drawing.sketch(image, result))
        if monotonic() >= self.due or len(self.waiting) == MOST_WAITING:
            self._send()

    def finish(self, adjusted: np.ndarray) -> None:
        if self.waiting:
            self._send()
        self._fix(self.drawing.adjusted_path(adjusted))
        try:
            self.stream.flush()
        except RuntimeError:  # it does not say why
            raise OutputError(f"{self.path}: could not be written to its end; is the disk full?") from None
        self.stream.disconnect()

    def _fix(self, entries: Entries) -> None:
        for path, content in entries:
            self.stream.log(path, content, static=True, strict=True)

    def _send(self) -> None:
        frames, drawing, first = self.waiting, self.drawing, self.sent
        self.waiting, self.sent, self.due = [], first + len(frames), monotonic() + self.patience
        times = np.array([frame.time for frame in frames]) - self.start

        @cache
        def timelines(*places: int) -> list[rr.TimeColumn]:
            at = np.array(places)
            return [rr.TimeColumn("frame", sequence=first + at), rr.TimeColumn("time", duration=times[at])]

        drawn = chain(drawing.pictures(frames), drawing.camera_motion(frames), drawing.objects(frames))
        for path, places, columns in drawn:
            self.stream.send_columns(path, timelines(*places), columns, strict=True)
