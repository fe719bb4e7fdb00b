"""From tracks to the movers that callers see."""

from collections import defaultdict, deque
from dataclasses import dataclass, replace

import numpy as np

from dynvo.objects.tracks import steps
from dynvo.result import Mask, MovingObject

MOST_WAITING = 30  # frames of a track that are kept while it is unproven
SETTLED = 3  # frames with an id, after which those are released


@dataclass(frozen=True)
class Hindsight:
    # By a frame's time: all of its movers, in its live world. A frame with none may be absent.
    objects: dict[float, list[MovingObject]]

    def labels(self, time: float, mask: Mask) -> np.ndarray:
        """A frame's labels, from its live mask."""
        return mask.draw()


class History:
    def __init__(self) -> None:
        self.waiting: dict[int, deque[tuple[float, MovingObject]]] = {}  # by serial
        self.late: dict[float, list[MovingObject]] = defaultdict(list)  # by time
        self.live: dict[float, list[MovingObject]] = {}

    def add(self, tracks: np.ndarray, time: float, interval: float) -> list[MovingObject]:
        """The proven ones in view. The others are held back, in case they are proven later."""
        self.waiting = {s: self.waiting[s] for s in tracks["serial"].tolist() if s in self.waiting}
        tracks = tracks[(tracks["seen"] == time) & np.isfinite(tracks["box"][:, 0])]
        if not len(tracks):
            return []
        for name in ("velocity", "spin"):
            tracks[name][tracks["stopped"]] = 0
        before = [tracks["id"].tolist(), tracks["centre"], tracks["velocity"]]
        after = [tracks[name] for name in ("box", "size", "axes", "covariance")]
        found = list(map(MovingObject, *before, steps(tracks, tracks["centre"], interval), *after))
        for serial, mover in zip(tracks["serial"].tolist(), found, strict=True):
            if not mover.id or serial in self.waiting:
                held = self.waiting.setdefault(serial, deque(maxlen=MOST_WAITING))
                held.append((time, mover))
                if len(held) > SETTLED and held[-SETTLED][1].id:
                    for then, earlier in self.waiting.pop(serial):
                        if not earlier.id:
                            self.late[then].append(replace(earlier, id=mover.id))
        self.live[time] = sorted((mover for mover in found if mover.id), key=lambda mover: mover.id)
        return self.live[time]

    def backdated(self) -> dict[float, list[MovingObject]]:
        return dict(self.late)

    def hindsight(self) -> Hindsight:
        return Hindsight({t: self.late.get(t, []) + self.live.get(t, []) for t in self.late | self.live})
