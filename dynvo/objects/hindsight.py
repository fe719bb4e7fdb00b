"""Every frame's movers and labels, as the whole run shows them."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from dynvo.imaging.lens import Lens
from dynvo.objects.appearance import likeness
from dynvo.objects.bridging import ACCELERATION, bridged, complete_boxes
from dynvo.objects.reports import Frames, movers_by_time
from dynvo.objects.smoothing import smooth
from dynvo.objects.tracks import LIKELY, NONE, length
from dynvo.result import STATIC, UNKNOWN, Mask, MovingObject

DOUBT_TIME = 0.4  # seconds for which a mover may have been in doubt before it was likely
PART_VARIANCE = 10  # times its own: a part, such as a limb, has a motion of its own
LEAST_ROWS, LEAST_TIME = 3, 0.12  # of a mover that is kept: seconds, less than a limb's swing
HANDOVER = 1.5  # seconds for which both fragments may show, on the two sides of what hides the rest
LONGEST_GAP = 3.0  # seconds between two fragments of one mover


@dataclass(frozen=True)
class Hindsight:
    # By a frame's time: all of its movers, in its live world. A frame with none may be absent.
    objects: dict[float, list[MovingObject]]
    ids: dict[float, dict[int, int]]  # by time, for each serial
    undecided: set[int]  # these two are as `History` has them
    patches: dict[float, list[Mask]]

    def mask(self, time: float, mask: Mask) -> Mask:
        """A frame's final mask, from its live one, which is returned if nothing changes."""
        ids, labels = self.ids.get(time, {}), mask.labels.copy()
        for serial in np.unique(mask.tracks[mask.tracks != NONE]).tolist():
            labels[mask.tracks == serial] = ids.get(serial, UNKNOWN if serial in self.undecided else STATIC)
        if not np.array_equal(labels, mask.labels):
            mask = Mask(mask.shape, mask.lengths, labels, mask.tracks)
        for patch in self.patches.get(time, []):
            if id := ids.get(int(patch.tracks.max())):
                drawn = mask.draw()
                drawn[(patch.draw() != STATIC) & ((drawn == STATIC) | (drawn == UNKNOWN))] = id
                mask = Mask.encode(drawn)
        return mask

    def labels(self, time: float, mask: Mask) -> np.ndarray:
        return self.mask(time, mask).draw()


def revise(
    tracks: dict[int, np.ndarray], hosts: dict[int, int], frames: Frames, lens: Lens
) -> tuple[dict[float, list[MovingObject]], dict[float, dict[int, int]]]:
    """`Hindsight`'s objects and ids, from each serial's rows and the hosts of those that are parts."""
    pieces = defaultdict(list)
    for serial, states in tracks.items():
        states = states[_believed(states)]
        states["variance"] *= PART_VARIANCE if serial in hosts else 1
        while serial in hosts:
            serial = hosts[serial]
        if len(states):
            pieces[tracks[serial]["id"].max()].append(states)
    pieces.pop(0, None)
    movers = _joined({id: np.concatenate(parts) for id, parts in sorted(pieces.items())})

    ids: dict[float, dict[int, int]] = defaultdict(dict)
    tables, times = [], np.array(sorted(frames))
    for id, rows in movers.items():
        if len(states := _one_a_frame(rows)) >= LEAST_ROWS and np.ptp(states["time"]) > LEAST_TIME:
            for time, serial in rows[["time", "serial"]].tolist():
                ids[time][serial] = int(id)
            # That it is real is known of the whole track.
            states["id"], states["confidence"] = id, np.percentile(states["confidence"], 75)
            smooth(states, np.array([frames[time].T_odom_camera[:3, 3] for time in states["time"].tolist()]))
            complete_boxes(states, frames, lens)
            tables.append(bridged(states, frames, times, lens))
    return movers_by_time(tables, frames), dict(ids)


def _believed(states: np.ndarray) -> np.ndarray:
    """The rows in which a track was likely a mover, or soon to be."""
    likely = np.append(states["time"][states["confidence"] > LIKELY], np.inf)
    return likely[likely.searchsorted(states["time"])] - states["time"] < DOUBT_TIME


def _one_a_frame(rows: np.ndarray) -> np.ndarray:
    """In time order: each frame's largest row, with a box round all of its rows."""
    rows = rows[np.lexsort((-rows["cells"], rows["time"]))]
    firsts = np.unique(rows["time"], return_index=True)[1]
    states, boxes = rows[firsts], rows["box"]
    states["box"] = np.hstack(
        [np.minimum.reduceat(boxes[:, :2], firsts), np.maximum.reduceat(boxes[:, 2:], firsts)]
    )
    return states


def _joined(movers: dict[int, np.ndarray]) -> dict[int, np.ndarray]:
    """Joins each mover to an earlier one that it carries on after a gap."""
    joined: dict[int, np.ndarray] = {}
    recent: dict[int, np.ndarray] = {}  # their rows, one a frame
    for id, rows in sorted(movers.items(), key=lambda item: item[1]["time"].min()):
        own = _one_a_frame(rows)
        recent = {
            n: states for n, states in recent.items() if own["time"][0] - states["time"][-1] < LONGEST_GAP
        }
        costs = {n: _join_cost(own, states) for n, states in recent.items()}
        if costs and min(costs.values()) < 1:
            id = min(costs, key=costs.__getitem__)
            rows = np.concatenate([joined[id], rows])
        joined[id], recent[id] = rows, _one_a_frame(rows)
    return joined


def _velocity_at(states: np.ndarray, time: float) -> tuple[np.ndarray, float]:
    """With its variance, from the row that says most of it. A filter's first rows may be wildly wrong."""
    variances = states["covariance"].trace(0, 1, 2) + (ACCELERATION * (states["time"] - time)) ** 2
    return states["velocity"][variances.argmin()], variances.min()


def _join_cost(later: np.ndarray, earlier: np.ndarray) -> float:
    """How poorly one carries the other on, by place, velocity and colour. Under 1 they are one mover."""
    if later["time"][0] < earlier["time"][-1] - HANDOVER or later["time"][-1] <= earlier["time"][-1]:
        return np.inf
    # A few frames in from each end, more of the body is in view.
    a, b = earlier[-4:][0], later[:4][-1]
    if b["time"] < a["time"]:  # both showed at once, so there is no doubt how far apart they were
        a = earlier[earlier["time"].searchsorted(b["time"])]
    (before, variance), (after, its_variance) = (
        _velocity_at(earlier, a["time"]),
        _velocity_at(later, b["time"]),
    )
    velocity = before + variance / (variance + its_variance) * (after - before)
    gap, speed = b["time"] - a["time"], length(before)

    reach = max(*a["size"][::2], *b["size"][::2]) + abs(gap) * (0.6 + 0.2 * speed)
    miss = (a["centre"] + gap * velocity - b["centre"]) @ a["axes"]
    miss[1] *= reach / (reach + a["size"][1])  # what shows first may be a head or a foot
    turned = 0.7 * length(before - after) / np.hypot(1 + speed + abs(gap), (variance + its_variance) ** 0.5)
    colours = (np.average(states["colours"], 0, states["cells"]) for states in (earlier, later))
    unlike = 1 - max(likeness(a["colours"], b["colours"]), likeness(*colours))  # the light may have changed
    return float((length(miss) / reach) ** 2 + turned**2 + 3 * unlike)
