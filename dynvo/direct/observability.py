"""What an alignment really observes, direction by direction.

Gauss-Newton's information counts every slope of the image, those of its noise too. The cost's true curvature
counts only what both images show: on noise, a pose one pixel away fits as well. So no level of noise is
assumed, and noise that is blurred or compressed is discounted like any other.
"""

import numpy as np

from dynvo.direct.alignment import BRIGHTNESS_NOISE, CORRELATION_FACTOR, DEPTH_SHARE
from dynvo.direct.frame import Frame
from dynvo.runtime.native import kernels

GROUPS = 16  # of samples, whose scatter gives the curvature's standard error
SIGNIFICANCE = 3  # standard errors. The solver seeks a minimum, so it finds some curvature even in noise
UNDECIDED_SHARE = 0.17  # what such a direction counts for. One that is surely under twice this is noise
FIRST_LOOK = 1000  # samples, which settle it for most frames
BLIND_SIGMA = 0.25  # radians, or that share of the scene's depth: a direction known no better is unobserved
DIAGONAL = np.eye(6)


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
    hessians, information = np.empty((2, GROUPS, 6, 6)), np.zeros((6, 6))
    given = frame.view, motion, weights, (BRIGHTNESS_NOISE, DEPTH_SHARE, frame.noise.depth_weight), hessians
    for stride in sorted({max(len(samples) // FIRST_LOOK, 1), 1} if brightness else (), reverse=True):
        kernels.brightness_curvature(samples, stride, *given)
        shares, directions = _signal_shares(hessians, lenient and stride == 1)
        if shares.min() > 0:
            return None
        information = _sandwich(hessians, shares, directions)
    kernels.depth_curvature(samples, 1, *given)
    information += _sandwich(hessians, *_signal_shares(hessians, False))
    units = twist_units(frame)
    return (
        None if np.linalg.eigvalsh(information * np.outer(units, units))[0] > BLIND_SIGMA**-2 else information
    )


def twist_units(frame: Frame) -> np.ndarray:
    """The twists that shift the view by about a radian: the scene's depth in metres thrice, and 1 thrice."""
    return np.array([1 / frame.mean_inverse_depth] * 3 + [1] * 3)


def _signal_shares(hessians: np.ndarray, lenient: bool) -> tuple[np.ndarray, np.ndarray]:
    """The share of the information that is real, or 0 for noise, along each column of the second array.

    These are the generalised eigenvalues and eigenvectors of the curvature and Gauss-Newton's information.
    """
    curvature, gauss_newton = hessians.sum(1)
    damped = gauss_newton * (1 + 1e-5 * DIAGONAL) + DIAGONAL  # above float32's rounding
    whiten = np.linalg.inv(np.linalg.cholesky(damped))
    shares, directions = np.linalg.eigh(whiten @ curvature @ whiten.T)
    directions = whiten.T @ directions
    found, expected = (hessians @ directions * directions).sum(2)
    errors = np.sqrt(np.square(found - shares * expected).sum(0))
    least = shares - SIGNIFICANCE * errors
    # Few samples or a poor fit leave the test undecided in a weak direction, though another is plainly real.
    undecided = (
        lenient & (least.max() > UNDECIDED_SHARE) & (shares + SIGNIFICANCE * errors > 2 * UNDECIDED_SHARE)
    )
    return np.where(least > 0, np.minimum(shares, 1), UNDECIDED_SHARE * undecided), directions


def _sandwich(hessians: np.ndarray, shares: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Huber's sandwich information A H⁻¹ A, of curvature A and Gauss-Newton information H."""
    root = hessians[1].sum(0) @ directions * shares
    return root @ root.T / CORRELATION_FACTOR
