"""Finds the movers in each frame, and keeps their cells and ids from frame to frame."""

from collections import deque
from itertools import count

import numpy as np

from dynvo.depth.intake import Measurement
from dynvo.direct.frame import Frame
from dynvo.geometry.se3 import inverse
from dynvo.objects import association, masks, models
from dynvo.objects.appearance import colour_bins, learn_colours
from dynvo.objects.backtracking import trace_back
from dynvo.objects.bodies import Bodies
from dynvo.objects.cell_cues import STATE, Cues, describe_cells
from dynvo.objects.grouping import Parts, moving_cells
from dynvo.objects.history import History
from dynvo.objects.motion import measure
from dynvo.objects.shape import Ground, enclosed, fit_boxes, unit_boxes
from dynvo.objects.track_cues import Sightings, compare, describe_tracks
from dynvo.objects.tracks import (
    CONFIRMED,
    FIRST_FRAME,
    NONE,
    REFUTED,
    Moment,
    centres_at,
    length,
    new_tracks,
    steps,
)
from dynvo.result import STATIC, UNKNOWN, Mask, MovingObject
from dynvo.runtime.native import kernels
from dynvo.segmentation.segmenter import Segmentation
from dynvo.segmentation.surfaces import Surfaces

SURE_FRAMES = 8  # that confirm a mover, after which it stays one if it stops away from where it began
FIRST_WORLD_TIME = 0.25  # seconds before which no track gets an id: the first world may be a bus, or dirt
FALSE_WORLD_TIME = 1.0  # seconds that such a world may have lasted when it is found out
LEAST_FRAMES = 3  # in view before a track gets an id
MEMORY = 2.0  # seconds for which a mover out of sight keeps its id, if it was seen for a third of that
LOOK_BACK, MOST_PAST = 0.29, 30  # seconds to the old frame that a frame is compared with; frames


