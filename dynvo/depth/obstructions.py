"""Learns where the image shows the lens and not the scene: dirt, drops, scratches and burnt-in text.

There the image stays as it is while the depth behind it changes. A still scene changes in neither.
Only an obstruction large enough to hold the pose is looked for: the static cluster leaves smaller ones out.
"""

from collections import deque
from typing import NamedTuple

import cv2
import numpy as np

from dynvo.camera import Camera
from dynvo.direct.alignment import align
from dynvo.direct.frame import Frame
from dynvo.direct.noise import Noise
from dynvo.direct.samples import select_samples
from dynvo.imaging.filters import blur, fill_holes, local_contrast
from dynvo.imaging.grid import CELL, CENTRE

CHECK_EVERY, LOOK_BACK = 0.12, 3  # seconds; checks
WINDOW = 3, 3  # cells that are correlated together
MIN_TEXTURE = 0.01  # the variance of the local contrast
STILL, CHANGED = 0.7, 0.35  # a cell's correlation with its earlier self
MIN_STILL, MIN_CHANGED = 0.2, 0.25  # shares of the view
DEPTH_SIGMAS, MIN_PROOF = 4, 0.03  # by which the depth must change, and in what share of the view
NEIGHBOURS = [(down, across) for down in (-1, 0, 1) for across in (-1, 0, 1) if down or across]
RATE = 0.15  # at which a check revises the cells' scores
SPREAD, MASKED = (5, 5), 0.3  # the scores' mean over so many cells, above which the middle one is masked


class Look(NamedTuple):
    time: float
    contrast: np.ndarray  # at half the working size
    energy: np.ndarray  # of each cell's window
    grey: np.ndarray
    inverse_depth: np.ndarray

    def frame(self, camera: Camera, sigma: float) -> Frame:
        grey, noise = blur(self.grey), Noise(sigma, flow=0, passive=False)
        return Frame(grey, fill_holes(self.inverse_depth), local_contrast(grey), camera, noise, self.time)


def _windows(half: np.ndarray) -> np.ndarray:
    return cv2.blur(cv2.resize(half, None, fx=2 / CELL, fy=2 / CELL, interpolation=cv2.INTER_AREA), WINDOW)


def _hides_motion(before: Look, now: Look, still: np.ndarray, camera: Camera, sigma: float) -> bool:
    """Whether enough of those cells have not shifted at all, though their depth has changed."""
    old, new = (look.inverse_depth[CENTRE::CELL, CENTRE::CELL] for look in (before, now))
    proving = still & (old > 0) & (new > 0) & (np.abs(new - old) > DEPTH_SIGMAS * sigma)
    # A slow scene, or an edge along the motion, also looks much as it did, but as much so a pixel aside.
    unshifted = _windows(before.contrast * now.contrast)
    for shift in NEIGHBOURS:
        if np.count_nonzero(proving) < MIN_PROOF * proving.size:
            break
        proving &= unshifted > _windows(np.roll(before.contrast, shift, (0, 1)) * now.contrast)
    if proving.mean() < MIN_PROOF:
        return False
    # So does a part of the scene that the camera circles or heads for. One rigid motion then explains both.
    frame, previous = now.frame(camera, sigma), before.frame(camera, sigma)
    found = align(select_samples(frame, still.ravel().astype(np.float32)), previous, np.eye(4))
    brightness, depth_gap = np.abs(found.errors[:2, proving.ravel()[found.cells]])
    return bool(np.count_nonzero((brightness < 2.5) & (depth_gap < 1)) < len(depth_gap) / 2)


class Obstructions:
    def __init__(self) -> None:
        self.mask: np.ndarray | None = None  # of working pixels
        self._looks: deque[Look] = deque(maxlen=LOOK_BACK)
        self._scores: np.ndarray | None = None  # of each cell, from 0 for scene to 1 for lens

    def learn(
        self,
        grey: np.ndarray,
        inverse_depth: np.ndarray,
        sigma: float,
        time: float,
        camera: Camera,
    ) -> bool:
        """True when an obstruction is first found. `sigma` is the inverse depth's."""
        if self._looks and time - self._looks[-1].time < CHECK_EVERY:
            return False
        contrast = local_contrast(blur(cv2.resize(grey, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)))
        now = Look(time, contrast, _windows(contrast * contrast), grey, inverse_depth.copy())
        before = self._looks[0] if self._looks else now
        self._looks.append(now)

        textured = np.minimum(before.energy, now.energy) > MIN_TEXTURE
        correlation = _windows(before.contrast * contrast) / np.sqrt(before.energy * now.energy + 1e-9)
        still, changed = textured & (correlation > STILL), textured & (correlation < CHANGED)
        if np.count_nonzero(changed) < MIN_CHANGED * changed.size:  # the camera may be at rest
            return False
        if (scores := self._scores) is not None:
            scores += RATE * (still | changed) * (still - scores)
        elif np.count_nonzero(still) > MIN_STILL * still.size and _hides_motion(
            before, now, still, camera, sigma
        ):
            scores = still.astype(np.float32)
        else:
            return False
        is_new, masked = self._scores is None, cv2.blur(scores, SPREAD) > MASKED
        self._scores, self.mask = (
            (scores, masked.repeat(CELL, 0).repeat(CELL, 1)) if masked.any() else (None, None)
        )
        return is_new and self.mask is not None
