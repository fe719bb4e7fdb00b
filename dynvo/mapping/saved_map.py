"""The map as a few arrays, with no picture in them. docs/maps.md describes each."""

from typing import NamedTuple, Self

import numpy as np

from dynvo.localisation.corners import STATIC_ABOVE, Corners
from dynvo.localisation.covisibility import Link, view_change, view_variance
from dynvo.localisation.keyframe import MIN_SUPPORT, Keyframe, Query
from dynvo.localisation.keyframes import IDENTITY, Keyframes
from dynvo.localisation.localiser import Localiser

UNKNOWN_PLACE = np.diag([1e6] * 3 + [np.pi**2] * 3)  # the covariance of a run's start within a loaded map
WEIGHT, VARIANCE = 3, 4  # columns of a sample


class SavedMap(NamedTuple):
    T_world_keyframe: np.ndarray
    submaps: np.ndarray
    inverse_depths: np.ndarray
    downs: np.ndarray
    sample_counts: np.ndarray
    corner_counts: np.ndarray
    link_pairs: np.ndarray
    link_poses: np.ndarray
    link_informations: np.ndarray
    sample_points: np.ndarray
    sample_values: np.ndarray
    corner_points: np.ndarray
    corner_descriptors: np.ndarray

    @classmethod
    def of(cls, keyframes: Keyframes, downs: dict[int, np.ndarray]) -> Self:
        count, links = len(keyframes.submaps), keyframes.graph.links
        samples = [np.empty((0, 8), np.float32)] * count
        corners = [Corners(np.empty((0, 3), np.float32), np.empty((0, 32), np.uint8))] * count
        for number, keyframe in keyframes.kept.items():
            if keyframe.weight >= MIN_SUPPORT:
                samples[number], corners[number] = (
                    _static_samples(keyframes, keyframe),
                    keyframe.find_corners(),
                )
        rows = np.concatenate(samples)
        rows[:, VARIANCE] **= 0.5  # which float16 can hold
        return cls(
            keyframes.T_world_keyframe.copy(),
            np.unique(keyframes.submaps, return_inverse=True)[1],
            keyframes.inverse_depths,
            np.array([downs.get(number, np.zeros(3)) for number in range(count)]),
            np.array([len(own) for own in samples]),
            np.array([len(own.points) for own in corners]),
            np.array(list(links), int).reshape(-1, 2),
            np.reshape([link.T_first_second for link in links.values()], (-1, 4, 4)),
            np.reshape([link.information for link in links.values()], (-1, 6, 6)),
            rows[:, :3],
            rows[:, 3:].astype(np.float16),
            *map(np.concatenate, zip(*corners, strict=True)),
        )

    def restore(self, localiser: Localiser) -> dict[int, np.ndarray]:
        """Into a localiser that is new, and starts in a submap of its own. Returns `downs`."""
        keyframes = localiser.keyframes
        keyframes.T_world_keyframe, keyframes.submaps = self.T_world_keyframe.copy(), self.submaps.copy()
        keyframes.inverse_depths = self.inverse_depths
        inverse_depths = self.inverse_depths[self.link_pairs[:, 0]]
        lengths = view_change(self.link_poses, inverse_depths).tolist()
        variances = view_variance(np.linalg.inv(self.link_informations), inverse_depths).tolist()
        for (first, second), *link in zip(
            self.link_pairs.tolist(), self.link_poses, self.link_informations, lengths, variances, strict=True
        ):
            keyframes.graph.add((first, second), Link(*link))
        rows = np.hstack([self.sample_points, self.sample_values], dtype=np.float32)
        rows[:, VARIANCE] **= 2
        parts = (
            np.split(rows, self.sample_counts.cumsum()[:-1]),
            *(
                np.split(a, self.corner_counts.cumsum()[:-1])
                for a in (self.corner_points, self.corner_descriptors)
            ),
        )
        for number, (samples, *corners) in enumerate(zip(*parts, strict=True)):
            if len(samples):
                weight = float(samples[:, WEIGHT].sum())
                keyframe = Keyframe(number, samples, None, -np.inf, weight, np.zeros(6), Corners(*corners))
                keyframes.kept[number] = keyframe
        for _ in range(self.submaps.max() + 1):
            localiser.submaps.start(IDENTITY, UNKNOWN_PLACE)
        return {number: down for number, down in enumerate(self.downs) if down.any()}


def _static_samples(keyframes: Keyframes, keyframe: Keyframe) -> np.ndarray:
    """As a global shutter would have shown them, since the next camera's may differ."""
    samples = keyframe.samples
    if snapshot := keyframe.snapshot:
        at_rest = Query(snapshot.frame(), snapshot.weights, np.zeros(6))
        samples = keyframes.place_samples([keyframe], at_rest, keyframes.T_world_keyframe[keyframe.number])[0]
    return samples[samples[:, WEIGHT] > STATIC_ABOVE]
