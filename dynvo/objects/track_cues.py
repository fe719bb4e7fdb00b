"""What the classifier is told of each track.

Between neighbouring frames, blur, rolling shutters and depth edges look like slow motion. Unlike motion,
they do not add up, so a track is also compared with a frame from a while ago.
"""

from typing import NamedTuple

import numpy as np

from dynvo.direct.alignment import MEASURE_ONLY, PLAIN, Alignment, align
from dynvo.geometry.se3 import inverse
from dynvo.objects.bodies import Bodies
from dynvo.objects.cell_cues import TRACK_LEVEL_CUES
from dynvo.objects.cells import Cells
from dynvo.objects.motion import CORRELATION_FACTOR, prior_about
from dynvo.objects.tracks import Moment, length, steps
from dynvo.runtime.native import kernels

SLIP = 1.5  # working pixels by which the camera's own motion may miss a static surface
PASSES = [(2, 2, 3), (1, 2, 3), (0, 1, 2)]
RATES = np.array([[0.35], [0.08]])  # of the running averages, a frame


class Comparison(NamedTuple):
    """For each body. The first two are log-likelihood ratios of its own motion against the world's."""

    lately: np.ndarray  # into the previous frame
    since: np.ndarray  # into the old one
    vacant: np.ndarray  # the share of it that the old frame saw through
    changed: np.ndarray  # the share whose depth differs from the old frame's, as a reflection's does not
    inliers: np.ndarray  # 3×K ratios: of its motion into the previous frame and the old, and of the world's
    stopped: np.ndarray
    carried: np.ndarray  # whether it is fixed to the camera


class Sightings(NamedTuple):
    bodies: Bodies
    serials: np.ndarray
    features: np.ndarray


def compare(
    tracks: np.ndarray, bodies: Bodies, found: Alignment, now: Moment, previous: Moment, old: Moment
) -> Comparison:
    """`found` is their alignment against the previous frame."""
    frame, T_odom_camera = now.frame, now.T_odom_camera
    samples, span, T_old_odom = bodies.samples, frame.time - old.frame.time, inverse(old.T_odom_camera)
    still = align(
        samples, previous.frame, inverse(previous.T_odom_camera) @ T_odom_camera, passes=MEASURE_ONLY
    )
    slip, travel = SLIP * bodies.pixel, span * length(tracks["velocity"])

    def against_old(start: np.ndarray, sigma: np.ndarray) -> Alignment:
        prior = CORRELATION_FACTOR * prior_about(bodies.middle_in(start), sigma, 0.02)
        return align(samples, old.frame, start, prior=prior, passes=PASSES, bounds=bodies.bounds, steps=PLAIN)

    stayed = against_old((T_old_odom @ T_odom_camera)[None].repeat(len(tracks), 0), slip)
    going = T_old_odom @ inverse(steps(tracks, bodies.middle_in(T_odom_camera), span)) @ T_odom_camera
    went = against_old(going, slip + 0.5 * travel)
    signs, errors = np.empty((4, len(tracks))), (found.errors, still.errors, went.errors, stayed.errors)
    # A false stereo match's depth moves as it likes.
    kernels.read_signs(samples, bodies.bounds, errors, not frame.noise.passive, signs)
    in_view, agreeing = np.array([a.inliers[:2] for a in (found, went, stayed)]).swapaxes(0, 1)
    inliers = (agreeing + 1) / (in_view + 2)

    carried = (tracks["id"] == 0) & bodies.is_cut
    if carried.any():  # a bonnet looks the same from frame to frame, with no motion at all
        fixed = align(
            samples,
            old.frame,
            np.eye(4)[None].repeat(len(tracks), 0),
            passes=MEASURE_ONLY,
            bounds=bodies.bounds,
        )
        carried &= fixed.inliers.agreeing > np.maximum(
            0.95 * went.inliers.agreeing, 0.7 * fixed.inliers.in_view
        )
    lately, since, vacant, changed = signs
    # A body that goes out of sight has an uncertain speed too, but it has not stopped.
    stopped = (tracks["speed_in_sigmas"] < 2) & (since < 0.1) & (travel < 4 * slip)
    return Comparison(lately, since, vacant, changed, inliers, stopped, carried)


def describe_tracks(
    tracks: np.ndarray,
    bodies: Bodies,
    comparison: Comparison,
    gaps: np.ndarray,
    cells: Cells,
) -> Sightings:
    """The features are this frame's cues and their running averages, which it updates in place.

    `gaps` are the bodies' heights above the ground.
    """
    segmentation, surfaces, log_odds = cells.segmentation, cells.surfaces, cells.log_odds
    static, frames, speed = segmentation.static, tracks["frames"], length(tracks["velocity"])
    surprise = length(tracks["measured"][:, :3] - tracks["velocity"]) / (speed + 0.1)
    counts = bodies.bounds[1:] - bodies.bounds[:-1]
    unbounded = [
        *(4 * comparison.lately, 4 * comparison.since, bodies.cells / 4, counts / bodies.cells / 8),
        *(tracks["speed_in_sigmas"], speed * segmentation.flow.interval / bodies.pixel, 3 * surprise),
        *(length(tracks["travel"]) / bodies.pixel / 4, frames / 4, *(2 * tracks["extent"].T)),
        np.where(np.isnan(gaps), -4, 2 * gaps),
    ]
    shares = comparison.vacant, comparison.changed, *comparison.inliers, bodies.is_cut
    odds = bodies.mean(np.array([np.minimum(np.maximum(log_odds, -8), 8) / 4, np.tanh(log_odds / 2)]).T)
    of_cells = bodies.mean(cells.cues.values.reshape(len(log_odds), -1).take(TRACK_LEVEL_CUES, 1))
    # A shadow or a picture lies flush with its surroundings, and a lens's error changes smoothly.
    borders = np.empty((len(tracks), 2))
    kernels.describe_borders(surfaces.frame.view, bodies.of_cell, surfaces.ground, cells.cues.drift, borders)
    # Where the camera's own motion is wrong, anything may seem to move.
    of_frame = static.evidence.agreement, static.inlier_ratio, np.count_nonzero(log_odds > 0) / len(log_odds)
    columns = [np.arcsinh(unbounded).T, np.array(shares).T, odds, of_cells, np.arcsinh(borders)]
    cues = np.concatenate([*columns, [of_frame] * len(tracks)], 1, dtype=np.float32)[:, None]
    averages = tracks["averages"]
    averages += np.maximum(RATES, 1 / frames[:, None, None]) * (cues - averages)
    return Sightings(bodies, tracks["serial"], np.concatenate([cues, averages], 1).reshape(len(tracks), -1))
