"""Tracks a generated clip, and keeps what the mover models were told beside what is true."""

from collections import defaultdict
from contextlib import suppress
from itertools import pairwise

import numpy as np
from scipy.special import expit

from dynvo.config import Config
from dynvo.direct.frame import Frame
from dynvo.errors import InputError
from dynvo.geometry.pinhole import backproject, project
from dynvo.geometry.se3 import inverse, to_vector
from dynvo.objects.cell_cues import CUES
from dynvo.objects.models import Weights
from dynvo.odometry import Odometry
from dynvo.scenes.clips import Clip, Shot
from dynvo.scenes.scene import View
from dynvo.training.movers.teacher import Teacher, cell_truth

Recording = dict[str, np.ndarray]
CELL_ARRAYS = "cues", "sources", "weights", "share", "numbers", "travelled"
# In a row of "claims", "pairs" or "tracks", the features follow whether it is true, and how much it counts.
TRUTH, WEIGHT, FEATURES = 0, 1, 2
CLAIMS_KEPT = 200  # about so many of a frame's, at most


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
    def __init__(self, teacher: Teacher) -> None:
        self.teacher, self.tracker = teacher, teacher.tracker
        self.travelled = np.zeros(teacher.numbers)  # by mover, as `apparent_step` has it
        self.rows: dict[str, list[np.ndarray]] = defaultdict(list)

    def add(self, before: View, view: View, T_previous_camera: np.ndarray) -> None:
        """`T_previous_camera` is as it was estimated."""
        assert self.tracker.cells
        frame, cues = self.tracker.frame, self.tracker.cells.cues
        share, numbers = cell_truth(frame, self.teacher.labels)
        for number in np.unique(numbers[share > 0]):
            self.travelled[number] += min(apparent_step(frame, before, view, number), 100)
        error = to_vector(inverse(T_previous_camera) @ inverse(before.pose) @ view.pose)
        pixels = frame.camera.fx * np.linalg.norm(error * np.repeat([1 / view.typical_depth, 1], 3))
        if pixels > 2 and share.mean() > 0.25:  # the camera has followed a mover, so the cues mean nothing
            share[:] = -1
        else:
            self._add_associations()
            self._add_tracks(share, self.travelled[numbers] > 1)
        self.teacher.note_tracks()
        arrays = cues.values[..., :CUES], cues.sources, cues.weights, share, numbers, self.travelled[numbers]
        for name, values in zip(CELL_ARRAYS, arrays, strict=True):
            self.rows[name].append(values.astype(np.float16 if values.dtype.kind == "f" else np.int16)[None])

    def _add_associations(self) -> None:
        teacher = self.teacher
        if pairs := self.tracker.pairs:
            self.rows["pairs"].append(
                np.column_stack([*teacher.true_pairs(pairs), pairs.features]).astype(np.float32)
            )
        if claims := self.tracker.claims:
            # A sample, in which those that were misjudged are likelier and count less each.
            same, weights = teacher.true_claims(claims)
            chance = (
                (0.1 + np.abs(expit(teacher.claim_odds) - same)) * 4 * CLAIMS_KEPT / (CLAIMS_KEPT + len(same))
            )
            rows = np.column_stack([same, weights / np.minimum(chance, 1), claims.features])
            self.rows["claims"].append(rows[teacher.rng.random(len(same)) < chance].astype(np.float16))

    def _add_tracks(self, share: np.ndarray, has_moved: np.ndarray) -> None:
        if sightings := self.tracker.sightings:
            moving, seen = sightings.bodies.mean(np.column_stack([share, share * has_moved])).T
            plain = (moving < 0.3) | (moving > 0.5) & (seen > 0.3)
            rows = np.column_stack([moving > 0.5, np.ones(len(moving)), sightings.features])
            self.rows["tracks"].append(rows[plain].astype(np.float32))


def record(clip: Clip, weights: Weights) -> Recording:
    """Up to where the camera is lost. CELL_ARRAYS have a row for each frame after the first."""
    odometry = Odometry(clip.camera, Config(device="cpu", threads=1, loops=False))
    tracker, movers = odometry._objects, int(clip.scene.numbers.max())
    tracker.models = teacher = Teacher(weights, tracker, movers, seed=len(clip.scene.numbers))
    recorder = Recorder(teacher)

    def tracked(shot: Shot) -> tuple[View, np.ndarray]:
        teacher.labels = shot.labels
        return shot.view, odometry.track(shot.image, shot.depth, shot.right, shot.time).pose

    with suppress(InputError):  # a pair that is too poor to show its order
        for (before, last), (view, pose) in pairwise(map(tracked, clip)):
            if not tracker.cells:
                break
            recorder.add(before, view, inverse(last) @ pose)
    return {name: np.concatenate(rows) for name, rows in recorder.rows.items()}
