"""Whether a track really moves.

Between neighbouring frames, blur, rolling shutters and depth edges look like slow motion. Unlike motion,
they do not add up, so a track is also compared with a frame from a while ago.
"""

import numpy as np

from dynvo.direct.alignment import MEASURE_ONLY, Alignment, align
from dynvo.direct.frame import Frame
from dynvo.geometry.se3 import inverse, transform
from dynvo.objects.bodies import Bodies
from dynvo.objects.motion import CORRELATION_FACTOR, prior_about
from dynvo.objects.tracks import speed_in_deviations, steps
from dynvo.runtime.native import kernels
from dynvo.segmentation.surfaces import Surfaces

# Proof at which a track can take up an old id, gets a new one, and stays a mover even if it stops.
LIKELY, PROVEN, ESTABLISHED = 1.0, 2.5, 9.0
BRISK = 0.07  # seconds between frames
LOOK_BACK = 0.29  # seconds to the older frame
SLIP = 1.5  # working pixels by which the camera's own motion may miss a static surface
PASSES = [(2, 2, 3), (1, 2, 3), (0, 1, 2)]
# The levels at which each sign counts neither for nor against.
LATELY, SINCE, VACANT, DEPTH_STEP_RATIO, SOLID = 0.22, 0.2, 0.2, 0.2, 0.3


def examine(
    tracks: np.ndarray,
    bodies: Bodies,
    surfaces: Surfaces,
    found: Alignment,
    past: list[tuple[Frame, np.ndarray]],
    pose: np.ndarray,
    noise_scale: float,
) -> None:
    """Updates the tracks' proof in place. `past` has the previous frame and an older one, with cameras."""
    (previous, before), (old, then) = past
    frame, samples = surfaces.frame, bodies.samples
    still = align(samples, previous, inverse(before) @ pose, passes=MEASURE_ONLY)
    span, to_then, pixel = frame.time - old.time, inverse(then), bodies.middle[:, 2] / frame.camera.fx

    def against_old(start: np.ndarray, prior_sigma: np.ndarray) -> Alignment:
        prior = CORRELATION_FACTOR * prior_about(
            transform(start, bodies.middle[:, None])[:, 0], prior_sigma, 0.02
        )
        return align(samples, old, start, prior=prior, passes=PASSES, bounds=bodies.bounds)

    stayed = against_old(np.tile(to_then @ pose, (len(tracks), 1, 1)), SLIP * pixel)
    going = to_then @ inverse(steps(tracks, transform(pose, bodies.middle), span)) @ pose
    way = span * np.linalg.norm(tracks["velocity"], axis=1)
    went = against_old(going, SLIP * pixel + 0.5 * way)

    # Per sample: how much better its own motion fits than the world's, into the previous frame and the old.
    # A walker does not keep its shape for that long, but the old frame saw through where it is now.
    lately, since, vacant, changed = read = np.empty((4, len(tracks)))
    errors = found.errors, still.errors, went.errors, stayed.errors
    # A false stereo match's depth moves as it likes.
    kernels.read_signs(samples, bodies.bounds, errors, not frame.noise.passive, read)

    lasting = np.maximum(since / SINCE, vacant / VACANT) / (noise_scale * min(1, span / LOOK_BACK) ** 0.5)
    signs = [lately / LATELY, lasting, surfaces.standing_out(bodies.of_cell, len(tracks)) / DEPTH_STEP_RATIO]
    if not frame.noise.passive:  # a solid body takes its depth along, as a reflection does not
        due = np.minimum(way / np.maximum(tracks["breadth"], pixel), 1)
        signs.append((changed + 0.02) / (SOLID * due + 0.01))
    weakest = np.min(signs, 0)
    # Frames further apart say more, and a slow camera has fewer of them while a mover is in view.
    said = np.clip(weakest - 1, -0.5, 1.5 / noise_scale) * min(
        max((frame.time - previous.time) / BRISK, 1), 1.5
    )
    tracks["proof"] = np.minimum(tracks["proof"] + said, ESTABLISHED)
    gone = np.linalg.norm(tracks["travel"], axis=1) > 0.3 * tracks["size"].min(1) + 8 * pixel
    tracks["established"] |= (tracks["proof"] >= ESTABLISHED) & gone
    tracks["stopped"] = (speed_in_deviations(tracks) < 2) & (since < SINCE / 2)
