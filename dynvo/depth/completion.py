"""A disparity for every pixel, where a dense result is asked for. Maps are H×W pixels, with 0 in holes."""

import cv2
import numpy as np
from scipy.ndimage import distance_transform_edt

LARGEST_SPECK = 200  # pixels
STEP = 4  # planes are found on every fourth row and column, and the lengths below are in those
PLANES, PROPOSALS, VOTERS = 12, 300, 3000
PROPOSAL_SIGMA = 8, 14  # rows and columns between the three points of a proposal
NEAR_SIGMA = 6, 2.7  # columns and rows round a hole whose matches choose its plane
INLIER = 1.5  # pixels of disparity
STEEPEST = 0.08  # the slope of a surface's disparity along a row; more is a step between two


def without_specks(disparity: np.ndarray) -> np.ndarray:
    """False matches come in small islands, and filling would spread them over the hole round them."""
    sixteenths = (16 * disparity).astype(np.int16)
    return disparity * (cv2.filterSpeckles(sixteenths, 0, LARGEST_SPECK, 16)[0] > 0)


def completed(disparity: np.ndarray) -> np.ndarray:
    """A hole in a road or a wall takes that plane, and any other is filled along its row."""
    if disparity.all():
        return disparity
    (filled, occluded), sampled = _along_rows(disparity), disparity[::STEP, ::STEP]
    pixels = np.dstack([*np.indices(sampled.shape), np.ones(sampled.shape)])
    if len(planes := _planes(sampled, pixels)):
        on_plane = (np.abs(pixels @ planes.T - sampled[..., None]) < INLIER) & (sampled[..., None] > 0)
        votes = _nearby(np.dstack([on_plane, sampled > 0]))
        rows, columns = np.nonzero((disparity <= 0) & ~occluded)
        shares = (votes[..., :-1] / (votes[..., -1:] + 1e-6))[rows // STEP, columns // STEP]
        down, across, offset = planes[shares.argmax(1)].T
        planar = (down * rows + across * columns) / STEP + offset
        taken = (shares.max(1) > 0.5) & (planar > 0)
        filled[rows[taken], columns[taken]] = planar[taken]
    return filled


def _nearby(masks: np.ndarray) -> np.ndarray:
    """Their weighted sums round each place. A fainter, wider kernel reaches the middle of a large hole."""
    masks, (x, y) = masks.astype(np.float32), NEAR_SIGMA
    near, wide = (cv2.GaussianBlur(masks, (0, 0), n * x, sigmaY=n * y) for n in (1, 3))
    return near + 0.2 * wide


def _planes(disparity: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """K×3, by sequential RANSAC: a plane's disparity is linear in a pixel's (row, column, 1)."""
    left, rng, planes = disparity > 0, np.random.default_rng(0), list[np.ndarray]()
    while len(planes) < PLANES and len(places := np.argwhere(left)):
        triples = rng.normal(rng.choice(places, (PROPOSALS, 1)), PROPOSAL_SIGMA, (PROPOSALS, 3, 2))
        rows, columns = triples.astype(int).clip(0, np.subtract(left.shape, 1)).transpose(2, 0, 1)
        usable = left[rows, columns].all(1) & (np.abs(np.linalg.det(pixels[rows, columns])) > 20)
        if not usable.any():
            break
        chosen, voters = (rows[usable], columns[usable]), tuple(rng.choice(places, VOTERS).T)
        proposals = np.linalg.solve(pixels[chosen], disparity[chosen][..., None])[..., 0]
        # Near pixels count more, since far ones fit any plane.
        support = (np.abs(proposals @ pixels[voters].T - disparity[voters]) < 1) @ disparity[voters]
        plane = proposals[support.argmax()]
        for _ in range(3):
            inliers = left & (np.abs(pixels @ plane - disparity) < 1)
            plane = np.linalg.lstsq(pixels[inliers], disparity[inliers])[0]
        left &= np.abs(pixels @ plane - disparity) >= INLIER
        planes.append(plane)
    return np.array(planes)


def _along_rows(disparity: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A hole at a step takes the further side. Also gives where the nearer one hides it from the right."""
    columns, known = np.arange(disparity.shape[1]), disparity > 0
    before = np.maximum.accumulate(np.where(known, columns, 0), 1)
    after = np.minimum.accumulate(np.where(known, columns, columns[-1])[:, ::-1], 1)[:, ::-1]
    first, last = (np.take_along_axis(disparity, ends, 1) for ends in (before, after))
    further, width = np.minimum(first, last), np.maximum(after - before, 1)
    sloping = first + (last - first) * (columns - before) / width
    between = np.where(np.abs(last - first) < STEEPEST * width + 1, sloping, further)
    filled = np.where(further > 0, between, np.maximum(first, last)).astype(np.float32)
    nearest_row = distance_transform_edt(~known.any(1), return_indices=True)[1][0]  # that has a match
    return filled[nearest_row], (further > 0) & (after - columns <= last - first)
