"""The noise model that every step weighs a frame's measurements by. depth/sensor.py gives its values."""

from typing import NamedTuple


class Noise(NamedTuple):
    inverse_depth: float  # sigma, in 1/metres
    flow: float  # sigma of the network's flow, in working pixels
    # Whether depth is matched from the image's own texture. It is then poor where the image is blank, and
    # neighbouring pixels share their errors. A projector or a laser measures depth independently.
    passive: bool

    @property
    def depth_weight(self) -> float:
        """Of a depth residual beside a brightness residual.

        Matched depths repeat what the brightness says. A sensor's are seldom taken at the image's moment.
        """
        return 0.05 if self.passive else 0.3

    @property
    def sample_sigmas(self) -> float:
        """How many sigmas of a keyframe sample's own inverse depth the solver allows for.

        Matched depths err together. With this allowance the rotation comes from the directions in which
        samples move, and only the scale from how far. Parallax then refines those depths.
        """
        return 2 if self.passive else 0

    @property
    def sample_share(self) -> float:
        """Of the candidate pixels, at most. Faint texture gives poor matches, which bend the path upwards."""
        return 0.38 if self.passive else 0.52
