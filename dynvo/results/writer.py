"""A result folder, written as the run goes and replaced at its end with what is known by then."""

from collections import Counter
from dataclasses import replace
from typing import TYPE_CHECKING, Any
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
from numpy.typing import ArrayLike

from dynvo.datasets.rectification import Rectifier
from dynvo.datasets.truth import Truth
from dynvo.geometry.axes import in_axes, level_world
from dynvo.geometry.se3 import inverse
from dynvo.result import Mask, Result
from dynvo.results import files, layout
from dynvo.results.folder import OutputFolder
from dynvo.results.rows import HEADINGS, Formatter, body_texts, tum_text
from dynvo.results.spool import Spool
from dynvo.runtime.files import naming

if TYPE_CHECKING:
    from dynvo.objects import Hindsight

NO_PIXELS: dict[str, Any] = {"depth": np.empty((0, 0)), "mask": Mask.encode(np.zeros((1, 1), np.uint16))}


class ResultWriter:
    """Takes results as they were tracked. With a `rectifier`, the files have them for the physical camera."""

    def __init__(
        self,
        folder: OutputFolder,
        summary: dict[str, Any],
        masks: bool = False,
        camera_to_body: ArrayLike | None = None,
        rectifier: Rectifier | None = None,
    ) -> None:
        self.folder, self.masks, self.rectifier = folder, masks, rectifier
        self.summary: dict[str, Any] = {"format": layout.FORMAT_VERSION, "state": "running"} | summary
        self.T_body_camera = None if camera_to_body is None else np.array(camera_to_body, float)
        self.T_camera_tracked = rectifier.T_rectified_camera.T if rectifier else np.eye(4)
        self.results: list[Result] = []  # without their pixels
        self._images: list[str] = []
        self._live_masks = Spool[Mask](folder.path)
        self._formatter = Formatter(self.T_body_camera)
        for name in HEADINGS:
            folder.grow(name)
        self._replace(HEADINGS)

    def keep_truth(self, truth: Truth) -> None:
        """So that the folder can be scored without the data set."""
        contents = {layout.TRUE_CAMERA: tum_text(truth.times, truth.poses).encode()}
        if truth.objects is not None:
            contents[layout.TRUE_OBJECTS] = truth.objects.to_csv(index=False, float_format="%.6f").encode()
        self.folder.replace(contents)

    def add(self, results: list[Result], images: list[str]) -> None:
        """The next frames, and the file or message that each came from."""
        rows = [replace(result, frame=k, **NO_PIXELS) for k, result in enumerate(results, len(self.results))]
        for row, result in zip(rows, results, strict=True):
            self._live_masks.append(result.mask)
            if self.masks:
                self._write_mask(row.frame, result.labels)
        texts = self._formatter.texts(list(map(self._physical, rows)), images)
        self.folder.append({name: text for name, text in texts.items() if text})
        self.results += rows
        self._images += images

    def finish(
        self, poses: np.ndarray, submaps: ArrayLike, hindsight: "Hindsight", summary: dict[str, Any]
    ) -> None:
        """`poses` and `submaps` are the final ones of every frame that was added, and may go on past them."""
        results = []
        for live, pose, submap in zip(self.results, poses, np.ravel(submaps).tolist(), strict=False):
            T_final_live = pose @ inverse(live.pose)
            movers = sorted(hindsight.objects.get(live.time, []), key=lambda mover: mover.id)
            movers = [mover.moved(T_final_live) for mover in movers]
            results.append(self._physical(replace(live, pose=pose, submap=submap, objects=movers)))
        self.summary |= summary | self._describe(results)
        if not results:
            return
        texts = Formatter(self.T_body_camera).texts(results, self._images)
        texts = {name: HEADINGS.get(name, "") + text for name, text in texts.items()}
        if self.T_body_camera is not None:
            texts |= body_texts(results, self.T_body_camera, self.summary["T_level_world"])
        self._replace(texts)
        self.folder.remove({layout.track_name(id) for id in self._formatter.orientations} - texts.keys())
        self._finish_labels(hindsight)

    def update(self, summary: dict[str, Any]) -> None:
        self.summary |= summary
        self._replace({})

    def _describe(self, results: list[Result]) -> dict[str, Any]:
        gravity = next((result.gravity for result in reversed(results) if result.gravity is not None), None)
        T_body_camera = layout.T_ROS_CAMERA if self.T_body_camera is None else self.T_body_camera
        return {
            "frames": len(results),
            "statuses": Counter(result.status for result in results),
            "submaps": len({result.submap for result in results}),
            "objects": len({mover.id for result in results for mover in result.objects}),
            "gravity": gravity,
            "T_level_world": level_world(T_body_camera, gravity),
        }

    def _finish_labels(self, hindsight: "Hindsight") -> None:
        path = self.folder.grow(layout.LABELS)
        with naming(path), ZipFile(path, "w", ZIP_DEFLATED, compresslevel=1) as archive:
            for result, live in zip(self.results, self._live_masks, strict=False):
                final = hindsight.mask(result.time, live)
                with archive.open(f"{result.frame:06d}.npy", "w") as member:
                    np.save(member, np.array([final.labels, final.lengths], np.uint32))
                if self.masks and final is not live:
                    self._write_mask(result.frame, final.draw())

    def _physical(self, result: Result) -> Result:
        """As `Sequence.physical`, without its work on pixels."""
        if not self.rectifier:
            return result
        movers = list(map(self.rectifier.mover, result.objects))
        return replace(in_axes(replace(result, objects=[]), self.T_camera_tracked), objects=movers)

    def _write_mask(self, frame: int, labels: np.ndarray) -> None:
        labels = self.rectifier.labels(labels) if self.rectifier else labels
        self.folder.replace({layout.mask_name(frame): files.png(labels)})

    def _replace(self, texts: dict[str, str]) -> None:
        contents = {name: files.utf8(text) for name, text in texts.items()}
        self.folder.replace(contents | {layout.SUMMARY: files.json_bytes(self.summary)})
