"""What is known of each mover: one row of a table, so that fifty cost little more than one. World frame."""

import numpy as np

from dynvo.geometry.se3 import about_pivots

TRACK = np.dtype(
    [
        ("id", int),  # 0 until it is proven to move
        ("serial", int),
        ("born", float),
        ("seen", float),
        ("centre", float, 3),
        ("axes", float, (3, 3)),  # columns: its right, down and forward
        ("size", float, 3),
        ("box", float, 4),  # in the caller's image; NaN while none of its pixels has depth
        ("breadth", float),  # the most that it has lately measured along the ground
        ("velocity", float, 3),
        ("covariance", float, (3, 3)),  # of the velocity
        ("spin", float, 3),  # radians a second
        ("travel", float, 3),  # since it was born
        ("proof", float),  # that it moves
        ("established", bool),  # it has moved so plainly that it stays a mover if it stops
        ("stopped", bool),
    ]
)
NONE = -1  # the row of a cell that is in no track


def new_tracks(serials: range, time: float) -> np.ndarray:
    tracks = np.zeros(len(serials), TRACK)
    tracks["serial"] = serials
    tracks["born"], tracks["covariance"] = time, 1e4 * np.eye(3)
    return tracks


def steps(tracks: np.ndarray, pivots: np.ndarray, interval: float) -> np.ndarray:
    """K×4×4: the motion of their points over an interval, at whose end they turn about these pivots."""
    return about_pivots(
        np.ascontiguousarray(pivots), tracks["velocity"] * interval, tracks["spin"] * interval
    )


def speed_in_deviations(tracks: np.ndarray) -> np.ndarray:
    velocity = tracks["velocity"][..., None]
    return np.sqrt(velocity.mT @ np.linalg.solve(tracks["covariance"], velocity))[:, 0, 0]
