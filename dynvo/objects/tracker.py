"""Keeps each mover's cells and identity from frame to frame."""

from collections import deque
from itertools import count
from math import hypot

import numpy as np

from dynvo.depth.intake import Measurement
from dynvo.direct.frame import Frame
from dynvo.geometry.se3 import inverse
from dynvo.objects import grouping, odds, proof
from dynvo.objects.bodies import Bodies
from dynvo.objects.history import History
from dynvo.objects.motion import measure
from dynvo.objects.shape import fit_boxes
from dynvo.objects.tracks import NONE, new_tracks, steps
from dynvo.result import STATIC, UNKNOWN, Mask, MovingObject
from dynvo.runtime.native import kernels
from dynvo.segmentation.evidence import Evidence
from dynvo.segmentation.flow import Flow
from dynvo.segmentation.segmenter import Segmentation
from dynvo.segmentation.surfaces import Surfaces

MEMORY = 1.5  # seconds for which a mover out of sight keeps its id
MOST_PAST = 30  # frames


class ObjectTracker:
    def __init__(
        self,
    ) -> None:
        self.history = History()
        self.tracks, self.serials = new_tracks(range(0), 0), range(0)
        self.new_ids = count()
        self.down = np.array([0.0, 1, 0])  # in the world: the first camera's, until some ground is seen
        self.past: deque[tuple[Frame, np.ndarray]] = deque(maxlen=MOST_PAST)

    def begin(self, measurement: Measurement, frame: Frame) -> None:
        self.lens = measurement.lens
        self.coast(measurement, frame)
        self.past.append((frame, np.eye(4)))

    def coast(self, measurement: Measurement, frame: Frame) -> None:
        """With no camera motion to compare with, nothing can be said to move or to stand."""
        self.odds = np.full(len(frame.points), odds.UNSEEN, np.float32)
        self.rows = np.full(len(frame.points), NONE)  # each cell's track
        self.frame, self.interval, self.judged = frame, 0.0, False
        self.past.clear()

    def predict(self, frame: Frame, before: np.ndarray, world: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Motions from this camera into the previous, the world's first, and which each cell should have."""
        previous, interval, tracks = self.frame, frame.time - self.frame.time, self.tracks
        if not len(tracks):
            return world[None], np.zeros(len(frame.points), int)
        centres = tracks["centre"] + tracks["velocity"] * (frame.time - tracks["seen"])[:, None]
        motions = inverse(steps(tracks, centres, interval) @ before) @ before @ world
        shown, maps, claims = tracks["seen"] == previous.time, motions, np.empty(len(frame.points), int)
        if not shown.all():  # the others may come back into sight within their boxes
            whole = np.maximum(tracks["size"], np.outer(tracks["breadth"], [1, 0, 1]))
            boxes = np.zeros_like(motions)
            boxes[:, :3, :3] = tracks["axes"].mT / (0.75 * whole[..., None] + 1e-9)
            boxes[:, :3, 3:] = -boxes[:, :3, :3] @ centres[..., None]
            maps = np.where(shown[:, None, None], motions, boxes @ (before @ world))
        kernels.claim_cells(frame.view, previous.view, self.rows, shown, maps, claims)
        return np.concatenate([world[None], motions]), claims

    def update(
        self, measurement: Measurement, segmentation: Segmentation, step: np.ndarray, pose: np.ndarray
    ) -> None:
        """`step` is the camera's motion, from this one into the previous."""
        flow, evidence, belief = segmentation.flow, segmentation.static.evidence, segmentation.static.belief
        frame, previous, before = flow.frame, self.frame, pose @ inverse(step)
        self.frame, self.interval, self.judged = frame, frame.time - previous.time, True
        # The past is placed by the steps since, which a correction of the pose does not disturb.
        shift = before @ inverse(self.past[-1][1]) if self.past else None
        self.past = deque([(old, shift @ then) for old, then in self.past] or [(previous, before)], MOST_PAST)
        while len(self.past) > 1 and frame.time - self.past[1][0].time > proof.LOOK_BACK:
            self.past.popleft()
        surfaces = Surfaces(frame, belief)
        if surfaces.down is not None:
            self.down += 0.2 * (pose[:3, :3] @ surfaces.down - self.down)
            self.down /= hypot(*self.down)

        carried = flow.carry(self.rows, NONE)
        self.odds = odds.weigh(
            self.odds, flow, evidence, surfaces, self._telling(flow, evidence, carried, before, pose)
        )
        moving = self.odds > 0
        self.rows = np.full(len(moving), NONE)
        if (seeds := (self.odds > odds.SEED) & frame.measured).any() or (moving & (carried != NONE)).any():
            parts = surfaces.parts(moving, evidence.residual)
            self.rows = grouping.assign(frame, parts, carried, seeds, self.tracks)
        self.odds[moving & (self.rows == NONE)] *= odds.FADING
        if (last := self.rows.max()) != NONE:
            if (born := last + 1 - len(self.tracks)) > 0:
                self.serials = range(self.serials.stop, self.serials.stop + born)
                self.tracks = np.append(self.tracks, new_tracks(self.serials, frame.time))
            bodies = Bodies(frame, self.rows, self.lens)
            tracks = self.tracks[bodies.rows]
            found = measure(tracks, bodies, flow, previous, before, pose)
            fit_boxes(tracks, bodies, pose, self.down, frame.time, self.interval)
            proof.examine(
                tracks, bodies, surfaces, found, [self.past[-1], self.past[0]], pose, evidence.noise_scale
            )
            tracks["seen"], tracks["box"] = frame.time, bodies.boxes
            self.tracks[bodies.rows] = tracks
        self._review()
        self.past.append((frame, pose))

    def _telling(
        self, flow: Flow, evidence: Evidence, carried: np.ndarray, before: np.ndarray, pose: np.ndarray
    ) -> np.ndarray | float:
        """For each cell, from 0 to 1: whether its mover's motion differs enough from the world's to tell."""
        if not len(self.tracks):
            return 1
        motions = inverse(steps(self.tracks, self.tracks["centre"], self.interval) @ before) @ pose
        telling, told = np.empty(len(carried), np.float32), (evidence.residual, evidence.noise_scale)
        kernels.tell_apart(flow.frame.view, flow.table, *told, carried, motions, telling)
        return telling

    def _review(self) -> None:
        """Names the tracks that are proven, and drops those that are refuted or long gone."""
        tracks, time = self.tracks, self.frame.time
        if not len(tracks):
            return
        shown = tracks["seen"] == time
        refuted = shown & ~tracks["established"] & (tracks["proof"] < 0)
        kept = ~refuted & (shown | (tracks["id"] > 0) & (time - tracks["seen"] < MEMORY))
        for row in np.flatnonzero(shown & (tracks["id"] == 0) & (tracks["proof"] >= proof.LIKELY)):
            absent, named = np.flatnonzero(kept & ~shown), np.flatnonzero(kept & shown & (tracks["id"] > 0))
            if (which := grouping.host(tracks[row], tracks[named])) is not None:
                self.rows[self.rows == row], kept[row] = named[which], False
            elif (which := grouping.returning(tracks[row], tracks[absent])) is not None:
                for name in ("id", "proof", "established"):
                    tracks[name][row] = tracks[name][absent[which]]
                kept[absent[which]] = False
            elif tracks["proof"][row] >= proof.PROVEN:
                tracks["id"][row] = next(self.new_ids) % (UNKNOWN - 1) + 1
        self.odds[np.append(refuted, False)[self.rows]] = -1
        self.rows = np.append(np.where(kept, np.cumsum(kept) - 1, NONE), NONE)[self.rows]
        self.tracks = tracks[kept]

    def tracked_cells(self) -> np.ndarray:
        """Whether each cell is in a track, proven or not."""
        return self.rows != NONE

    def moving_cells(self) -> np.ndarray:
        return self.ids() > 0

    def ids(self) -> np.ndarray:
        """Each cell's mover's id, or 0."""
        return np.append(self.tracks["id"], 0)[self.rows]

    def labels(self) -> np.ndarray:
        """Each cell's id, or STATIC, or UNKNOWN while it is suspect."""
        ids, sure = self.ids(), (self.rows == NONE) & self.judged
        return np.where(ids > 0, ids, np.where(sure, STATIC, UNKNOWN)).astype(np.uint16)

    def report(self) -> tuple[list[MovingObject], Mask]:
        mask = Mask.encode(self.lens.labels_back(self.frame.paint(self.labels())))
        return self.history.add(self.tracks, self.frame.time, self.interval), mask
