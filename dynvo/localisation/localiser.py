"""The camera's pose: the static cluster's motion, refined against keyframes, or else coasted."""

from functools import partial
from typing import NamedTuple

import numpy as np

from dynvo.camera import Imu
from dynvo.direct.frame import Frame
from dynvo.direct.observability import twist_units
from dynvo.geometry.se3 import from_vector, inverse, to_vector
from dynvo.localisation.clock import Clock
from dynvo.localisation.inertial import Inertial
from dynvo.localisation.keyframes import Keyframes, Match, Query
from dynvo.localisation.motion_model import MotionModel
from dynvo.localisation.path import UNANCHORED, Path, Row
from dynvo.localisation.places import PlaceDescriptor
from dynvo.localisation.pose_filter import PoseFilter
from dynvo.localisation.relocaliser import Relocaliser
from dynvo.localisation.sighting import Observed, Sighting, complete, observed_pose, observed_step
from dynvo.localisation.submaps import Submaps
from dynvo.localisation.uncertainty import RecentDrift, fit_covariance, motion_covariance
from dynvo.result import Status
from dynvo.segmentation.backdrop import Overturn
from dynvo.segmentation.prediction import Prediction
from dynvo.segmentation.segmenter import Segmentation

NEW_KEYFRAME_BELOW = 0.7  # overlap with the best one, or share of the static view that they cover
READOUT_EVERY, CONSTRAIN_EVERY = 2, 8  # frames
WEAK_ABOVE = 0.02  # radians, or that share of the scene's depth
STEP_PIXELS = 1  # the sigma of a measured step
UNMEASURED_SPEED = 0.5  # radians or scene depths a second: the sigma of a step that the flow did not give
PROBATION = 2  # frames that are weak after a lost one
WIDE_BASELINE_FRAMES = 2  # after the last measured one, in which corners may stand in for the flow
STUCK_SHARE, STUCK_SIGMA = 0.3, 0.1  # of a keyframe's weight; radians or scene depths that were missed
LONGEST_MEND = 10  # seconds of the path that are corrected when the world proves to be a mover


class Fix(NamedTuple):
    T_world_camera: np.ndarray
    T_previous_camera: np.ndarray  # the camera's own motion, without any correction of its pose
    covariance: np.ndarray  # of this frame's own error, within its submap
    status: Status
    reason: str = ""
    measured: bool = True  # in every direction
    match: Match | None = None  # if it is measured against keyframes
    overlap: float = 0


