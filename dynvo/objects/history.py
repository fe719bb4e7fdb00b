"""What each track was in every frame, and the movers that are reported from that."""

from collections import defaultdict

import numpy as np

from dynvo.imaging.lens import Lens
from dynvo.objects.hindsight import Hindsight, revise
from dynvo.objects.hosts import hosts_of
from dynvo.objects.reports import Frames, Pose, movers_by_time, movers_of
from dynvo.objects.tracks import FIRST_FRAME, LIKELY, STATE, Moment, centres_at
from dynvo.result import Mask, MovingObject

MOST_WAITING = 60  # frames of a track that are kept while it has no id


class History:
    def __init__(self) -> None:
        self.states: dict[int, list[np.void]] = {}  # by serial: tracks that have had an id, or been merged
        self.waiting: dict[int, list[np.void]] = {}  # the other living ones
        self.hosts: dict[int, int] = {}  # the serial that each merged track became part of
        self.undecided = {FIRST_FRAME}  # tracks that ended with no id, and may have been movers
        self.patches: dict[float, list[Mask]] = defaultdict(list)  # by time: tracks that were found later
        self.frames: Frames = {}  # those in which any track lived
        self.lens: Lens | None = None

    def add(self, tracks: np.ndarray, now: Moment, lens: Lens) -> list[MovingObject]:
        """Keeps this frame's tracks, and gives the confirmed ones in view."""
        self.lens = lens
        for serial in self.waiting.keys() - set(tracks["serial"].tolist()):
            if self.waiting.pop(serial)[-1]["confidence"] > LIKELY:
                self.undecided.add(serial)
        if not len(tracks):
            return []
        time = self._note(now)
        states = _states(tracks.compress((tracks["time"] == time) & np.isfinite(tracks["box"][:, 0])))
        for state, serial, id in zip(states, states["serial"].tolist(), states["id"].tolist(), strict=True):
            self._rows(serial, bool(id)).append(state)
            self.hosts.pop(serial, None)  # it has come back, so it was no part
            del self.waiting.get(serial, [])[:-MOST_WAITING]
        named = states["id"].argsort()[np.count_nonzero(states["id"] == 0) :]
        return movers_of(states.take(named), now.interval, now.T_world_odom)

    def add_earlier(self, track: np.ndarray, then: Moment, mask: Mask) -> None:
        """A table of one track, whose pixels in an earlier frame are the mask's that are not static."""
        if not len(own := np.flatnonzero(mask.tracks >= 0)):
            return
        time, ends = self._note(then), mask.lengths.cumsum()
        (top, left), (bottom, right) = (
            np.divmod(at[own], mask.shape[1]) for at in (ends - mask.lengths, ends - 1)
        )
        state = _states(track)
        state["middle"] += centres_at(state, time) - state["centre"]
        state["centre"], state["box"] = (
            centres_at(state, time),
            (left.min(), top.min(), right.max(), bottom.max()),
        )
        state["id"], state["time"], state["variance"] = 0, time, np.inf
        self._rows(int(state["serial"][0]), named=False).insert(0, state[0])
        self.patches[time].append(mask)

    def merge(self, serial: int, host: int) -> None:
        self.hosts[serial] = host
        self._rows(serial, named=True)

    def forget_since(self, time: float) -> None:
        self.states = {
            serial: [row for row in rows if row["time"] < time] for serial, rows in self.states.items()
        }
        self.states, self.waiting = {serial: rows for serial, rows in self.states.items() if rows}, {}

    def _note(self, moment: Moment) -> float:
        self.frames[moment.frame.time] = Pose(moment.interval, moment.T_world_odom, moment.T_odom_camera)
        return moment.frame.time

    def _rows(self, serial: int, named: bool) -> list[np.void]:
        if named and serial not in self.states:
            self.states[serial] = self.waiting.pop(serial, [])
        return self.states[serial] if serial in self.states else self.waiting.setdefault(serial, [])

    def backdated(self) -> dict[float, list[MovingObject]]:
        """By time: the rows of each track from before it had its id."""
        tables = []
        for serial in self.states.keys() - self.hosts.keys():
            states = np.array(self.states[serial], STATE)
            first = (states["id"] > 0).argmax()
            states["id"][:first] = states["id"][first]
            tables.append(states[:first])
        return movers_by_time(tables, self.frames)

    def hindsight(self) -> Hindsight:
        tables = {serial: np.array(rows, STATE) for serial, rows in self.states.items() if rows}
        undecided = self.undecided | {
            serial for serial, rows in self.waiting.items() if rows[-1]["confidence"] > LIKELY
        }
        objects, ids = (
            revise(tables, hosts_of(tables, self.hosts), self.frames, self.lens) if self.lens else ({}, {})
        )
        return Hindsight(objects, ids, undecided, dict(self.patches))


def _states(tracks: np.ndarray) -> np.ndarray:
    """A track's first bytes are its state."""
    return (
        tracks.view(np.uint8)
        .reshape(len(tracks), tracks.itemsize)[:, : STATE.itemsize]
        .copy()
        .view(STATE)[:, 0]
    )
