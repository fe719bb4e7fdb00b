"""Everything that a run writes: the result files, the recording and the static map."""

from contextlib import ExitStack
from functools import cached_property
from time import monotonic
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from dynvo.imaging.lens import Lens
from dynvo.result import Internals, Result
from dynvo.results import ResultWriter, layout
from dynvo.results.cloud import StaticMap
from dynvo.results.ply import ply_bytes

if TYPE_CHECKING:
    from dynvo.odometry import Odometry
    from dynvo.viewer.recorder import Recorder


class Tracked(NamedTuple):
    image: np.ndarray
    source: str  # its file or message
    result: Result
    internals: Internals


class Outputs:
    def __init__(
        self, writer: ResultWriter, lens: Lens, static_map: bool, watched: bool, patience: float
    ) -> None:
        """Rows are written every `patience` seconds, since many at once are cheaper."""
        self.writer, self.lens, self.watched, self.patience = writer, lens, watched, patience
        self.map = StaticMap(lens) if static_map else None
        self.waiting: list[tuple[Result, str]] = []  # and their sources
        self.due = 0.0

    @cached_property
    def recorder(self) -> "Recorder":
        """Rerun is slow to load, so it waits until the first pose is written."""
        from dynvo.viewer.recorder import Recorder

        return Recorder(self.writer.folder.grow(layout.RECORDING), self.lens, self.watched)

    def add(self, step: Tracked) -> None:
        self.waiting.append((step.result, step.source))
        if monotonic() >= self.due:
            self._write_rows()
        self.recorder.add(step.image, step.result, step.internals)
        if self.map:
            self.map.add(step.image, step.result)

    def finish(self, odometry: "Odometry", state: str, summary: dict[str, Any], voxel: float | None) -> None:
        poses, submaps, hindsight, writer = (
            odometry.poses(),
            odometry.submaps(),
            odometry.hindsight(),
            self.writer,
        )
        with ExitStack() as ending:
            ending.callback(self.recorder.finish, poses)  # even if the other files cannot be finished
            self._write_rows()
            writer.finish(poses, submaps, hindsight, summary)
            if self.map:
                upright = writer.summary["gravity"] is not None
                T_map_world = writer.summary["T_level_world"] if upright else np.eye(4)
                cloud = self.map.cloud(
                    T_map_world @ writer.T_camera_tracked @ poses, submaps, hindsight.labels, voxel
                )
                comments = f"voxel_size {cloud.voxel:.6g}", f"world {'level' if upright else 'camera'}"
                writer.folder.replace({layout.MAP: ply_bytes(cloud.vertices, *comments)})
                writer.update(
                    {
                        "map": {
                            "points": len(cloud.vertices),
                            "voxel_m": cloud.voxel,
                            "T_map_world": T_map_world,
                        }
                    }
                )
            writer.update({"state": state})  # last, so that only a whole folder says "complete"

    def _write_rows(self) -> None:
        steps, self.waiting, self.due = self.waiting, [], monotonic() + self.patience
        if steps:
            self.writer.add([result for result, _ in steps], [source for _, source in steps])
