"""Keeps each mover's cells and identity from frame to frame."""

from collections import deque
from itertools import count
from math import hypot

import numpy as np

from dynvo.clusters import Flow
from dynvo.evidence import Evidence
from dynvo.frame import Frame
from dynvo.lens import Lens
from dynvo.motions import undo
from dynvo.native import kernels
from dynvo.objects import grouping, odds, proof
from dynvo.objects.bodies import Bodies
from dynvo.objects.motion import measure
from dynvo.objects.reports import Reports
from dynvo.objects.shape import fit_boxes
from dynvo.objects.surfaces import Surfaces
from dynvo.objects.tracks import NONE, new_tracks, steps
from dynvo.result import STATIC, UNKNOWN, MovingObject

MEMORY = 1.5  # seconds for which a mover out of sight keeps its id
MOST_PAST = 30  # frames


class ObjectTracker:
    def __init__(self, frame: Frame, lens: Lens) -> None:
        self.lens, self.reports = lens, Reports()
        self.tracks, self.serials = new_tracks(range(0), frame.time), range(0)
        self.new_ids = count()
        self.down = np.array([0.0, 1, 0])  # in the world: the first camera's, until some ground is seen
        self.past: deque[tuple[Frame, np.ndarray]] = deque(maxlen=MOST_PAST)
        self.coast(frame)
        self.past.append((frame, np.eye(4)))

    def coast(self, frame: Frame) -> None:
        """With no camera motion to compare with, nothing can be said to move or to stand."""
        self.odds = np.full(len(frame.points), odds.UNSEEN, np.float32)
        self.rows = np.full(len(frame.points), NONE)  # each cell's track
        self.frame, self.interval, self.judged = frame, 0.0, False
        self.past.clear()

    def expected(self, frame: Frame, before: np.ndarray, world: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Motions from this camera into the previous, the world's first, and which each cell should have."""
        previous, interval, tracks = self.frame, frame.time - self.frame.time, self.tracks
        if not len(tracks):
            return world[None], np.zeros(len(frame.points), int)
        centres = tracks["centre"] + tracks["velocity"] * (frame.time - tracks["seen"])[:, None]
        motions = undo(steps(tracks, centres, interval) @ before) @ before @ world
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
        self, flow: Flow, evidence: Evidence, belief: np.ndarray, step: np.ndarray, pose: np.ndarray
    ) -> None:
        """`step` is the camera's motion, from this one into the previous."""
        frame, previous, before = flow.frame, self.frame, pose @ undo(step)
        self.frame, self.interval, self.judged = frame, frame.time - previous.time, True
        # The past is placed by the steps since, which a correction of the pose does not disturb.
        shift = before @ undo(self.past[-1][1]) if self.past else None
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
                tracks, bodies, surfaces, found, [self.past[-1], self.past[0]], pose, evidence.roughness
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
        motions = undo(steps(self.tracks, self.tracks["centre"], self.interval) @ before) @ pose
        telling, told = np.empty(len(carried), np.float32), (evidence.residual, evidence.roughness)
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

    def tracked(self) -> np.ndarray:
        """Whether each cell is in a track, proven or not."""
        return self.rows != NONE

    def ids(self) -> np.ndarray:
        """Each cell's mover's id, or 0."""
        return np.append(self.tracks["id"], 0)[self.rows]

    def labels(self) -> np.ndarray:
        """Each cell's id, or STATIC, or UNKNOWN while it is suspect."""
        ids, sure = self.ids(), (self.rows == NONE) & self.judged
        return np.where(ids > 0, ids, np.where(sure, STATIC, UNKNOWN)).astype(np.uint16)

    def report(self) -> list[MovingObject]:
        return self.reports.movers(self.tracks, self.frame.time, self.interval)
