"""The camera's pose: the static cluster's motion, refined against keyframes, or else coasted."""

from functools import partial

import numpy as np

from dynvo.camera import Imu
from dynvo.direct.frame import Frame
from dynvo.direct.observability import twist_units
from dynvo.geometry.se3 import adjoint, inverse
from dynvo.localisation.clock import Clock
from dynvo.localisation.inertial import Inertial
from dynvo.localisation.keyframe import Keyframe, Query
from dynvo.localisation.keyframes import NO_LOCAL_MAP, Keyframes
from dynvo.localisation.measurement import Fix, Situation, Step, measure_pose, measure_step
from dynvo.localisation.motion_model import MotionModel
from dynvo.localisation.path import LONGEST_MEND, UNANCHORED, Path
from dynvo.localisation.pose_filter import PoseFilter
from dynvo.localisation.submaps import Submaps
from dynvo.localisation.uncertainty import WEAK_ABOVE, RecentDrift, step_sigmas
from dynvo.segmentation.backdrop import Overturn
from dynvo.segmentation.prediction import Prediction
from dynvo.segmentation.segmenter import Segmentation

NEW_KEYFRAME_BELOW = 0.7  # overlap with the best one, or share of the static view that they cover
# Each keyframe in the local map beyond so many lowers the overlap that is needed, or a room would never fill.
CROWDED, LENIENCY = 200, 0.001
# With fewer, a depth sensor needs up to this much more overlap: each of its keyframes is a little bent by the
# motion at its moment, and near ones average that out.
STRICTNESS = 0.1
READOUT_EVERY, CONSTRAIN_EVERY = 2, 8  # frames
RESTING = 3  # pixels a second
PROBATION = 2  # frames that are weak after a lost one
WIDE_BASELINE_FRAMES = 2  # after the last measured one, in which corners may stand in for the flow
STUCK_SHARE, STUCK_SIGMA = 0.3, 0.1  # of a keyframe's weight; radians or scene depths that were missed