class Localiser:
    """For each frame after `begin`: `predict`, `locate`, then `accept`."""

    def __init__(self, use_keyframes: bool, imu: Imu | None) -> None:
        self.use_keyframes = use_keyframes
        self.keyframes, self.submaps, self.path = Keyframes(), Submaps(), Path()
        self.inertial = Inertial(imu)
        self.fix = Fix(np.eye(4), np.eye(4), 1e-12 * np.eye(6), "ok")
        self.T_odom_camera = np.eye(4)
        self._relocaliser, self._drift = Relocaliser(self.keyframes), RecentDrift()
        self._probation = self._unmeasured = 0  # frames: still to be weak, and since the last measured one
        self._anchor, self._variance = UNANCHORED, 1e-12  # for the path

    def begin(self, frame: Frame, belief: np.ndarray, imu_rows: np.ndarray | None) -> None:
        self.clock, self._query = Clock(frame.time), Query(frame, belief, np.zeros(6))
        self._units = twist_units(frame)
        self.motion = MotionModel(np.eye(4), self._units)
        self.inertial.predict(frame.time, imu_rows)
        self.accept(belief)

    def was_stuck_to(self, obstruction: np.ndarray | None) -> bool:
        """Whether the pose has rested on these pixels, which show the lens. The map is then given up."""
        if obstruction is None or self.keyframes.share_under(obstruction) < STUCK_SHARE:
            return False
        self._abandon(-np.inf, self.fix.T_world_camera)
        self.submaps.start(self.fix.T_world_camera, np.diag((STUCK_SIGMA * self._units) ** 2))
        return True

    def predict(self, frame: Frame, imu_rows: np.ndarray | None) -> Prediction:
        self.clock.tick(frame.time)
        self.motion.predict(self.clock.interval)
        self.inertial.predict(frame.time, imu_rows)
        if frame.measured.any():
            self._units = twist_units(frame)
        source = self.inertial.filter if self.inertial.is_proven and self.inertial.filter else self.motion
        slack = abs(self.clock.alternative / self.clock.interval - 1)
        reliable = source is not self.motion or self.motion.steady
        binding = source is not self.motion
        self._prediction = Prediction.of(
            frame, source.T_previous_camera, source.step_tolerance(), slack, reliable, binding
        )
        return self._prediction

    def locate(self, segmentation: Segmentation, fault: str) -> Fix:
        """`fault` says why the frame's depth cannot be used, if so."""
        if segmentation.overturn:
            self._mend(segmentation.overturn)
        sighting = self._sight(
            segmentation,
            None if fault else observed_step(segmentation, self.fix.measured, self.fix.status == "lost"),
            fault,
        )
        fix, reason = self._measure(sighting), fault or segmentation.static.fault
        if fix and self.inertial.overrules(fix.T_world_camera, fix.covariance, segmentation.static.samples):
            fix, sighting, reason = None, Sighting(), "the view moves but the IMU does not"
        self.fix = self._follow(fix) if fix else self._coast(sighting, reason)
        return self.fix

    def accept(self, belief: np.ndarray) -> None:
        """Adds the fix to the path, and keeps the frame if the keyframes cover it poorly."""
        fix, match, keyframes, added = self.fix, self.fix.match, self.keyframes, None
        covered = min(fix.overlap, keyframes.revise(match, belief)) if match else 0
        if match:
            self._anchor, self._variance = match.keyframes[0].number, fix.covariance[:3, :3].trace() / 3
            if fix.status == "ok" and len(self.path) % READOUT_EVERY == 0:
                keyframes.learn_readout(match)
        if self.use_keyframes and fix.measured and covered < NEW_KEYFRAME_BELOW:
            added = keyframes.add(self._query, fix.T_world_camera, belief, self.submaps.current)
            self._anchor = added.number if added else self._anchor
        pose = fix.T_world_camera
        if self._anchor != UNANCHORED:
            pose = inverse(keyframes.T_world_keyframe[self._anchor]) @ pose
        row = Row(
            self._anchor, pose, fix.T_previous_camera, self._variance, fix.measured, self.submaps.current
        )
        self.path.rows.append(row)
        if match and (added or len(self.path) % CONSTRAIN_EVERY == 0):
            keyframes.add_constraints(match, added)
        self.T_odom_camera = self.T_odom_camera @ fix.T_previous_camera
        if fix.measured:
            self.inertial.start(fix.T_world_camera)

    def covariance(self) -> np.ndarray:
        """Of the last pose: its own error, its keyframes', and that of the guesses under its submap."""
        shared = self._drift.covariance(self._units[0]) + self.submaps.covariance(self.fix.T_world_camera)
        return self.fix.covariance + shared

    def twist(self) -> np.ndarray:
        return self._source().end_twist.copy()

    def poses(self) -> np.ndarray:
        if not self.path:
            return np.empty((0, 4, 4))
        return self.path.adjusted(self.keyframes.T_world_keyframe, np.array(self.clock.times))

    def final_submaps(self) -> np.ndarray:
        return self.submaps.after_joins([row.submap for row in self.path.rows])

    def _source(self) -> PoseFilter:
        """What carries the pose when the images do not."""
        return self.inertial.filter if self.inertial.is_usable and self.inertial.filter else self.motion

    def _sight(self, segmentation: Segmentation, step: Observed | None, fault: str) -> Sighting:
        """Times the step, and looks for the keyframes where it leads, or else where the camera should be."""
        last, static, T_previous_camera = self.fix, segmentation.static, complete(step)
        timed = T_previous_camera is not None and self.motion.steady
        self.clock.settle(partial(self.motion.misfit, T_previous_camera, self._units) if timed else None)
        predicted = self._source()
        guesses = [predicted.T_world_camera]
        if T_previous_camera is not None:
            guesses.insert(0, last.T_world_camera @ T_previous_camera)
        likeliest = predicted.T_previous_camera if T_previous_camera is None else T_previous_camera
        start, _, end = self.motion.twists(likeliest, self.clock.interval)
        self.keyframes.revise_twist(self._query.frame.time, start)
        self._query = query = Query(segmentation.flow.frame, static.weights, end)
        if fault or not self.use_keyframes:
            return Sighting(step, doubt="keyframes are turned off")

        prior = np.diag(self._step_sigmas(T_previous_camera is not None) ** -2.0)
        for tries, guess in enumerate(guesses):
            nearby, overlap = self.keyframes.overlapping(query.frame, guess, self.submaps.current)
            if not nearby or not (match := self.keyframes.match(nearby, query, guess, prior)).is_valid:
                continue
            if tries:  # the cluster was a mover
                return Sighting(
                    None, observed_pose(match, last.measured), match, overlap, "keyframes contradict the flow"
                )
            # Two frames that show the world in every direction vouch for the keyframes that they match.
            vouched = T_previous_camera is not None and last.measured
            pose = Observed(match.T_world_camera) if vouched else observed_pose(match, last.measured)
            return Sighting(step, pose, match, overlap, segmentation.doubt)
        if step is None and (match := self._match_corners()):
            return Sighting(None, Observed(match.T_world_camera), match, 0, "found by corners alone")
        return Sighting(step, doubt=segmentation.doubt)

    def _step_sigmas(self, measured: bool) -> np.ndarray:
        pixel = 1 / self._query.frame.camera.fx
        return self._units * (STEP_PIXELS * pixel if measured else UNMEASURED_SPEED * self.clock.interval)

    def _match_corners(self) -> Match | None:
        """Against the last keyframe, across a step too long for the flow, if the camera can have made it."""
        kept = [keyframe for keyframe in self.keyframes.kept[::-1] if keyframe.number == self._anchor]
        if not kept or self._unmeasured >= WIDE_BASELINE_FRAMES:
            return None
        match = self._relocaliser.locate(self._query, kept[0], PlaceDescriptor(self._query.frame))
        possible = match and self._prediction.allows(inverse(self.fix.T_world_camera) @ match.T_world_camera)
        return match if possible else None

    def _measure(self, sighting: Sighting) -> Fix | None:
        """The fix, if the images give the pose or the step in every direction."""
        last, step, predicted = self.fix, complete(sighting.step), self._source().T_previous_camera
        chained = last.covariance + np.diag(self._step_sigmas(step is not None) ** 2)
        if complete(sighting.pose) is None or (match := sighting.match) is None:
            if step is None:
                return None
            return Fix(
                last.T_world_camera @ step, step, chained, "weak", sighting.doubt or "no keyframe matches"
            )

        covariance, reason = fit_covariance(match.alignment, chained), sighting.doubt
        correction = np.abs(to_vector(match.alignment.motion)) / 2
        limit = WEAK_ABOVE * self._units
        if step is None:
            step = inverse(last.T_world_camera) @ match.T_world_camera if last.measured else predicted
        if (np.hypot(np.sqrt(covariance.diagonal()), correction) > limit).any():
            reason = reason or ("the pose jumped" if (correction > limit / 2).any() else "the fit is loose")
        elif not self._prediction.allows(step):
            reason = reason or "an impossible change of velocity"
        covariance += motion_covariance(to_vector(step), self._units)
        status: Status = "weak" if reason else "ok"
        return Fix(match.T_world_camera, step, covariance, status, reason, True, match, sighting.overlap)

    def _follow(self, fix: Fix) -> Fix:
        """Acts on a measured fix: it may start a submap, or find an older one."""
        if not fix.match and self._unmeasured:
            fix = self._restart(fix)
        else:
            self.inertial.observe_pose(fix.T_world_camera, fix.covariance)
        if self.submaps.current:
            fix = self._relocalise(fix)
        if self._probation and fix.status == "ok":
            fix = fix._replace(status="weak", reason="just after a loss")
        self._probation, self._unmeasured = max(self._probation - 1, 0), 0
        interval = self.clock.interval
        twists = self.motion.twists(fix.T_previous_camera, interval)
        self.motion.follow(self.clock.times[-1], fix.T_world_camera, fix.covariance, twists)
        self._drift.add(twists[1] * interval, interval)
        self.inertial.remember(fix.T_previous_camera)
        return fix

    def _restart(self, fix: Fix) -> Fix:
        """Goes on from a coasted pose. After a lost frame, only an IMU keeps it close."""
        covariance = np.diag(self._step_sigmas(True) ** 2)
        self.inertial.observe_step(fix.T_previous_camera, covariance)
        bridged = self._source() is not self.motion
        pose = self._source().T_world_camera if bridged else fix.T_world_camera
        if (bridged or not self._probation) and (
            self.fix.covariance.diagonal() < (WEAK_ABOVE * self._units) ** 2
        ).all():
            self.submaps.loosen(pose, self.fix.covariance)
        else:
            self.submaps.start(pose, self.fix.covariance)
            self._anchor = UNANCHORED
        self.inertial.place(pose)
        return fix._replace(T_world_camera=pose, covariance=covariance, reason="restarted from a guess")

    def _relocalise(self, fix: Fix) -> Fix:
        pose, submap = fix.T_world_camera, self.submaps.current
        if not (found := self._relocaliser.search(self._query, pose, submap, self.submaps.covariance(pose))):
            return fix
        older, match = found
        T_old_new = match.T_world_camera @ inverse(pose)
        self.keyframes.join(submap, older, T_old_new)
        self.path.join(submap, T_old_new)
        self.submaps.join(older)
        self.inertial.place(match.T_world_camera)
        found_again = {"status": "weak", "reason": "an earlier submap was found again", "overlap": 1}
        return fix._replace(T_world_camera=match.T_world_camera, match=match, **found_again)

    def _coast(self, sighting: Sighting, reason: str) -> Fix:
        """Takes what was observed, direction by direction, and the prediction for the rest."""
        self.motion.coast()
        source, seen = self._source(), False
        for observed, observe in ((sighting.step, source.observe_step), (sighting.pose, source.observe_pose)):
            if observed and observed.partial is not None and observed.partial.any():
                seen |= observe(observed.T, observed.partial)
        if source is not self.motion:
            self.motion.take_over(source)
        self._unmeasured += 1
        self._probation = self._probation if seen else PROBATION
        reason = "the view does not show every direction" if seen else reason or "the view is blank"
        pose, step = source.T_world_camera, source.T_previous_camera
        return Fix(pose, step, source.pose_covariance, "weak" if seen else "lost", reason, measured=False)

    def _mend(self, overturn: Overturn) -> None:
        """What was taken for the world moves. Corrects the path as if it always had, at the same velocity."""
        rows, times = self.path.rows, np.array(self.clock.times[:-1])
        first = len(rows) - 1
        while first and rows[first - 1].measured and times[-1] - times[first - 1] < LONGEST_MEND:
            first -= 1
        poses, times = self.path.anchored(self.keyframes.T_world_keyframe, first), times[first:]
        known = max(len(poses) - 1 - len(overturn.steps), 0)
        true = poses[known]
        for step in overturn.steps[known - len(poses) + 1 :]:
            true = true @ step
        velocity = to_vector(true @ inverse(poses[-1])) / max(times[-1] - times[known], 1e-9)
        mended = from_vector(np.outer(times - times[0], velocity)) @ poses
        self.path.replace(mended)
        self._abandon(times[0], mended[-1])
        self.motion.predict(self.clock.interval)
        if known:  # the start was not seen
            sigma = np.linalg.norm((mended - poses)[known, :3, 3]) / 3
            self.submaps.start(mended[-1], np.diag(np.square([sigma] * 3 + [sigma / self._units[0]] * 3)))

    def _abandon(self, since: float, T_world_camera: np.ndarray) -> None:
        """Goes on from this pose, without what was learnt from a false world since that time."""
        self.keyframes.forget(since)
        self.inertial.stop()
        self.fix = self.fix._replace(T_world_camera=T_world_camera)
        self.motion = MotionModel(T_world_camera, self._units)
        self._anchor, self._probation = UNANCHORED, PROBATION
