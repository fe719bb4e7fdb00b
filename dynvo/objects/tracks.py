"""What is known of each mover: one row of a table, so that fifty cost little more than one.

Tracks live in the odom frame, which chains the camera's steps. It drifts, but a correction of the camera's
pose never disturbs it.
"""

from typing import NamedTuple

import numpy as np

from dynvo.direct.frame import Frame
from dynvo.geometry.matrices import EYE3
from dynvo.geometry.se3 import about_pivots

TRACK_CUES = 31  # see track_cues.py
WANDER = 0.1  # of a body's size: how far its middle in view strays over it
COLOURS = 54  # bins of the appearance's histogram

# What history keeps of each frame.
STATE = np.dtype(
    [
        ("id", int),  # 0 until it is confirmed to move
        ("serial", int),
        ("label", int),  # the caller's instance number, or 0
        ("time", float),  # when it was last seen
        ("confidence", float),
        ("cells", int),
        ("centre", float, 3),
        ("middle", float, 3),  # of its surface in view
        ("axes", float, (3, 3)),  # columns: its right, down and forward
        ("size", float, 3),
        ("extent", float, 3),  # along those axes, of what is in view now
        ("box", float, 4),  # in the caller's image; NaN while it has no pixels
        ("velocity", float, 3),
        ("covariance", float, (3, 3)),  # of the velocity
        ("angular_velocity", float, 3),
        ("measured", float, 6),  # both velocities, by this frame alone
        ("variance", float),  # of that velocity, summed over the axes
        ("stopped", bool),
        ("akin", int),  # the serial of a larger track that it seems a part of, or 0
        ("colours", np.float32, COLOURS),
    ]
)
TRACK = np.dtype(
    [
        *STATE.descr,
        ("born", float),
        ("traced_back", bool),  # into the frames before that
        ("frames", int),  # in which it was seen
        ("travel", float, 3),  # since the first
        ("speed_in_sigmas", float),
        ("area", float),  # square metres: the most of it that was in view lately
        ("drift", float, 3),  # its cells' mean `Cues.drift`
        ("averages", np.float32, (2, TRACK_CUES)),  # of its cues: over a few frames, and over many
        ("sure_frames", int),
        ("evidence", float),  # CUSUM of its confidence's log-odds above CONFIRMED's
        ("established", bool),  # it has moved so plainly that it stays a mover if it stops
        ("resting", bool),  # it is established, and now too slow for its cells to show it
        ("carried", bool),  # it is fixed to the camera, as a bonnet is
    ]
)
BYTES = np.dtype((np.void, TRACK.itemsize))
NONE = -1  # the row of a cell or pixel that is in no track
FIRST_FRAME = 0  # in place of a serial: the first frame's pixels, which only hindsight can label
# The confidence below which a track is taken for static, above which for moving, and at which it gets an id.
REFUTED, LIKELY, CONFIRMED = 0.15, 0.5, 0.9


class Moment(NamedTuple):
    """A frame as the tracker keeps it for a while."""

    frame: Frame
    interval: float  # seconds since the one before
    T_odom_camera: np.ndarray
    T_world_odom: np.ndarray
    rows: np.ndarray  # each cell's track at that time
    ground: tuple[float, float, float]  # `Surfaces.plane`


def new_tracks(serials: range, time: float) -> np.ndarray:
    tracks = np.zeros(len(serials), TRACK)
    tracks["serial"], tracks["born"], tracks["time"], tracks["covariance"] = (
        serials,
        time,
        time,
        1e4 * EYE3,
    )
    return tracks


def steps(tracks: np.ndarray, pivots: np.ndarray, interval: float | np.ndarray) -> np.ndarray:
    """K×4×4: the motion of their points over an interval, at whose end they rotate about these pivots."""
    return about_pivots(
        np.ascontiguousarray(pivots), tracks["velocity"] * interval, tracks["angular_velocity"] * interval
    )


def centres_at(tracks: np.ndarray, time: float) -> np.ndarray:
    return tracks["centre"] + tracks["velocity"] * ((time - tracks["time"]) * ~tracks["stopped"])[:, None]


def put(tracks: np.ndarray, rows: np.ndarray, some: np.ndarray) -> None:
    """`tracks[rows] = some`. Indexing copies a table field by field, which is slow, unlike `take`."""
    tracks.view(BYTES)[rows] = some.view(BYTES)


def joined(tracks: np.ndarray, more: np.ndarray) -> np.ndarray:
    return np.concatenate([tracks.view(BYTES), more.view(BYTES)]).view(TRACK)


def length(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.vecdot(vectors, vectors))