class Localiser:
    """For each frame after `begin`: `predict`, `locate`, then `accept`."""

    def __init__(self, use_keyframes: bool, imu: Imu | None) -> None:
        self.use_keyframes = use_keyframes
        self.keyframes, self.submaps, self.path = Keyframes(), Submaps(), Path()
        self.inertial = Inertial(imu)
        self.fix = Fix(np.eye(4), np.eye(4), 1e-12 * np.eye(6), "ok")
        self.T_odom_camera = np.eye(4)
        self._drift, self._found_again = RecentDrift(), False
        self._probation = self._unmeasured = 0  # frames: still to be weak, and since the last measured one
        self.anchor, self._variance = UNANCHORED, 1e-12  # for the path

    def begin(self, frame: Frame, belief: np.ndarray, imu_rows: np.ndarray | None) -> None:
        self.clock, self.query = Clock(frame.time), Query(frame, belief, np.zeros(6))
        self._units = twist_units(frame)
        self.motion = MotionModel(np.eye(4), self._units)
        self.inertial.predict(frame.time, imu_rows)
        self.inertial.start(self.fix.T_world_camera)
        self.accept(belief)

    @property
    def is_moving(self) -> bool:
        """Whether the camera is tracked, and fast enough for its image to change."""
        if not self.path or self.fix.status == "lost":
            return False
        return bool(np.abs(self.motion.twist / self._units).max() * self.query.frame.camera.fx > RESTING)

    def was_stuck_to(self, obstruction: np.ndarray | None) -> bool:
        """Whether the pose has rested on these pixels, which show the lens. Its keyframes then go."""
        if obstruction is None or self.keyframes.share_under(obstruction) < STUCK_SHARE:
            return False
        self._abandon(self.clock.times[-1] - LONGEST_MEND, self.fix.T_world_camera)
        self.submaps.start(self.fix.T_world_camera, np.diag((STUCK_SIGMA * self._units) ** 2))
        return True

    def predict(self, frame: Frame, imu_rows: np.ndarray | None, frames: int) -> Prediction:
        self.clock.tick(frame.time, frames)
        self.motion.predict(self.clock.interval)
        self.inertial.predict(frame.time, imu_rows)
        if frame.measured.any():
            self._units = twist_units(frame)
        binding = self.inertial.predicts
        source = self._source() if binding else self.motion
        step, timing = source.T_previous_camera, abs(self.clock.alternative / self.clock.interval - 1)
        reliable = binding or self.motion.steady
        self._prediction = Prediction.of(frame, step, source.step_tolerance(), timing, reliable, binding)
        return self._prediction

    def locate(self, segmentation: Segmentation, fault: str) -> Fix:
        """`fault` says why the frame's depth cannot be used, if so."""
        if segmentation.overturn:
            self._mend(segmentation.overturn)
        static, step = segmentation.static, None if fault else measure_step(segmentation, self.fix)
        situation = self._situation(segmentation, step)
        fix = None if fault else measure_pose(self.keyframes, situation, step)
        if fix and self.inertial.overrules(
            fix.T_world_camera, fix.covariance, bool(fix.match), static.samples
        ):
            fix, step, fault = None, None, "the view moves but the IMU does not"
        if fix:
            self.fix = self._follow(fix.doubted(segmentation.doubt))
            self.inertial.start(self.fix.T_world_camera)
        else:
            self.fix = self._coast(step, fault or static.fault)
        self.T_odom_camera = self.T_odom_camera @ self.fix.T_previous_camera
        return self.fix

    def accept(self, belief: np.ndarray) -> None:
        """Adds the fix to the path, and keeps the frame if the keyframes cover it poorly."""
        fix, match, keyframes = self.fix, self.fix.match, self.keyframes
        least = 0 if self.query.frame.noise.passive else -STRICTNESS
        overlap = fix.overlap + max((len(keyframes.local.ways) - CROWDED) * LENIENCY, least)
        covered = min(overlap, keyframes.revise(match, belief)) if match else 0
        if match:
            self.anchor, self._variance = match.keyframes[0].number, fix.covariance[:3, :3].trace() / 3
            if fix.status == "ok" and len(self.path) % READOUT_EVERY == 0:
                keyframes.learn_readout(match)
        if self.use_keyframes and fix.measured and covered < NEW_KEYFRAME_BELOW:
            self.keep(belief)
        elif match and (len(self.path) + 1) % CONSTRAIN_EVERY == 0:
            self._constrain(None)
        pose = fix.T_world_camera
        if self.anchor != UNANCHORED:
            pose = inverse(keyframes.T_world_keyframe[self.anchor]) @ pose
        self.path.append(
            self.anchor, pose, fix.T_previous_camera, self._variance, fix.measured, self.submaps.current
        )

    def keep(self, belief: np.ndarray) -> Keyframe | None:
        """The frame as a keyframe, unless too little of it is static."""
        if keyframe := self.keyframes.made_at(self.query.frame.time):
            return keyframe
        if keyframe := self.keyframes.add(self.query, self.fix.T_world_camera, belief, self.submaps.current):
            self.anchor = keyframe.number
            self._constrain(keyframe.number)
        return keyframe

    def move(self, T_new_old: np.ndarray) -> None:
        """Between two frames: the keyframes in use have been moved so, and the camera follows them."""
        self.fix = self.fix._replace(T_world_camera=(pose := T_new_old @ self.fix.T_world_camera))
        self.motion.T_world_camera = pose
        self.inertial.place(pose)
        self.keyframes.local = self.keyframes.around(self.anchor)

    def join(self, submap: int, older: int, T_old_new: np.ndarray) -> None:
        """Between two frames: moves a submap into an older one. The camera is in either."""
        leaving = submap == self.submaps.current
        self.keyframes.join(submap, older, T_old_new)
        self.path.join(self.submaps.join(submap, older), T_old_new)
        self.move(T_old_new if leaving else np.eye(4))
        self._found_again = leaving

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
        return self.submaps.after_joins(self.path.rows["submap"].tolist())

    def _constrain(self, added: int | None) -> None:
        """Links the keyframes that the frame matches, to it if it was added, and renews the local map."""
        keyframes, fix = self.keyframes, self.fix
        links = keyframes.measure_links(fix.match, added) if fix.match else {}
        for pair, link in links.items():
            keyframes.graph.add(pair, link)
        if added is not None and links:
            to_first = adjoint(np.array([link.T_first_second for link in links.values()]))
            informations = np.array([link.information for link in links.values()])
            self._drift.add_keyframe((to_first.mT @ informations @ to_first).sum(0))
        elif added is not None:
            keyframes.link_loosely(added, fix.covariance + np.diag((WEAK_ABOVE * self._units) ** 2))
        keyframes.local = keyframes.around(self.anchor)

    def _source(self) -> PoseFilter:
        """What carries the pose when the images do not."""
        return self.inertial.filter if self.inertial.is_usable and self.inertial.filter else self.motion

    def _situation(self, segmentation: Segmentation, step: Step | None) -> Situation:
        """Times the step, which gives this frame's twist and the last one's."""
        source, clock = self._source(), self.clock
        motion = step.T_previous_camera if step and step.partial is None else source.T_previous_camera
        timed = motion is not source.T_previous_camera and self.motion.steady
        clock.settle(partial(self.motion.misfit, motion, self._units) if timed else None)
        start, _, end = self.motion.twists(motion, clock.interval)
        self.keyframes.revise_twist(self.query.frame.time, start)
        self.query = Query(segmentation.flow.frame, segmentation.static.weights, end)
        recent = (
            None if step or self._unmeasured >= WIDE_BASELINE_FRAMES else self.keyframes.kept.get(self.anchor)
        )
        known = self.query, self.fix, source, self._prediction
        return Situation(*known, clock.interval, self._units, recent)

    def _follow(self, fix: Fix) -> Fix:
        """Acts on a measured fix: it may start a submap."""
        if not fix.match and self._unmeasured:
            fix = self._restart(fix)
        else:
            self.inertial.observe_pose(fix.T_world_camera, fix.covariance)
        if self._found_again:
            fix, self._found_again = fix.doubted("an earlier submap was found again"), False
        if self._probation and fix.status == "ok":
            fix = fix.doubted("just after a loss")
        self._probation, self._unmeasured = max(self._probation - 1, 0), 0
        interval = self.clock.interval
        twists = self.motion.twists(fix.T_previous_camera, interval)
        self.motion.follow(self.clock.times[-1], fix.T_world_camera, fix.covariance, twists)
        self._drift.add(twists[1] * interval, interval)
        self.inertial.remember(fix.T_previous_camera)
        return fix

    def _restart(self, fix: Fix) -> Fix:
        """Goes on from a coasted pose. After a lost frame, only an IMU keeps it close."""
        covariance = np.diag(step_sigmas(self.query.frame, self._units, self.clock.interval, True) ** 2)
        self.inertial.observe_step(fix.T_previous_camera, covariance)
        bridged = self._source() is not self.motion
        pose = self._source().T_world_camera if bridged else fix.T_world_camera
        is_close = (self.fix.covariance.diagonal() < (WEAK_ABOVE * self._units) ** 2).all()
        if is_close and (bridged or not self._probation):
            self.submaps.loosen(pose, self.fix.covariance)
        else:
            self.submaps.start(pose, self.fix.covariance)
            self.anchor, self.keyframes.local = UNANCHORED, NO_LOCAL_MAP
        self.inertial.place(pose)
        return fix._replace(T_world_camera=pose, covariance=covariance, reason="restarted from a guess")

    def _coast(self, step: Step | None, reason: str) -> Fix:
        """Takes the step in the directions in which it was observed, and the prediction for the rest."""
        self.motion.coast()
        source, seen = self._source(), False
        if step and step.partial is not None and step.partial.any():
            seen = source.observe_step(step.T_previous_camera, step.partial)
        if source is not self.motion:
            self.motion.take_over(source)
        self._unmeasured += 1
        self._probation = self._probation if seen else PROBATION
        pose, covariance = source.T_world_camera, source.pose_covariance
        fix = Fix(
            pose, source.T_previous_camera, covariance, "lost", reason or "the view is blank", measured=False
        )
        return fix.doubted("the view does not show every direction" * seen)

    def _mend(self, overturn: Overturn) -> None:
        times, before = np.array(self.clock.times[:-1]), self.fix.T_world_camera
        mended = self.path.mend(self.keyframes.T_world_keyframe, times, overturn.steps)
        self._abandon(times[-len(mended)], mended[-1])
        self.motion.predict(self.clock.interval)
        if (unseen := 1 - (len(overturn.steps) + 1) / len(mended)) > 0:  # that share of it is extrapolated
            sigma = unseen * np.linalg.norm((mended[-1] - before)[:3, 3]) / 3
            self.submaps.start(mended[-1], np.diag((sigma / self._units[0] * self._units) ** 2))

    def _abandon(self, since: float, T_world_camera: np.ndarray) -> None:
        """Goes on from this pose, without what was learnt from a false world since that time."""
        self.keyframes.forget(since)
        self.inertial.stop()
        self.fix = self.fix._replace(T_world_camera=T_world_camera)
        self.motion = MotionModel(T_world_camera, self._units)
        self.anchor, self._probation = UNANCHORED, PROBATION
