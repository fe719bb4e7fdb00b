"""What an alignment really observes, direction by direction.

Gauss-Newton's information counts every slope of the image, those of its noise too. The cost's true curvature
counts only what both images show: on noise, a pose one pixel away fits as well. So no level of noise is
assumed, and noise that is blurred or compressed is discounted like any other.
"""

from math import hypot

import numpy as np

from dynvo.direct.alignment import BRIGHTNESS_NOISE, CORRELATION_FACTOR, DEPTH_SHARE
from dynvo.direct.frame import Frame
from dynvo.geometry.matrices import generalised_eigh
from dynvo.geometry.se3 import to_vector
from dynvo.runtime.native import kernels

GROUPS = 16  # of samples, whose scatter gives the curvature's standard error
SIGNIFICANCE = 3  # standard errors. The solver seeks a minimum, so it finds some curvature even in noise
UNDECIDED_SHARE = 0.17  # what an undecided direction counts for. One surely under twice this is noise
FIRST_LOOK = 1000  # samples, which settle it for most frames
BLURRED = 8  # pixels of rotation: blur and shear then misplace samples by more than the test's one pixel
LEAK = 0.05  # the share of information that the test's own noise may move from one direction into another


def twist_units(frame: Frame) -> np.ndarray:
    """The twists that shift the view by about a radian: the scene's depth in metres thrice, and 1 thrice."""
    return np.array([1 / frame.mean_inverse_depth] * 3 + [1] * 3)


def partial_information(
    samples: np.ndarray,
    frame: Frame,
    motion: np.ndarray,
    weights: np.ndarray | None = None,
    lenient: bool = False,
    brightness: bool = True,
) -> np.ndarray | None:
    """None if these aligned samples observe all six directions of a twist in the frame's camera.

    Otherwise their 6×6 information, which is 0 along the directions in which only noise was aligned.
    With `lenient`, a direction that the test leaves undecided counts. Without `brightness`, only depth does.
    """
    image, depth = np.empty((2, 2, GROUPS, 6, 6))
    given = frame.view, motion, weights, (BRIGHTNESS_NOISE, DEPTH_SHARE, frame.noise.depth_weight)
    for stride in sorted({max(len(samples) // FIRST_LOOK, 1), 1}, reverse=True):
        kernels.brightness_curvature(samples, stride, *given, image)
        shares, directions = _signal_shares(image, 1, lenient and stride == 1)
        if brightness and shares.min() > 0:
            return None
    if brightness and lenient and shares.any() and frame.camera.fx * hypot(*to_vector(motion)[3:]) > BLURRED:
        return None

    # The depth may show the directions that the brightness does not.
    kernels.depth_curvature(samples, 1, *given, depth)
    shares *= brightness
    seen, blind, by_depth = directions[:, shares > 0], directions[:, shares == 0], depth[1].sum(0)
    rounding = 1e-5 * by_depth.diagonal() @ np.square(blind).sum(1)  # of the kernel's float32 sums
    leak = LEAK * (1 + abs(np.trace(seen.T @ by_depth @ seen))) + rounding
    depth_shares, depth_directions = _signal_shares(blind.T @ depth @ blind, leak, False)
    if depth_shares.min() > UNDECIDED_SHARE:
        return None
    # A square root of Huber's sandwich information A H⁻¹ A, of curvature A and Gauss-Newton information H.
    depth_shares[depth_shares <= UNDECIDED_SHARE] = 0
    root = np.hstack(
        [image[1].sum(0) @ directions * shares, by_depth @ blind @ depth_directions * depth_shares]
    )
    return root @ root.T / CORRELATION_FACTOR


def _signal_shares(hessians: np.ndarray, damping: float, lenient: bool) -> tuple[np.ndarray, np.ndarray]:
    """The share of the information that is real, or 0 for noise, along each column of the second array.

    These are the generalised eigenvalues and eigenvectors of the curvature and Gauss-Newton's information.
    `hessians` has both for each group.
    """
    curvature, damped = hessians.sum(1)
    damped.flat[:: len(damped) + 1] += 1e-5 * np.abs(damped.diagonal()) + damping
    shares, directions = generalised_eigh(curvature, damped)
    found, expected = (hessians @ directions * directions).sum(2)
    margin = SIGNIFICANCE * np.sqrt(np.square(found - shares * expected).sum(0))
    least = shares - margin
    # Few samples or a poor fit leave the test undecided in a weak direction, though another is plainly real.
    undecided = lenient and least.max() > UNDECIDED_SHARE and shares + margin > 2 * UNDECIDED_SHARE
    return np.where(least > 0, np.minimum(shares, 1), UNDECIDED_SHARE * undecided), directions
