"""The camera's pose: the static cluster's motion, refined against keyframes."""

from math import hypot
from typing import NamedTuple

import numpy as np

from dynvo.direct.alignment import CORRELATION_FACTOR
from dynvo.direct.frame import Frame
from dynvo.geometry.se3 import from_vector, inverse, to_vector
from dynvo.localisation.keyframes import Keyframes, Match, Query
from dynvo.localisation.motion_model import MotionModel
from dynvo.localisation.path import Path
from dynvo.localisation.places import PlaceDescriptor
from dynvo.result import Status

NEW_KEYFRAME_BELOW = 0.7  # likeness to the best one, or share of the static view that they know
COASTING_TIME = 0.5  # seconds over which a lost camera comes to rest
LONGEST_GUESS = 0.3  # seconds of motion that are extrapolated
READOUT_EVERY = 2  # frames
CONSTRAIN_EVERY = 8  # frames
SHIFT = np.repeat([1, 0], 3)
WEAK_ABOVE = 0.02  # radians, or that share of the scene's depth
PLACES_TRIED = 5
# Blur, rolling shutters and errors of scale spoil all samples alike, by these shares of a step.
ROTATION_ERROR, SCALE_ERROR = np.repeat([0.12, 0.25], 3), 0.015


class Fix(NamedTuple):
    pose: np.ndarray
    covariance: np.ndarray
    status: Status
    match: Match | None = None
    overlap: float = 0
    jumped: bool = False  # onto an old island, so the step from the last pose is not the camera's motion


