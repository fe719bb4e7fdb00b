"""Where the network starts in each frame."""

import numpy as np

from dynvo.geometry.se3 import to_field
from dynvo.segmentation.flow import Flow

CARRIED = 0.9  # the share of the unexplained motion that a cell starts with


class WarmStart:
    """A cell starts from the world's motion or a mover's, plus what the last frame left unexplained there.

    A new mover takes the network several iterations to find. This spreads them over frames.
    """

    def __init__(self) -> None:
        self.unexplained = np.zeros((1, 7), np.float32)  # a difference of poses, in metres

    def field(self, motions: np.ndarray, which: np.ndarray, scale: float) -> np.ndarray:
        """N×7, at the network's scale. Each cell has one of the 4×4 motions; the first is the world's."""
        field = to_field(motions, scale).take(which, 0)
        shares = np.array([scale] * 3 + [1] * 4, np.float32) * (np.arange(len(motions)) == 0)[:, None]
        field += self.unexplained * shares.take(which, 0)
        return field

    def remember(self, flow: Flow, T_previous_camera: np.ndarray | None, tracked: np.ndarray) -> None:
        """`tracked` marks the cells whose motion a track will predict."""
        if T_previous_camera is None:
            self.unexplained = np.zeros_like(flow.field)
        else:
            world = to_field(T_previous_camera)[None].repeat(len(tracked), 0)  # short rows broadcast slowly
            self.unexplained = CARRIED * (flow.field - world)
            self.unexplained[tracked] = 0