class ObjectTracker:
    # What the three models were told of the newest frame, if anything. Training reads these.
    cues: Cues | None
    pairs: association.Pairs | None
    sightings: Sightings | None

    def __init__(self) -> None:
        self.models, self.history, self.ground = models.Models(models.shipped()), History(), Ground()
        self.tracks, self.serials, self.new_ids = new_tracks(range(0), 0), range(FIRST_FRAME + 1), count()
        self.past: deque[Moment] = deque(maxlen=MOST_PAST)  # since the camera was last lost
        self.T_world_odom, self.affinities = np.eye(4), association.Affinities()

    @property
    def down(self) -> np.ndarray | None:
        """The ground's normal in the world, once some has been seen."""
        return self.T_world_odom[:3, :3] @ self.ground.down if self.ground.is_known else None

    def begin(self, measurement: Measurement, frame: Frame) -> None:
        self.began = frame.time
        self.coast(measurement, frame)
        first = Moment(frame, 0, np.eye(4), np.eye(4), self.rows, (0, 0, 0))
        _, self.runs = masks.draw(first, measurement, self.tracks["label"])
        self.past.append(first)

    def coast(self, measurement: Measurement, frame: Frame) -> None:
        """With no camera motion to compare with, nothing can be said to move or to stand."""
        self.measurement, self.frame, self.rows = measurement, frame, np.full(len(frame.points), NONE)
        self.runs = masks.one_run(measurement.lens, masks.UNUSED)
        self.cues = self.pairs = self.sightings = None
        self.state = np.zeros((len(frame.points), STATE), np.float32)
        self.past.clear()

    def disown(
        self,
    ) -> None:
        """The world of the last frames was a mover, so what seemed to move in them did not."""
        self.history.forget_since(self.frame.time - FALSE_WORLD_TIME)
        self.tracks, self.rows = self.tracks[:0], np.full_like(self.rows, NONE)

    def predict(
        self, frame: Frame, T_world_previous: np.ndarray, T_previous_camera: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Motions from this camera into the previous, the world's first, and which each cell should have."""
        previous, tracks, claims = self.frame, self.tracks, np.zeros(len(frame.points), int)
        if not len(tracks):
            return T_previous_camera[None], claims
        T_odom_previous = inverse(self.T_world_odom) @ T_world_previous
        T_odom_camera = T_odom_previous @ T_previous_camera
        moves = steps(tracks, centres_at(tracks, frame.time), frame.time - previous.time)
        maps = motions = inverse(moves @ T_odom_previous) @ T_odom_camera
        if not (shown := tracks["time"] == previous.time).all():  # the others may come back in their boxes
            maps = np.where(
                shown[:, None, None], motions, unit_boxes(tracks, frame.time, 1.3) @ T_odom_camera
            )
        kernels.claim_cells(frame.view, previous.view, self.rows, shown, maps, claims)
        return np.concatenate([T_previous_camera[None], motions]), claims

    def update(
        self,
        measurement: Measurement,
        segmentation: Segmentation,
        T_previous_camera: np.ndarray,
        T_world_camera: np.ndarray,
    ) -> None:
        frame = segmentation.flow.frame
        surfaces = Surfaces(frame, segmentation.static.belief)
        T_odom_camera = self._advance(frame, T_previous_camera, T_world_camera)
        self.measurement, self.frame, self.pairs, self.sightings = measurement, frame, None, None
        self.ground.learn(surfaces.plane, T_odom_camera)

        old, previous = self.past[0], self.past[-1]
        T_old_camera = inverse(old.T_odom_camera) @ T_odom_camera
        self.cues = cues = describe_cells(
            segmentation, surfaces, measurement.sigma, old.frame, T_old_camera, self.cues, self.state
        )
        self.state, log_odds, links = self.models.judge_cells(cues)
        moving = moving_cells(log_odds, cues, measurement, surfaces, self.tracks, previous, T_odom_camera)

        self.rows = np.full(len(moving), NONE)
        if moving.any():
            carried = segmentation.flow.carry(previous.rows, NONE)
            parts = Parts(frame, moving, links, carried, self.tracks["id"], measurement.instances)
            bins = colour_bins(measurement, frame, parts.cells)
            self.pairs = association.describe_pairs(
                parts, self.tracks, carried, bins, cues.drift, segmentation, T_odom_camera
            )
            solid = frame.measured & ~surfaces.ground
            self._associate(self.pairs, carried, solid)
        now = Moment(frame, measurement.interval, T_odom_camera, self.T_world_odom, self.rows, surfaces.plane)
        pixels, self.runs = masks.draw(now, measurement, self.tracks["label"])
        if (self.rows != NONE).any():
            bodies = Bodies(now, pixels, measurement.lens)
            tracks = self.tracks[bodies.rows]
            learn_colours(tracks, bodies.of_cell[parts.cells], bins)
            self._measure(tracks, bodies, now, segmentation, surfaces, cues, log_odds)
            self.tracks[bodies.rows] = tracks
            for earlier in trace_back(self.tracks, now, self.past, measurement.lens):
                self.history.add_earlier(*earlier)
        self._review()
        self.past.append(now._replace(rows=self.rows))

    def _advance(self, frame: Frame, T_previous_camera: np.ndarray, T_world_camera: np.ndarray) -> np.ndarray:
        """Chains the camera's step onto the past, and gives T_odom_camera."""
        if not self.past:
            T_odom_previous = inverse(T_previous_camera @ inverse(T_world_camera) @ self.T_world_odom)
            self.past.append(Moment(self.frame, 0, T_odom_previous, self.T_world_odom, self.rows, (0, 0, 0)))
        if self.frame.time == self.began:  # the second frame shows what stood still in the first
            self.history.undecided.discard(FIRST_FRAME)
        while len(self.past) > 1 and frame.time - self.past[1].frame.time > LOOK_BACK:
            self.past.popleft()
        T_odom_camera = self.past[-1].T_odom_camera @ T_previous_camera
        self.T_world_odom = T_world_camera @ inverse(T_odom_camera)
        return T_odom_camera

    def _associate(self, pairs: association.Pairs, carried: np.ndarray, solid: np.ndarray) -> None:
        """Gives each part to a track, old or new."""
        log_odds = self.models.judge_pairs(pairs.features)
        rows, self.affinities = association.assign(pairs, log_odds, self.tracks, solid, self.affinities)
        self.rows = np.append(rows, NONE)[pairs.parts.of_cell]
        for part, host in association.absorbed(self.tracks, carried, self.rows):
            self.history.merge(*self.tracks["serial"][[part, host]].tolist())
            self.tracks["id"][part] *= self.tracks["established"][part]  # a mere limb is not waited for
        if (born := rows.max() + 1 - len(self.tracks)) > 0:
            self.serials = range(self.serials.stop, self.serials.stop + born)
            self.tracks = np.append(self.tracks, new_tracks(self.serials, self.frame.time))
        self.tracks["label"] = 0
        given = (pairs.parts.labels > 0) & (rows != NONE)
        self.tracks["label"][rows[given]] = pairs.parts.labels[given]

    def _measure(
        self,
        tracks: np.ndarray,
        bodies: Bodies,
        now: Moment,
        segmentation: Segmentation,
        surfaces: Surfaces,
        cues: Cues,
        log_odds: np.ndarray,
    ) -> None:
        """Updates the tracks in view, in place: their motions, their boxes, and whether they really move."""
        tracks["frames"] += 1
        found = measure(tracks, bodies, segmentation.flow, self.past[-1].T_odom_camera, now)
        comparison = compare(tracks, bodies, found, now, self.past[-1], self.past[0])
        tracks["stopped"] = comparison.stopped & tracks["established"]
        slow = length(tracks["velocity"]) * now.interval < bodies.pixel
        tracks["resting"] = tracks["stopped"] | slow & tracks["established"]
        gaps = fit_boxes(tracks, bodies, now, self.ground)
        tracks["time"], tracks["box"], tracks["cells"] = now.frame.time, bodies.boxes, bodies.cells
        tracks["carried"] = comparison.carried

        self.sightings = describe_tracks(
            tracks, bodies, comparison, gaps, segmentation, surfaces, cues, log_odds
        )
        confidence = self.models.judge_tracks(self.sightings.features)
        tracks["sure_frames"] += confidence > CONFIRMED
        left = length(tracks["travel"]) > 0.3 * tracks["size"].min(1) + 8 * bodies.pixel
        tracks["established"] |= (tracks["sure_frames"] >= SURE_FRAMES) & left & (tracks["id"] > 0)
        tracks["confidence"] = np.maximum(confidence, CONFIRMED * tracks["established"])

    def _review(self) -> None:
        """Names the tracks that are confirmed, and drops those that are gone."""
        tracks, time = self.tracks, self.frame.time
        if not len(tracks):
            return
        shown, confidence = tracks["time"] == time, tracks["confidence"]
        tracks["id"][shown & (confidence < REFUTED)] = 0
        due = shown & (tracks["id"] == 0) & (confidence > CONFIRMED) & (tracks["frames"] >= LEAST_FRAMES)
        due &= (tracks["sure_frames"] > 1) & (time - self.began > FIRST_WORLD_TIME)  # one frame can be a blur
        akin = {(own, other) for own, other in self.affinities if own != other}
        akin.update(enclosed(tracks[shown]) if shown.sum() > 1 else ())
        self.history.note_akin(akin)
        for row in np.flatnonzero(due & ~tracks["carried"]):
            elders = tracks["serial"][(tracks["id"] > 0) | (np.arange(len(tracks)) < row)].tolist()
            if not any((tracks["serial"][row], other) in akin for other in elders):  # it may yet join one
                tracks["id"][row] = next(self.new_ids) % (UNKNOWN - 1) + 1
        memory = np.minimum(MEMORY, 3 * tracks["frames"] * self.measurement.interval)
        if not (kept := shown | (tracks["id"] > 0) & (time - tracks["time"] < memory)).all():
            renumbered = np.append(np.cumsum(kept) - 1, [masks.UNUSED, NONE])
            self.rows, self.runs[1], self.tracks = (
                renumbered[self.rows],
                renumbered[self.runs[1]],
                tracks[kept],
            )

    def tracked_cells(self) -> np.ndarray:
        """Whether each cell is in a track, confirmed or not."""
        return self.rows != NONE

    def moving_cells(self) -> np.ndarray:
        return np.append((self.tracks["id"] > 0) | self.tracks["carried"], False)[self.rows]

    def report(self) -> tuple[list[MovingObject], Mask]:
        """The confirmed movers in view, in the world, and every pixel's label."""
        tracks, lens = self.tracks, self.measurement.lens
        if self.frame.time == self.began:
            return [], masks.as_mask(
                lens, np.where(self.runs == NONE, 0, self.runs), [UNKNOWN], [FIRST_FRAME]
            )
        doubtful = np.where((tracks["confidence"] < REFUTED) & ~tracks["carried"], STATIC, UNKNOWN)
        mask = masks.as_mask(
            lens, self.runs, np.where(tracks["id"] > 0, tracks["id"], doubtful), tracks["serial"]
        )
        return self.history.add(tracks, self.past[-1], lens) if self.past else [], mask