class Localiser:
    def __init__(self, use_keyframes: bool) -> None:
        self.use_keyframes = use_keyframes
        self.keyframes = Keyframes()
        self.fix = Fix(np.eye(4), 1e-12 * np.eye(6), "ok")
        self.velocity = np.zeros(6)  # per second, in the camera's frame
        self.adrift = False  # lost, with no keyframe since to say where the camera is
        self.path, self.motion_model, self.jitter = Path(), MotionModel(), 0.0

    def begin(self, frame: Frame, belief: np.ndarray) -> None:
        self.query = Query(frame, belief, np.zeros(6))
        self.accept(frame, 0, self.fix, belief, belief)

    def predicts(self, interval: float) -> bool:
        """Whether `expected` is more than a guess."""
        return len(self.path) > 1 and self.fix.status != "lost" and interval < LONGEST_GUESS

    def step(self, fix: Fix, motion: np.ndarray | None) -> np.ndarray:
        """The motion from the fix's camera into the last: the static cluster's, which no keyframe jolts."""
        return inverse(self.fix.pose) @ fix.pose if motion is None else motion

    def expected(self, interval: float) -> np.ndarray:
        """The motion from the next camera into the last."""
        return from_vector(self.velocity * min(interval, LONGEST_GUESS))

    def refine(self, frame: Frame, interval: float, motion: np.ndarray | None, trust: np.ndarray) -> Fix:
        """`motion` is the static cluster's, if there is one; `trust` weighs the frame's cells."""
        units = np.array([1 / frame.mean_inverse_depth] * 3 + [1] * 3)
        # A measured step is good to about a pixel; an unmeasured one, to a brisk turn of the hand.
        prior_sigma = units * (0.5 * interval if motion is None else 1 / frame.camera.fx)
        step = self.expected(interval) if motion is None else motion
        guess = self.fix.pose @ step
        self.motion_model.step(twist := to_vector(step), interval, self.predicts(interval))
        self.query = Query(frame, trust, self.motion_model.now)
        self.keyframes.revise_twist(self.path.rows[-1][0], self.motion_model.before)
        unrefined = Fix(
            guess, self.fix.covariance + np.diag(prior_sigma**2), "lost" if motion is None else "weak"
        )
        if not self.use_keyframes:
            return unrefined

        keyframes, overlap = self.keyframes.overlapping(frame, guess)
        fix = unrefined
        if keyframes:
            prior = np.diag(prior_sigma**-2.0)
            match = self.keyframes.match(keyframes, self.query, guess, prior)
            if second_try := not match.is_valid and motion is not None:  # the cluster may have been a mover
                coasted = self.fix.pose @ self.expected(interval)
                match = self.keyframes.match(keyframes, self.query, coasted, prior)
            if match.is_valid:
                covariance = np.linalg.inv(
                    match.alignment.information / CORRELATION_FACTOR + np.linalg.inv(unrefined.covariance) / 4
                )
                # A pose far from where the flow led is a jump, however well it fits.
                doubt = np.hypot(np.sqrt(covariance.diagonal()), to_vector(match.alignment.motion) / 2)
                firm = (doubt < WEAK_ABOVE * units).all() and self.fix.status != "lost" and not second_try
                travel, turn = (hypot(*part) for part in twist.reshape(2, 3).tolist())
                covariance += np.diag(
                    (ROTATION_ERROR * turn * units) ** 2 + (SCALE_ERROR * travel * SHIFT) ** 2
                )
                fix = Fix(match.T_world_camera, covariance, "ok" if firm else "weak", match, overlap)
        return self._recognise(frame, fix, trust) or fix

    def _recognise(self, frame: Frame, fix: Fix, trust: np.ndarray) -> Fix | None:
        """Tries a keyframe that the pose cannot lead to: any if it is unsure, else one of an older island."""
        keyframes = self.keyframes
        # One frame that the static cluster has placed is not yet unsure, and corners are slow to find.
        unsure = not fix.match and (fix.status == "lost" or not self.fix.match)
        others = [k for k in keyframes.kept if unsure or keyframes.submaps[k.number] < keyframes.submap]
        if not others:
            return None
        place = PlaceDescriptor(frame)
        ranked = np.argsort([-place.thumbnail @ keyframe.place.thumbnail for keyframe in others])[
            :PLACES_TRIED
        ]
        keyframe = others[ranked[len(self.path) % len(ranked)]]
        if fix.match and place.thumbnail @ keyframe.place.thumbnail < 0.5 * len(place.thumbnail):
            return None
        if (motion := keyframe.place.locate(place)) is None:
            return None
        rough = keyframes.T_world_keyframe[keyframe.number] @ inverse(motion)
        match = keyframes.match([keyframe], self.query, rough)
        if not match.is_valid:
            return None
        submap = int(keyframes.submaps[keyframe.number])
        keyframes.join(submap, match.T_world_camera @ inverse(fix.pose) if fix.match else None)
        return Fix(
            match.T_world_camera,
            np.linalg.inv(match.alignment.information / CORRELATION_FACTOR + np.eye(6)),
            "weak",
            match,
            1,
            True,
        )

    def accept(self, frame: Frame, interval: float, fix: Fix, belief: np.ndarray, trust: np.ndarray) -> None:
        """Takes the fix as this frame's, and keeps the frame if the keyframes cover it poorly."""
        if fix.status == "lost":
            self.velocity *= np.exp(-interval / COASTING_TIME)
        elif interval and not fix.jumped and self.fix.status != "lost":
            self.velocity = to_vector(inverse(self.fix.pose) @ fix.pose) / self.motion_model.taken
        keyframes, anchor = self.keyframes, self.path.anchor
        self.adrift = not fix.match and (fix.status == "lost" or self.adrift)
        stale = True
        if fix.match:
            stale = min(fix.overlap, keyframes.revise(fix.match, belief)) < NEW_KEYFRAME_BELOW
            anchor = fix.match.keyframes[0].number
            if fix.status == "ok" and len(self.path) % READOUT_EVERY == 0:
                keyframes.learn_readout(fix.match)
        added = None
        if (
            self.use_keyframes
            and fix.status != "lost"
            and stale
            and (added := keyframes.add(self.query, fix.pose, belief))
        ):
            anchor = added.number
            if self.adrift:
                keyframes.start_submap(added)
        if fix.match or fix.status != "weak":  # a chained pose's covariance is drift, which neighbours share
            self.jitter = fix.covariance[:3, :3].trace() / 3
        self.path.add(frame.time, fix.pose, self.jitter, fix.jumped, anchor, keyframes.T_world_keyframe)
        self.fix = fix
        if fix.match and (added or len(self.path) % CONSTRAIN_EVERY == 0):
            keyframes.add_constraints(fix.match, added)

    def poses(self) -> np.ndarray:
        return self.path.adjusted(self.keyframes.T_world_keyframe)
