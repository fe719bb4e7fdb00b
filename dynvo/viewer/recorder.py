"""Writes the drawings to a Rerun file."""

from functools import cache
from itertools import chain
from pathlib import Path
from time import monotonic

import numpy as np
import rerun as rr

from dynvo.errors import OutputError
from dynvo.geometry.axes import level_world
from dynvo.imaging.lens import Lens
from dynvo.result import Internals, Result
from dynvo.results.layout import T_ROS_CAMERA
from dynvo.viewer import pictures, world
from dynvo.viewer.blueprint import blueprint
from dynvo.viewer.entries import Entries, Entry, Shown
from dynvo.viewer.live_map import LiveMap

WATCHED_PATIENCE, PATIENCE = 0.05, 0.5  # seconds between batches of frames
MOST_WAITING = 32
DETAIL_TIME = 0.08  # the least seconds between two frames whose depth and scene flow are shown
RELEVEL = 0.02  # radians by which gravity must move for the world to be stood up again


class Recorder:
    def __init__(self, path: Path, lens: Lens, watched: bool = False) -> None:
        """A `watched` file gets its frames sooner, in more bytes and more time."""
        self.path, self.lens = path, lens
        self.camera, self.movers, self.map = world.CameraDrawing(), world.MoverDrawing(), LiveMap(lens)
        self.waiting: list[Shown] = []
        self.pieces: list[Entry] = []  # what those add to the map
        self.last: list[Shown] = []  # the last frame that was sent, if any
        self.sent, self.start = 0, 0.0
        self.detailed = -np.inf  # the time of the last frame that was shown with those
        self.T_level_world: np.ndarray | None = None
        self.due, self.patience = 0.0, WATCHED_PATIENCE if watched else PATIENCE
        self.stream = rr.RecordingStream(
            "dynvo", batcher_config=rr.ChunkBatcherConfig.LOW_LATENCY() if watched else None
        )
        try:
            self.stream.save(path)
        except RuntimeError as error:
            raise OutputError(f"{path}: {error}") from None

    def add(self, image: np.ndarray, result: Result, internals: Internals) -> None:
        """Whatever needs no batch is done now, so that sending one does not hold tracking up."""
        picture = pictures.picture_of(image)
        self.pieces += self.map.grow(result, picture, len(self.waiting))
        self.waiting.append(pictures.reduce(picture, result, internals))
        if monotonic() >= self.due or len(self.waiting) == MOST_WAITING:
            self._send()

    def finish(self, adjusted: np.ndarray) -> None:
        if self.waiting:
            self._send()
        self._log(world.adjusted_path(adjusted), [], self.sent)
        self._log(self.map.follow(adjusted), self.last, self.sent - 1)
        try:
            self.stream.flush()
        except RuntimeError:  # it does not say why
            raise OutputError(f"{self.path}: could not be written to its end; is the disk full?") from None
        self.stream.disconnect()

    def _send(self) -> None:
        frames, self.waiting = self.waiting, []
        self._log(self._draw(frames), frames, self.sent)
        self.last, self.pieces = frames[-1:], []
        self.sent, self.due = self.sent + len(frames), monotonic() + self.patience

    def _draw(self, frames: list[Shown]) -> Entries:
        if not self.sent:
            yield from self._begin(frames[0])
        level = level_world(T_ROS_CAMERA, frames[-1].result.gravity)
        if self.T_level_world is None or np.abs(level - self.T_level_world).max() > RELEVEL:
            self.T_level_world = level
            yield Entry("world", rr.Transform3D(mat3x3=level[:3, :3]))
        yield from chain(pictures.pictures(frames, self.last), self._details(frames))
        yield from chain(self.camera.motion(frames), world.chase(frames, self.T_level_world))
        yield from chain(self.camera.new_keyframes(frames), self.camera.statuses(frames), self.pieces)
        if places := self.movers.changed(frames):
            yield from chain(self.movers.movers(frames, places), pictures.boxes(frames, places))

    def _details(self, frames: list[Shown]) -> Entries:
        places = []
        for place, frame in enumerate(frames):
            if (
                self.sent + place < 2 or frame.result.time > self.detailed + DETAIL_TIME
            ):  # the first has no flow
                places.append(place)
                self.detailed = frame.result.time
        if places:
            yield from pictures.depths(frames, places)
            yield from pictures.scene_flow(frames, places, described=self.sent > 1)

    def _begin(self, first: Shown) -> Entries:
        self.start, known = first.result.time, first.result.depth[first.result.depth > 0]
        far = float(min(np.quantile(known, [0.5, 0.95]) * [3, 1])) if known.size else 10  # metres in view
        self.stream.send_blueprint(blueprint(far))
        matrix, size = self.lens.given.matrix, self.lens.shape[::-1]
        frustum = rr.Pinhole(image_from_camera=matrix, resolution=size, image_plane_distance=far / 25)
        return chain(pictures.setting(first, far), world.setting(frustum))

    def _log(self, entries: Entries, frames: list[Shown], first: int) -> None:
        """`first` is the number of the first of these frames."""

        @cache
        def timelines(*places: int) -> list[rr.TimeColumn]:
            seconds = np.array([frames[place].result.time for place in places]) - self.start
            numbers = first + np.array(places)
            return [rr.TimeColumn("frame", sequence=numbers), rr.TimeColumn("time", duration=seconds)]

        for path, content, places in entries:
            if places is None:
                self.stream.log(path, content, static=True, strict=True)
            else:
                self.stream.send_columns(path, timelines(*places), content, strict=True)
