"""The moving cells, grouped into parts. Each part is of one body, which may have several."""

from functools import cache

import numpy as np

from dynvo.depth.intake import Measurement
from dynvo.direct.frame import Frame
from dynvo.geometry.se3 import transform
from dynvo.objects.cell_cues import Cues
from dynvo.objects.shape import unit_boxes
from dynvo.objects.tracks import NONE, Moment
from dynvo.runtime.native import kernels
from dynvo.segmentation.surfaces import Surfaces

SUREST_LINK = 4.0  # log-odds
OTHER_MOVER = np.float32(-2)  # on top of a link between cells that had two ids
WAS_MOVER, IN_BOX = 1.5, 2.5  # log-odds for a confirmed mover's surface, and more in an established one's box
MOVING_SHARE = 0.35  # of an instance's cells, for the whole to be tracked


def moving_cells(
    log_odds: np.ndarray,
    cues: Cues,
    measurement: Measurement,
    surfaces: Surfaces,
    tracks: np.ndarray,
    previous: Moment,
    T_odom_camera: np.ndarray,
) -> np.ndarray:
    """Those that the network finds, those of movers at rest, and whole instances."""
    frame, moving = surfaces.frame, log_odds > 0
    if tracks["id"].any():
        # Doubted cells whose surface was a confirmed mover's, which the network does not know of.
        sources = previous.rows[cues.sources]
        weights = cues.weights * np.append(tracks["id"] > 0, False)[sources]
        shares = weights.sum(1)
        cells = np.flatnonzero((shares > 0.1) & ~moving & ~surfaces.ground)
        rows = sources[cells, weights[cells].argmax(1)]
        # The box of one that has not stopped follows its cells, and so would grow with any margin.
        T_box_camera = (
            unit_boxes(tracks, frame.time, np.where(tracks["stopped"], 1.15, 1)[:, None, None])
            @ T_odom_camera
        )
        inside = np.abs(transform(T_box_camera[rows], frame.points[cells, None])).max((1, 2)) < 1
        held = np.where(tracks["resting"], np.inf, IN_BOX * tracks["established"])[rows]
        moving[cells] = log_odds[cells] + shares[cells] * (WAS_MOVER + np.where(inside, held, 0)) > 0
    if measurement.instances is not None:
        instances = frame.at_centres(measurement.instances)
        which = np.unique(instances, return_inverse=True)[1]
        whole = np.bincount(which, moving) > MOVING_SHARE * np.bincount(which)
        moving = np.where(instances > 0, whole[which], moving)
    if measurement.ignored is not None:
        moving &= ~frame.at_centres(measurement.ignored)
    return moving


@cache
def _edges(rows: int, columns: int) -> np.ndarray:
    """2×2N: each cell with the next to its right, and then below. Past the grid it is the cell itself."""
    cells = np.arange(rows * columns).reshape(rows, columns)
    ends = np.stack([cells, cells], -1)
    ends[:, :-1, 0], ends[:-1, :, 1] = cells[:, 1:], cells[1:]
    return np.stack([cells.repeat(2), ends.ravel()])


class Parts:
    """P sets of moving cells that the network links. Each of the caller's instances is one."""

    def __init__(
        self,
        frame: Frame,
        moving: np.ndarray,
        links: np.ndarray,
        carried: np.ndarray,
        ids: np.ndarray,
        instances: np.ndarray | None,
    ) -> None:
        """`links` is N×2, and `carried` has each cell's last track. `instances` is on the working pixels."""
        ends, instances = _edges(*frame.grid), None if instances is None else frame.at_centres(instances)
        named = np.append(ids, 0) > 0
        used = np.flatnonzero(moving[ends[0]] & moving[ends[1]])
        ends, links = ends.take(used, 1), links.take(used).clip(-SUREST_LINK, SUREST_LINK)
        a, b = carried[ends]
        log_odds, roots = links + OTHER_MOVER * ((a != b) & named[a] & named[b]), np.empty(len(moving), int)
        if instances is not None:
            log_odds[instances[ends].any(0)] = -SUREST_LINK
        order = log_odds.argsort()[::-1]
        kernels.contract_edges(ends.take(order, 1), log_odds[order], roots)
        if instances is not None:
            roots = np.where(instances > 0, len(roots) + instances.astype(int), roots)

        cells = moving.nonzero()[0]
        self.cells = cells = cells[roots[cells].argsort(kind="stable")]  # part by part
        firsts = np.append(True, np.diff(roots[cells]) != 0)
        self.starts, self.of_cell = firsts.nonzero()[0], np.full(len(moving), NONE)
        self.of_cell[cells] = firsts.cumsum() - 1
        self.count, self.sizes = len(self.starts), np.diff(self.starts, append=len(cells))
        self.labels = np.maximum(roots[cells[self.starts]] - len(roots), 0)  # the caller's, or 0
        a, b = self.of_cell[ends]
        between = np.bincount(a * self.count + b, links, self.count**2).reshape(self.count, -1)
        self.links = between + between.T  # P×P sums of log-odds

    def mean(self, values: np.ndarray) -> np.ndarray:
        """P×C, of values for each of `cells`."""
        return np.add.reduceat(values, self.starts) / self.sizes[:, None]

    def histogram(self, bins: np.ndarray, count: int) -> np.ndarray:
        """P×count shares, of a bin for each of `cells`."""
        counts = np.bincount(self.of_cell[self.cells] * count + bins, minlength=self.count * count)
        return counts.reshape(-1, count) / self.sizes[:, None]
