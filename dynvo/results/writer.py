"""A result folder, written as the run goes and replaced at its end with the adjusted poses."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dynvo.datasets.truth import Truth
from dynvo.geometry.se3 import to_rows
from dynvo.result import MovingObject, Result
from dynvo.results import files, layout
from dynvo.results.folder import OutputFolder
from dynvo.results.rows import Formatter, Row, tum_line

HEADINGS = {
    layout.TUM: "",
    layout.KITTI: "",
    layout.LABELS: "",
    layout.OBJECTS: ",".join(layout.OBJECT_COLUMNS) + "\n",
    layout.FRAMES: ",".join(layout.FRAME_COLUMNS) + "\n",
}


class ResultWriter:
    def __init__(
        self,
        folder: OutputFolder,
        summary: dict[str, Any],
        masks: bool = False,
        camera_to_body: ArrayLike | None = None,
    ) -> None:
        self.folder, self.masks = folder, masks
        self.summary = {"format": layout.FORMAT_VERSION, "state": "running"} | summary
        self.rows: list[Row] = []
        self.formatter = Formatter(None if camera_to_body is None else np.array(camera_to_body))
        for name in HEADINGS:
            folder.grow(name)
        self._replace_all([])

    def keep_truth(self, truth: Truth) -> None:
        """So that the folder can be scored without the data set."""
        path = "".join(map(tum_line, truth.times, to_rows(truth.poses)))
        contents = {layout.TRUE_CAMERA: path.encode()}
        if truth.objects is not None:
            table = truth.objects.to_csv(index=False, float_format="%.6f")
            contents[layout.TRUE_OBJECTS] = table.encode()
        self.folder.replace(contents)

    def add(self, result: Result) -> None:
        metres, radians = np.sqrt(np.diag(result.covariance).reshape(2, 3).sum(1))
        sigma = np.array([metres, np.degrees(radians)])
        row = Row(len(self.rows), result.time, result.pose.copy(), result.status, sigma, result.objects)
        if self.masks:
            self.folder.replace({layout.mask_name(row.frame): files.png(result.labels)})
        self.folder.append({name: text for name, text in self.formatter.lines(row).items() if text})
        self.rows.append(row)

    def finish(
        self,
        adjusted: np.ndarray,
        summary: dict[str, Any],
        backdated: Mapping[float, list[MovingObject]] = {},
    ) -> None:
        """`adjusted` has a pose for every frame added, and may have more. `backdated` is by time."""
        self.summary |= summary
        rows: list[Row] = []
        for row, pose in zip(self.rows, adjusted, strict=False):
            correction = pose @ np.linalg.inv(row.pose)
            movers = {mover.id: mover for mover in [*backdated.get(row.time, []), *row.objects]}
            rows.append(
                replace(row, pose=pose, objects=[movers[id].moved(correction) for id in sorted(movers)])
            )
        self._replace_all(rows)

    def _replace_all(self, rows: list[Row]) -> None:
        texts = defaultdict(list, {name: [heading] for name, heading in HEADINGS.items()})
        for lines in map(Formatter(self.formatter.camera_to_body).lines, rows):
            for name, text in lines.items():
                texts[name].append(text)
        contents = {name: "".join(parts).encode() for name, parts in texts.items()}
        self.folder.replace(contents | {layout.SUMMARY: files.json_bytes(self.summary)})
