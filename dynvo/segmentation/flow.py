"""The scene flow of a frame's cells. Every motion here takes this frame's points into the previous camera."""

import numpy as np

from dynvo.direct.frame import Frame
from dynvo.runtime.native import kernels, threads
from dynvo.sceneflow.architecture import CUES
from dynvo.sceneflow.maps import Step

FLOW_SHARE = 0.04  # of the flow's length: blur, rolling shutters and errors of depth grow with it
TABLE_ROWS = 13  # see csrc/tracking/flow.h


class Flow:
    """The network's answer in metres and working pixels, for the N cells of a frame."""

    def __init__(self, step: Step, scale: float, frame: Frame, previous: Frame) -> None:
        self.frame, self.previous, count = frame, previous, len(frame.points)
        self.interval = frame.time - previous.time
        field, target, confidence, self.embedding = step.by_cell()
        self.field, self.table = np.empty((count, 7), np.float32), np.empty((TABLE_ROWS, count), np.float32)
        # The previous frame's cell where each was, and whether it shows the same surface.
        self.origin, self.traced = np.empty(count, int), np.empty(count, bool)
        outputs = self.field, self.table, self.origin, self.traced
        kernels.read_flow(
            frame.view,
            previous.view,
            field,
            target,
            confidence,
            scale,
            (frame.noise.flow, FLOW_SHARE),
            *outputs,
            threads(),
        )
        self.confidence = self.table[-1]

        # Other threads compare the patches while the static cluster is chosen.
        self._cues = np.empty((1, *frame.grid, CUES), np.float32)
        images = (m[None] for view in (frame, previous) for m in (view.grey, view.inverse_depth))
        given = (
            self.field.reshape(1, *frame.grid, 7),
            *images,
            frame.camera.intrinsics[None].astype(np.float32),
        )
        self._comparing = kernels.Background(
            [kernels.later.compare_patches(*given, self._cues, 0)], threads()
        )

    def patch_cues(self) -> np.ndarray:
        """N×CUES: how each cell's own motion carries its pixels into the previous frame."""
        self._comparing.wait()
        return self._cues.reshape(-1, CUES)

    def carry(self, values: np.ndarray, otherwise: float) -> np.ndarray:
        """The previous frame's cells' values, on the cells that their surfaces have reached."""
        return np.where(self.traced, values.take(self.origin), otherwise)

    def fit(self, start: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The motion that best explains the cells, by their weights and confidence."""
        motion = start.copy()
        kernels.fit_weighted(self.frame.view, self.table, weights, motion)
        return motion

    def fit_groups(self, starts: np.ndarray, groups: np.ndarray, priors: np.ndarray) -> np.ndarray:
        """K×4×4. Each cell is in one of the groups, or none; `priors` are the information of the starts."""
        motions = starts.copy()
        kernels.fit_groups(self.frame.view, self.table, groups, priors, motions)
        return motions
