"""Finds the movers in each frame, and keeps their cells and ids from frame to frame."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count

import numpy as np

from dynvo.depth.intake import Measurement
from dynvo.direct.frame import Frame
from dynvo.geometry.se3 import inverse
from dynvo.objects import association, lifetime, masks, models
from dynvo.objects.appearance import colour_bins, learn_colours
from dynvo.objects.backtracking import trace_back
from dynvo.objects.bodies import Bodies
from dynvo.objects.cell_cues import describe_cells
from dynvo.objects.cells import Cells
from dynvo.objects.claims import Claims, describe_claims
from dynvo.objects.expected import expected_cells, expected_in
from dynvo.objects.grouping import Parts, claim_at_rest, moving_cells
from dynvo.objects.history import History
from dynvo.objects.motion import measure
from dynvo.objects.shape import Ground, enclosed, fit_boxes
from dynvo.objects.track_cues import Sightings, compare, describe_tracks
from dynvo.objects.tracks import FIRST_FRAME, NONE, REFUTED, Moment, joined, length, new_tracks, put
from dynvo.result import STATIC, UNKNOWN, Mask, MovingObject
from dynvo.segmentation.segmenter import Segmentation
from dynvo.segmentation.surfaces import Surfaces

FIRST_WORLD_TIME = 0.25  # seconds before which no track gets an id: the first world may be a bus, or dirt
FALSE_WORLD_TIME = 1.0  # seconds that such a world may have lasted when it is found out
LOOK_BACK, MOST_PAST = 0.29, 30  # seconds to the old frame that a frame is compared with; frames


class ObjectTracker:
    # What the four models were told of the newest frame, if anything. Training reads these.
    cells: Cells | None
    claims: Claims | None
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
        measurement.lens.way_back  # noqa: B018  now, or it would delay the first frame with a mover
        self.coast(measurement, frame)
        first = self._previous(np.eye(4))
        self.runs = masks.one_run(measurement.lens, NONE)
        if measurement.ignored is not None:
            pixels = masks.draw(first, measurement, self.tracks["label"])
            self.runs = masks.encode(frame, measurement.lens, pixels, measurement.original)
        self.past.append(first)

    def coast(self, measurement: Measurement, frame: Frame) -> None:
        """With no camera motion to compare with, nothing can be said to move or to stand."""
        self.measurement, self.frame, self.rows = measurement, frame, np.full(len(frame.points), NONE)
        self.runs = masks.one_run(measurement.lens, masks.UNUSED)
        self.cells = self.claims = self.pairs = self.sightings = None
        self.tenure = np.zeros(len(frame.points), np.float32)
        self.past.clear()

    def disown(self) -> None:
        """The world of the last frames was a mover, so what seemed to move in them did not."""
        self.history.forget_since(self.frame.time - FALSE_WORLD_TIME)
        self.tracks, self.rows = self.tracks[:0], np.full_like(self.rows, NONE)

    def predict(
        self, frame: Frame, T_world_previous: np.ndarray, T_previous_camera: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Motions from this camera into the previous, the world's first, and which each cell should have."""
        if not len(self.tracks):
            return T_previous_camera[None], np.zeros(len(frame.points), int)
        previous = (
            self.past[-1] if self.past else self._previous(inverse(self.T_world_odom) @ T_world_previous)
        )
        motions, numbers = expected_cells(
            self.tracks, frame, previous, previous.T_odom_camera @ T_previous_camera
        )
        return np.concatenate([T_previous_camera[None], motions]), numbers

    def _previous(self, T_odom_camera: np.ndarray) -> Moment:
        """The last frame, at this pose."""
        return Moment(self.frame, 0, T_odom_camera, self.T_world_odom, self.rows, (0, 0, 0))

    @contextmanager
    def looking(self, measurement: Measurement, segmentation: Segmentation) -> Iterator[None]:
        """Judges the frame's cells beside the block, for `update`. That needs only the static cluster."""
        frame, past = segmentation.flow.frame, self.past
        while len(past) > 1 and frame.time - past[1].frame.time > LOOK_BACK:
            past.popleft()
        old, T_old_camera = self.frame, segmentation.static.alignment.motion
        if past:
            old, T_old_odom = past[0].frame, inverse(past[0].T_odom_camera)
            T_old_camera = T_old_odom @ past[-1].T_odom_camera @ T_old_camera
        surfaces = Surfaces(frame, segmentation.static.belief)
        before = self.cells and (self.cells.cues.drift, self.cells.state)
        cues, call = describe_cells(segmentation, surfaces, measurement.sigma, old, T_old_camera, before)
        with self.models.judging_cells(cues, [call]) as (output,):
            yield
        self.cells = Cells.of(segmentation, surfaces, cues, output)

    def update(
        self, measurement: Measurement, T_previous_camera: np.ndarray, T_world_camera: np.ndarray
    ) -> None:
        cells = self.cells
        assert cells
        frame, lens = cells.surfaces.frame, measurement.lens
        T_odom_camera = self._advance(T_previous_camera, T_world_camera)
        self.measurement, self.frame = measurement, frame
        self.claims = self.pairs = self.sightings = None
        self.ground.learn(cells.surfaces.plane, T_odom_camera)

        self.rows, self.runs = np.full(len(frame.points), NONE), masks.one_run(lens, NONE)
        if len(self.tracks) or cells.log_odds.max() > 0:
            bins = colour_bins(measurement, frame)
            self._group(cells, bins, T_odom_camera)
        self.tenure = self.claims.tenure_of(self.rows) if self.claims else 0 * self.tenure
        now = Moment(
            frame, measurement.interval, T_odom_camera, self.T_world_odom, self.rows, cells.surfaces.plane
        )
        if (any_shown := self.rows.max() > NONE) or measurement.ignored is not None:
            pixels = masks.draw(now, measurement, self.tracks["label"])
            with masks.encoding(frame, lens, pixels, measurement.original) as runs:
                if any_shown:
                    self._measure(Bodies(now, pixels, lens), now, cells, bins)
            self.runs = runs()
            for earlier in trace_back(self.tracks, now, self.past, lens):
                self.history.add_earlier(*earlier)
        self._review()
        self.past.append(now._replace(rows=self.rows))

    def _advance(self, T_previous_camera: np.ndarray, T_world_camera: np.ndarray) -> np.ndarray:
        """Chains the camera's step onto the past, and gives T_odom_camera."""
        if not self.past:
            T_odom_previous = inverse(T_previous_camera @ inverse(T_world_camera) @ self.T_world_odom)
            self.past.append(self._previous(T_odom_previous))
        if self.frame.time == self.began:  # the second frame shows what stood still in the first
            self.history.undecided.discard(FIRST_FRAME)
        T_odom_camera = self.past[-1].T_odom_camera @ T_previous_camera
        self.T_world_odom = T_world_camera @ inverse(T_odom_camera)
        return T_odom_camera

    def _group(self, cells: Cells, bins: np.ndarray, T_odom_camera: np.ndarray) -> None:
        """Gives each moving cell to a track, old or new."""
        tracks, previous, measurement = self.tracks, self.past[-1], self.measurement
        expected = expected_in(tracks, self.frame.time, previous, T_odom_camera)
        self.claims = describe_claims(expected, cells, bins, previous.rows, self.tenure)
        claims = self.claims.table(self.models.judge_claims(self.claims.features), len(bins), len(tracks))
        if tracks["resting"].any():
            claim_at_rest(claims, tracks, cells, previous.rows, T_odom_camera)
        if (moving := moving_cells(cells, claims, measurement)).any():
            carried = cells.segmentation.flow.carry(previous.rows, NONE)
            parts = Parts(self.frame, moving, cells.links, claims, measurement.instances)
            self.pairs = association.describe_pairs(parts, expected, cells, bins, carried, claims)
            self._associate(self.pairs, carried, self.frame.measured & ~cells.surfaces.ground)

    def _associate(self, pairs: association.Pairs, carried: np.ndarray, solid: np.ndarray) -> None:
        """Gives each part to a track, old or new."""
        log_odds = self.models.judge_pairs(pairs.features)
        rows, self.affinities = association.assign(pairs, log_odds, self.tracks, solid, self.affinities)
        self.rows = np.array([*rows, NONE])[pairs.parts.of_cell]
        for part, host in association.absorbed(self.tracks, carried, self.rows):
            self.history.merge(*self.tracks["serial"][[part, host]].tolist())
            self.tracks["id"][part] *= self.tracks["established"][part]  # a mere limb is not waited for
        if (born := rows.max() + 1 - len(self.tracks)) > 0:
            self.serials = range(self.serials.stop, self.serials.stop + born)
            self.tracks = joined(self.tracks, new_tracks(self.serials, self.frame.time))
        self.tracks["label"] = 0
        given = (pairs.parts.labels > 0) & (rows != NONE)
        self.tracks["label"][rows[given]] = pairs.parts.labels[given]

    def _measure(self, bodies: Bodies, now: Moment, cells: Cells, bins: np.ndarray) -> None:
        """Updates the tracks in view: their looks, motions and boxes, and whether they really move."""
        tracks = self.tracks.take(bodies.rows)
        learn_colours(tracks, bodies.of_cell, bins)
        tracks["frames"] += 1
        found = measure(tracks, bodies, cells.segmentation.flow, self.past[-1].T_odom_camera, now)
        comparison = compare(tracks, bodies, found, now, self.past[-1], self.past[0])
        tracks["stopped"] = comparison.stopped & tracks["established"]
        slow = length(tracks["velocity"]) * now.interval < bodies.pixel
        if tracks["resting"].any():  # the cell network takes some frames to see that one has set off again
            slow |= tracks["resting"] & (bodies.mean(cells.log_odds[:, None])[:, 0] < 1)
        tracks["resting"] = tracks["stopped"] | slow & tracks["established"]
        gaps = fit_boxes(tracks, bodies, now, self.ground)
        tracks["time"], tracks["box"], tracks["cells"] = now.frame.time, bodies.boxes, bodies.cells
        tracks["carried"], tracks["drift"] = comparison.carried, bodies.mean(cells.cues.drift[:, :3])

        self.sightings = describe_tracks(tracks, bodies, comparison, gaps, cells)
        lifetime.believe(tracks, self.models.judge_tracks(self.sightings.features), bodies.pixel)
        put(self.tracks, bodies.rows, tracks)

    def _review(self) -> None:
        """Names the tracks that are confirmed, and drops those that are gone."""
        tracks, time = self.tracks, self.frame.time
        if not len(tracks):
            return
        shown, akin = (
            tracks["time"] == time,
            {(own, other) for (own, other), total in self.affinities.items() if own != other and total > 0},
        )
        akin.update(enclosed(tracks.compress(shown)) if np.count_nonzero(shown) > 1 else ())
        lifetime.note_akin(tracks, akin)
        if time - self.began > FIRST_WORLD_TIME:
            lifetime.name(tracks, time, akin, self.new_ids)
        if not (kept := lifetime.is_remembered(tracks, time, self.measurement.interval)).all():
            renumbered = np.concatenate([kept.cumsum() - 1, [masks.UNUSED, NONE]])
            self.rows, self.runs[1] = renumbered[self.rows], renumbered[self.runs[1]]
            self.tracks = tracks.compress(kept)

    def tracked_cells(self) -> np.ndarray:
        """Whether each cell is in a track, confirmed or not."""
        return self.rows != NONE

    def moving_cells(self) -> np.ndarray:
        return np.concatenate([(self.tracks["id"] > 0) | self.tracks["carried"], [False]])[self.rows]

    def report(self) -> tuple[list[MovingObject], Mask]:
        """The confirmed movers in view, in the world, and every pixel's label."""
        tracks, lens = self.tracks, self.measurement.lens
        if self.frame.time == self.began:
            return [], masks.as_mask(
                lens, np.where(self.runs == NONE, 0, self.runs), [UNKNOWN], [FIRST_FRAME]
            )
        columns = (tracks[name].tolist() for name in ("id", "confidence", "carried"))
        labels = [
            id or (STATIC if confidence < REFUTED and not carried else UNKNOWN)
            for id, confidence, carried in zip(*columns, strict=True)
        ]
        mask = masks.as_mask(lens, self.runs, labels, tracks["serial"].tolist())
        return self.history.add(tracks, self.past[-1], lens) if self.past else [], mask
