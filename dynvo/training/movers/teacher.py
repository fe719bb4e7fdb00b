"""The true answers to what the tracker asks of its classifiers."""

from collections import defaultdict

import numpy as np

from dynvo.direct.frame import Frame
from dynvo.objects import ObjectTracker
from dynvo.objects.association import Pairs
from dynvo.objects.claims import Claims
from dynvo.objects.models import Models, Weights

IDENTITY_KEPT = 0.88  # of the votes for a track's true mover, a frame
# In such a share of a clip's frames the tracker gets the true pairs (DAgger), and so learns to keep tracks
# pure. Where it is left alone, it learns to mend them.
TOLD_SHARES, TOLD_ODDS = (0, 0, 0.3), 5.0


def cell_truth(frame: Frame, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each cell: the share of its pixels that move, and the mover that has most of them."""
    count, numbers = len(frame.points), int(labels.max()) + 2
    votes = np.bincount((frame.owners * numbers + labels).ravel(), minlength=count * numbers)
    votes = votes.reshape(count, numbers)
    return votes[:, 1:].sum(1) / np.maximum(votes.sum(1), 1), votes[:, 1:].argmax(1) + 1


class Teacher(Models):
    """Stands in for a tracker's models. Its answers come with how much each counts."""

    labels: np.ndarray  # of the frame that is being tracked
    owners: np.ndarray  # of its cells: a mover's number, or 0

    def __init__(self, weights: Weights, tracker: ObjectTracker, movers: int, seed: int) -> None:
        super().__init__(weights)
        self.tracker, self.rng, self.numbers = tracker, np.random.default_rng(seed), movers + 2
        self.told_share = self.rng.choice(TOLD_SHARES)
        self.votes: dict[int, np.ndarray] = defaultdict(lambda: np.zeros(self.numbers))  # by serial

    def judge_claims(self, features: np.ndarray) -> np.ndarray:
        """The first question of a frame, before the tracks change."""
        share, numbers = cell_truth(self.tracker.frame, self.labels)
        self.owners, self.cells = np.where(share > 0.5, numbers, 0), self.tracker.tracks["cells"].copy()
        votes = [self.votes[serial] for serial in self.tracker.tracks["serial"].tolist()]
        self.identities, self.purity = _majority(np.reshape(votes, (-1, self.numbers)))
        self.claim_odds = super().judge_claims(features)
        return self.claim_odds

    def judge_pairs(self, features: np.ndarray) -> np.ndarray:
        if self.tracker.pairs and self.rng.random() < self.told_share:
            return np.where(self.true_pairs(self.tracker.pairs)[0], TOLD_ODDS, -TOLD_ODDS)
        return super().judge_pairs(features)

    def true_claims(self, claims: Claims) -> tuple[np.ndarray, np.ndarray]:
        same = self.owners[claims.cells] == np.where(self.identities, self.identities, -1)[claims.rows]
        sizes = np.bincount(claims.rows, same, len(self.identities))
        return same, (np.sqrt(40 / (sizes + 1)).clip(0.5, 1.5) * self.purity)[claims.rows]

    def true_pairs(self, pairs: Pairs) -> tuple[np.ndarray, np.ndarray]:
        parts, votes = pairs.parts, np.zeros((pairs.parts.count + 1, self.numbers))  # the last is for NONE
        np.add.at(votes, (parts.of_cell, self.owners), 1)
        of_part, purity = (values[pairs.numbers] for values in _majority(votes))
        of_track = self.identities[pairs.rows]
        same = np.where(of_part + of_track > 0, of_part == of_track, pairs.carried > 0.3)  # phantoms last
        sizes = parts.sizes[pairs.numbers].clip(0, 100) * (self.cells[pairs.rows] / 20).clip(0, 1)
        return same, np.sqrt(sizes) * purity

    def note_tracks(self) -> None:
        """After a frame: learns which mover each track in view is on."""
        if sightings := self.tracker.sightings:
            for body, serial in enumerate(sightings.serials.tolist()):
                votes = np.bincount(self.owners[sightings.bodies.of_cell == body], minlength=self.numbers)
                self.votes[serial] = IDENTITY_KEPT * self.votes[serial] + votes


def _majority(votes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of each row: the number with most votes, and its share."""
    return votes.argmax(1), votes.max(1) / (votes.sum(1) + 1e-9)
