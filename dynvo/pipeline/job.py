"""One input's run, as plain data that another process or machine can carry out."""

import hashlib
import json
import os
import re
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dynvo.config import Config
from dynvo.datasets import Sequence
from dynvo.errors import OutputError, describe_error
from dynvo.pipeline.source import Source
from dynvo.results import layout
from dynvo.results.folder import OutputFolder
from dynvo.results.reader import read_summary

if TYPE_CHECKING:
    from dynvo.pipeline.run import Flag

Summary = dict[str, Any]


@dataclass(frozen=True)
class Job:
    source: Source
    config: Config
    out: Path
    masks: bool = False
    static_map: bool = False
    voxel: float | None = None
    view: bool = False
    overwrite: bool = False
    load_map: Path | None = None
    save_map: Path | None = None

    def run(
        self, sequence: Sequence, stop: "Flag | None" = None, on_frame: Callable[..., None] = lambda _: None
    ) -> Summary:
        """`sequence` is the source, opened."""
        from dynvo.odometry import Odometry  # these two are slow to load
        from dynvo.pipeline.run import track_sequence

        instances = self.source.options.get("instances")
        if instances and Path(instances).resolve() == (self.out / layout.MASKS).resolve():
            raise OutputError(f"{instances}: is an input, and would be replaced; give --out another folder")
        self._check_save_map()
        about = {"input": asdict(self.source), "fingerprint": self.fingerprint(sequence)}
        options = {
            name: getattr(self, name)
            for name in ("masks", "static_map", "voxel", "view", "overwrite", "save_map")
        }
        odometry = Odometry(sequence.camera, self.config, imu=sequence.imu, map=self.load_map)
        return track_sequence(
            sequence, odometry, self.out, on_frame=on_frame, stop=stop, about=about, **options
        )

    def attempt(self, stop: "Flag | None" = None) -> Summary:
        """As one of several: what is done is not done again, and a failure is only reported."""
        try:
            sequence = self.source.open()
            return self.done(sequence) or self.renewed(sequence).run(sequence, stop)
        except Exception as error:
            return failure(describe_error(error))

    def done(self, sequence: Sequence) -> Summary | None:
        """The summary of an earlier, complete run of this job, if its files are all there."""
        summary = read_summary(self.out)
        if self.overwrite or not self._is_same(sequence) or summary["state"] != "complete":
            return None
        folder = OutputFolder(self.out)
        whole = folder.is_whole(layout.run_files(plots=False)) and (
            not self.save_map or self.save_map.exists()
        )
        scored = "scores" in summary or not folder.owns(layout.TRUE_CAMERA)
        return summary | {"skipped_run": True} if scored and whole else None

    def renewed(self, sequence: Sequence) -> "Job":
        """It may replace what an earlier try of the same job left."""
        return replace(self, overwrite=self.overwrite or self._is_same(sequence))

    def _check_save_map(self) -> None:
        """Now, and not after hours of tracking. A map may replace the one that it extends."""
        from dynvo.mapping.map_file import is_map

        if not (path := self.save_map):
            return
        if not self.config.keyframes:
            raise OutputError("--save-map needs the setting keyframes")
        if path.parent.resolve() == self.out.resolve() and re.fullmatch(layout.run_files(), path.name):
            raise OutputError(f"{path}: is one of the run's own files; give --save-map another name")
        if path.exists() and not is_map(path):
            raise OutputError(f"{path}: exists and is not a dynvo map; give --save-map another name")
        extended = self.load_map and self.load_map.resolve() == path.resolve()
        if path.exists() and not (self.overwrite or extended):
            raise OutputError(f"{path}: exists; add --overwrite to replace it, or --load-map to extend it")
        folder = next(parent for parent in path.parents if parent.exists())
        if not (folder.is_dir() and os.access(folder, os.W_OK)):
            raise OutputError(f"{path}: {folder} is not a folder that can be written to")

    def _is_same(self, sequence: Sequence) -> bool:
        earlier = read_summary(self.out).get("fingerprint")
        return earlier is not None and earlier == self.fingerprint(sequence)

    def fingerprint(self, sequence: Sequence) -> str | None:
        """A digest of what decides the results, but for the images themselves. A live camera has none."""
        if sequence.live:
            return None
        options = self.source.options
        files = [self.config.weights, options.get("ignore", ""), *options.get("calibration", [])]
        files.append(self.load_map or "")
        facts = [version("dynvo"), asdict(self.source), asdict(sequence.camera), len(sequence)]
        facts += [
            self.config.model_dump(mode="json", exclude={"threads"}),
            self.masks,
            self.static_map,
            self.voxel,
        ]
        digest = hashlib.sha256(json.dumps(facts, default=str).encode())
        for name in filter(os.path.isfile, files):
            digest.update(Path(name).read_bytes())
        return digest.hexdigest()[:16]


def failure(message: str) -> Summary:
    return {"state": "failed", "error": message}


def limit_threads(count: int | None) -> None:
    """For the whole process. Call it while no other thread is in OpenCV."""
    if count:
        import cv2
        from threadpoolctl import threadpool_limits

        cv2.setNumThreads(count)
        threadpool_limits(count)
        os.environ["OMP_NUM_THREADS"] = str(count)  # for the kernels, and for torch if it loads later
