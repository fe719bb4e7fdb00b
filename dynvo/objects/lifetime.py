"""When a track gets its id, when it loses it, and when it is forgotten."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from dynvo.objects.tracks import CONFIRMED, REFUTED, length
from dynvo.result import UNKNOWN

SURE_FRAMES = 8  # that confirm a mover, after which it stays one if it stops away from where it began
LEAST_FRAMES = 3  # in view before a track gets an id
LEAST_EVIDENCE = 2.0  # a phantom hovers about CONFIRMED, and a mover goes well past it
MEMORY = 2.0  # seconds for which a mover out of sight keeps its id, if it was seen for a third of that


def believe(tracks: np.ndarray, confidence: np.ndarray, pixel: np.ndarray) -> None:
    """In place, for tracks in view: takes the classifier's word. `pixel` is metres across one, at each."""
    tracks["sure_frames"] += confidence > CONFIRMED
    odds = np.maximum(confidence, 1e-3) / np.maximum(1 - confidence, 1e-3) * ((1 - CONFIRMED) / CONFIRMED)
    tracks["evidence"] = np.maximum(tracks["evidence"] + np.log(odds), 0)
    left = length(tracks["travel"]) > 0.3 * tracks["size"].min(1) + 8 * pixel
    tracks["established"] |= (tracks["sure_frames"] >= SURE_FRAMES) & left & (tracks["id"] > 0)
    tracks["confidence"] = np.maximum(confidence, CONFIRMED * tracks["established"])
    tracks["id"] *= tracks["confidence"] >= REFUTED


def note_akin(tracks: np.ndarray, akin: set[tuple[int, int]]) -> None:
    """In place, from pairs of serials: the largest track that each fits, if that is larger."""
    tracks["akin"] = 0
    if akin:
        serials = tracks["serial"].tolist()
        sizes = defaultdict(float, zip(serials, tracks["area"].tolist(), strict=True))
        hosts = {
            own: other
            for own, other in sorted(akin, key=lambda pair: (sizes[pair[1]], pair))
            if sizes[other] > sizes[own]
        }
        tracks["akin"] = [hosts.get(serial, 0) for serial in serials]


def name(tracks: np.ndarray, time: float, akin: set[tuple[int, int]], numbers: Iterator[int]) -> None:
    """In place: gives ids to confirmed tracks. One that is `akin` to an elder waits, as it may join that."""
    due = (tracks["id"] == 0) & (tracks["time"] == time) & (tracks["confidence"] > CONFIRMED)
    if not due.any():
        return
    due &= (tracks["frames"] >= LEAST_FRAMES) & (tracks["sure_frames"] > 1)  # one frame can be a blur
    due &= tracks["evidence"] > LEAST_EVIDENCE
    for row in np.flatnonzero(due & ~tracks["carried"]):
        elders = tracks["serial"][(tracks["id"] > 0) | (np.arange(len(tracks)) < row)].tolist()
        if not any((tracks["serial"][row], other) in akin for other in elders):
            tracks["id"][row] = next(numbers) % (UNKNOWN - 1) + 1


def is_remembered(tracks: np.ndarray, time: float, interval: float) -> np.ndarray:
    memory = np.minimum(MEMORY, 3 * tracks["frames"] * interval) * (tracks["id"] > 0)
    return time - tracks["time"] <= memory
