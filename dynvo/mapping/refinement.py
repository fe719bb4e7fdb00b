"""At the end of a run: links between keyframes that show the same things, now that loops say which do."""

from itertools import takewhile

import numpy as np

from dynvo.geometry.se3 import inverse
from dynvo.localisation.covisibility import view_change
from dynvo.localisation.keyframe import Query
from dynvo.localisation.keyframes import Keyframes

NEAR = 1  # a change of view
SHORT_WAY = 1  # along the links. These already place so near a keyframe better than a snapshot does
MAX_CORRECTION = 0.05  # radians, or that share of the scene's depth: more would be an unverified loop


def link_overlapping(keyframes: Keyframes) -> None:
    """Aligns each keyframe's image against those that best cover it but are far from it along the links."""
    numbers = np.fromiter(keyframes.kept, int)
    poses, submaps = keyframes.T_world_keyframe[numbers], keyframes.submaps[numbers]
    for own, pose, submap in zip(keyframes.kept.values(), poses, submaps, strict=True):
        if not own.snapshot:
            continue
        near = view_change(inverse(pose) @ poses, keyframes.inverse_depths[own.number]) < NEAR
        ways = takewhile(lambda found: found[0] < SHORT_WAY, keyframes.graph.nearest(own.number))
        linked = {number for _, number, _ in ways}.union(*keyframes.graph.touching([own.number]))
        if not (others := set(numbers[near & (submaps == submap)].tolist()) - linked):
            continue
        query = Query(own.snapshot.frame(), own.snapshot.weights, own.twist)
        nearby, _ = keyframes.overlapping(query.frame, pose, others)
        if nearby and (match := keyframes.match(nearby, query, pose)).confirms(MAX_CORRECTION):
            for pair, link in keyframes.measure_links(match, own.number).items():
                keyframes.graph.add(pair, link)
