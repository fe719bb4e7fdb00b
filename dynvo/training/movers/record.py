"""Tracks a generated clip, and keeps what the mover models were told beside what is true."""

from collections import defaultdict
from contextlib import suppress
from itertools import pairwise

import numpy as np

from dynvo.config import Config
from dynvo.direct.frame import Frame
from dynvo.errors import InputError
from dynvo.geometry.pinhole import backproject, project
from dynvo.geometry.se3 import inverse, to_vector
from dynvo.objects import ObjectTracker
from dynvo.objects.cell_cues import CUES
from dynvo.objects.models import Models, Weights
from dynvo.odometry import Odometry
from dynvo.scenes.clips import Clip
from dynvo.scenes.scene import View

Recording = dict[str, np.ndarray]
CELL_ARRAYS = "cues", "sources", "weights", "share", "numbers", "travelled"
# In a row of "tracks" or "pairs", the features follow whether it is true, and how much it counts.
TRUTH, WEIGHT, FEATURES = 0, 1, 2


def cell_truth(frame: Frame, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each cell: the share of its pixels that move, and the mover that has most of them."""
    count, numbers = len(frame.points), int(labels.max()) + 2
    votes = np.bincount((frame.owners * numbers + labels).ravel(), minlength=count * numbers)
    votes = votes.reshape(count, numbers)
    return votes[:, 1:].sum(1) / np.maximum(votes.sum(1), 1), votes[:, 1:].argmax(1) + 1


def apparent_step(frame: Frame, before: View, view: View, number: int) -> float:
    """How far a mover's points have gone since the last view, in pixels and sigmas of depth."""
    v, u = (4 * index for index in np.nonzero(view.labels[::4, ::4] == number))
    if not len(u):
        return 0
    points = backproject(frame.camera, u, v, 1 / view.depth[v, u])
    back = inverse(view.pose) @ before.movers[number] @ inverse(view.movers[number]) @ view.pose
    apart = project(frame.camera, back, points) - project(frame.camera, np.eye(4), points)
    return float(np.median(np.linalg.norm(apart.T / (1, 1, 2 * frame.noise.inverse_depth), axis=1)))


class Recorder:
    def __init__(self, tracker: ObjectTracker, movers: int) -> None:
        self.tracker, self.travelled = tracker, np.zeros(movers + 2)  # by mover, as `apparent_step` has it
        self.identities: dict[int, np.ndarray] = defaultdict(lambda: np.zeros(movers + 2))  # votes, by serial
        self.rows: dict[str, list[np.ndarray]] = defaultdict(list)

    def add(self, before: View, view: View, labels: np.ndarray, T_previous_camera: np.ndarray) -> None:
        """`T_previous_camera` is as it was estimated."""
        frame, cues = self.tracker.frame, self.tracker.cues
        assert cues
        share, numbers = cell_truth(frame, labels)
        for number in np.unique(numbers[share > 0]):
            self.travelled[number] += apparent_step(frame, before, view, number)
        error = to_vector(inverse(T_previous_camera) @ inverse(before.pose) @ view.pose)
        pixels = frame.camera.fx * np.linalg.norm(error * np.repeat([1 / view.typical_depth, 1], 3))
        if pixels > 2 and share.mean() > 0.25:  # the camera has followed a mover, so the cues mean nothing
            share[:] = -1
        else:
            owners = np.where(share > 0.5, numbers, 0)
            self._add_pairs(owners)
            self._add_tracks(owners, share, self.travelled[numbers] > 1)
        arrays = cues.values[..., :CUES], cues.sources, cues.weights, share, numbers, self.travelled[numbers]
        for name, values in zip(CELL_ARRAYS, arrays, strict=True):
            self.rows[name].append(values.astype(np.float16 if values.dtype.kind == "f" else np.int16)[None])

    def _add_pairs(self, owners: np.ndarray) -> None:
        if pairs := self.tracker.pairs:
            parts = pairs.parts
            of_part = parts.histogram(owners[parts.cells], len(self.travelled)).argmax(1)[pairs.numbers]
            of_track = np.array([self.identities[serial].argmax() for serial in pairs.serials.tolist()], int)
            same = np.where(of_part + of_track > 0, of_part == of_track, pairs.carried > 0.3)  # phantoms last
            weights = np.sqrt(parts.sizes[pairs.numbers].clip(0, 100) * (pairs.track_cells / 20).clip(0, 1))
            self.rows["pairs"].append(np.column_stack([same, weights, pairs.features]).astype(np.float32))

    def _add_tracks(self, owners: np.ndarray, share: np.ndarray, has_moved: np.ndarray) -> None:
        if sightings := self.tracker.sightings:
            for body, serial in enumerate(sightings.serials.tolist()):
                votes = np.bincount(owners[sightings.bodies.of_cell == body], minlength=len(self.travelled))
                self.identities[serial] = 0.6 * self.identities[serial] + votes
            moving, seen = sightings.bodies.mean(np.column_stack([share, share * has_moved])).T
            plain = (moving < 0.3) | (moving > 0.5) & (seen > 0.3)
            rows = np.column_stack([moving > 0.5, np.ones(len(moving)), sightings.features])
            self.rows["tracks"].append(rows[plain].astype(np.float32))


def record(clip: Clip, weights: Weights) -> Recording:
    """Up to where the camera is lost. CELL_ARRAYS have a row for each frame after the first."""
    odometry = Odometry(clip.camera, Config(device="cpu", threads=1))
    odometry._objects.models = Models(weights)
    recorder = Recorder(odometry._objects, clip.scene.numbers.max())
    tracked = ((shot, odometry.track(shot.image, shot.depth, shot.right, shot.time)) for shot in clip)
    with suppress(InputError):  # a pair that is too poor to show its order
        for (before, last), (shot, result) in pairwise(tracked):
            if not recorder.tracker.cues:
                break
            recorder.add(before.view, shot.view, shot.labels, inverse(last.pose) @ result.pose)
    return {name: np.concatenate(rows) for name, rows in recorder.rows.items()}
