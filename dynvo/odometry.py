"""The estimator: frames in, the camera's pose and the movers out. It does no I/O."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dynvo.camera import Camera, Imu
from dynvo.config import Config
from dynvo.depth.intake import Intake, Measurement
from dynvo.direct.frame import Frame
from dynvo.errors import ConfigError
from dynvo.geometry.axes import in_axes, level_world
from dynvo.geometry.se3 import is_rigid
from dynvo.imaging.filters import invert
from dynvo.localisation.inertial import checked_rows
from dynvo.localisation.localiser import Localiser
from dynvo.localisation.repeats import Repeats, carried_on
from dynvo.mapping.map_file import read_map, write_map
from dynvo.mapping.mapper import Mapper
from dynvo.objects import Hindsight, ObjectTracker
from dynvo.result import Internals, MovingObject, Result
from dynvo.runtime.stopwatch import Stopwatch
from dynvo.runtime.threads import limited
from dynvo.sceneflow import SceneFlow, SceneFlowModel
from dynvo.sceneflow.custom import CustomFlow
from dynvo.sceneflow.maps import Encoded
from dynvo.segmentation.segmenter import Segmentation, Segmenter


def _require_rigid(name: str, pose: ArrayLike | None) -> None:
    if pose is not None and ((pose := np.asarray(pose)).shape != (4, 4) or not is_rigid(pose)):
        raise ConfigError(f"{name} must be a rotation with a translation as its last column, above 0 0 0 1")


class Odometry:
    """Tracks one camera. Each has its own state; one is used from one thread at a time."""

    def __init__(
        self,
        camera: Camera,
        config: Config | None = None,
        *,
        imu: Imu | None = None,
        map: str | Path | None = None,
        model: SceneFlowModel | None = None,
    ) -> None:
        """With a `map` from `save_map`, submap 0 is that map's world."""
        self._map = None if map is None else read_map(Path(map))
        self.camera, self.config, self.imu = camera, config or Config(), imu
        c = self.config
        _require_rigid("camera_to_body", c.camera_to_body)
        _require_rigid("T_camera_imu", imu.T_camera_imu if imu else None)
        if self._map and not c.keyframes:
            raise ConfigError("a map cannot be used with the setting keyframes turned off")
        settings = c.weights, c.device, c.iterations, c.scene_scale
        self._network = SceneFlow(*settings) if model is None else CustomFlow(model)
        self._threads = c.threads or self._network.useful_threads
        with limited(self._threads):  # which first finds the libraries: that would delay a frame
            self.reset()

    def reset(self) -> None:
        """Forgets every frame so far. The next one starts a new world, or looks for the given map's."""
        c, self._watch = self.config, Stopwatch()
        self._intake = Intake(self.camera, c, self._network.needs_colour)
        self._segmenter = Segmenter(self._network, c.iterations, self._watch)
        self._localiser = Localiser(c.keyframes, self.imu)
        self._repeats, self._objects = Repeats(), ObjectTracker()
        self._mapper = Mapper(self._localiser, c.loops, self._map, c.max_keyframes)
        self._segmentation: Segmentation | None = None
        self._frames, self._unsettled = 0, False  # the count is of those that were tracked

    def track(
        self,
        image: np.ndarray,
        depth: np.ndarray | None = None,
        right: np.ndarray | None = None,
        time: float | None = None,
        *,
        ignore: np.ndarray | None = None,
        instances: np.ndarray | None = None,
        imu: np.ndarray | None = None,
    ) -> Result:
        """Images are uint8, RGB or grey; `depth` is metres; `time` is seconds.

        On the image's pixels: nothing is used where `ignore` is true, and `instances` numbers known things.
        `imu` is N×7, the IMU's rows since the last frame: seconds, rad/s and m/s².
        """
        imu = checked_rows(imu)
        with limited(self._threads):
            with self._watch.step("depth"):
                measurement = self._intake.take(image, depth, right, time, ignore, instances, self._settle)
            if self._repeats.passes_over(measurement, self._localiser.is_moving, imu):
                self._settle()
                return carried_on(self._result(), measurement)
            with self._watch.step("depth"):
                prepared = self._network.prepare(measurement.image, measurement.inverse_depth)

            # The encoder runs on the other threads meanwhile.
            with self._watch.step("scene_flow"), self._network.encoding(prepared) as encoded:
                self._settle()
                with self._watch.step("depth"):
                    images = prepared.grey, prepared.inverse_depth, prepared.contrast
                    frame = Frame(*images, measurement.lens.camera, measurement.noise, measurement.time)
                imu = self._repeats.take_imu_rows()
                was_stuck = bool(self._localiser.path) and self._predict(measurement, encoded, frame, imu)

            if self._localiser.path:
                self._follow(measurement, frame, was_stuck)
            else:
                self._begin(measurement, encoded, frame, imu)
            with self._watch.step("objects"):
                self._report = self._objects.report()
            self._frames, self._unsettled = self._frames + 1, True
            return self._result()

    def _settle(self) -> None:
        """What later frames keep of the last one. Its result needs none of it, so it waits.

        It is done beside the next frame's stereo matcher or encoder, or when anything asks for it.
        """
        if not self._unsettled:
            return
        self._unsettled, segmenter, objects = False, self._segmenter, self._objects
        with limited(self._threads):
            if self._segmentation:
                with self._watch.step("static"):
                    lost = not self._localiser.fix.measured
                    segmenter.remember(
                        self._segmentation, lost, objects.moving_cells(), objects.tracked_cells()
                    )
                with self._watch.step("camera"):  # now that the movers are known, keyframes leave them out
                    self._localiser.accept(segmenter.memory.belief)
            with self._watch.step("map"):
                self._mapper.update(segmenter.memory.belief)

    def _begin(
        self, measurement: Measurement, encoded: Encoded, frame: Frame, imu: np.ndarray | None
    ) -> None:
        self._segmenter.begin(frame, encoded)
        self._localiser.begin(frame, self._segmenter.memory.belief, imu)
        self._objects.begin(measurement, frame)

    def _predict(
        self, measurement: Measurement, encoded: Encoded, frame: Frame, imu: np.ndarray | None
    ) -> bool:
        """Gives whether the pose has rested on something that is fixed to the lens."""
        localiser = self._localiser
        with self._watch.step("camera"):
            if was_stuck := localiser.was_stuck_to(measurement.obstruction):
                self._segmenter.forget_world()
            prediction = localiser.predict(frame, imu, self._repeats.frames)
        movers = partial(self._objects.predict, frame, localiser.fix.T_world_camera)
        self._segmenter.expect(frame, encoded, prediction, movers)
        return was_stuck

    def _follow(self, measurement: Measurement, frame: Frame, was_stuck: bool) -> None:
        localiser, objects = self._localiser, self._objects

        # Scene flow, its rigid clusters, and the static one.
        segmentation = self._segmentation = self._segmenter.segment()
        static = segmentation.static

        with (
            self._watch.step("objects"),
            objects.looking(measurement, segmentation),
            self._watch.step("camera"),
        ):
            fix = localiser.locate(segmentation, measurement.fault)
            if fix.measured and static.is_valid:
                self._intake.calibrate(static.samples, segmentation.flow.previous, static.alignment.motion)

        with self._watch.step("objects"):
            if false_world := was_stuck or segmentation.overturn is not None:
                objects.disown()
            if false_world or not fix.measured:
                objects.coast(measurement, frame)
            else:
                measurement = measurement._replace(interval=localiser.clock.interval)
                objects.update(measurement, fix.T_previous_camera, fix.T_world_camera)

    def _result(self) -> Result:
        localiser, fix, frame = self._localiser, self._localiser.fix, self._localiser.query.frame
        movers, mask = self._report
        down = localiser.inertial.down if localiser.inertial.is_running else self._objects.down
        return Result(
            frame=self._frames + len(self._repeats) - 1,
            time=frame.time,
            pose=fix.T_world_camera.copy(),
            covariance=localiser.covariance(),
            status=fix.status,
            objects=movers,
            depth=invert(frame.inverse_depth),
            mask=mask,
            reason=fix.reason,
            submap=localiser.submaps.current,
            odom_pose=localiser.T_odom_camera.copy(),
            twist=localiser.twist(),
            gravity=None if down is None else down.copy(),
        )

    def in_body(self, result: Result) -> Result:
        """The result of the body that `camera_to_body` gives, in a world with z up."""
        if self.config.camera_to_body is None:
            raise ConfigError("the body's axes need the setting camera_to_body")
        T_body_camera = np.array(self.config.camera_to_body)
        return in_axes(result, T_body_camera, level_world(T_body_camera, result.gravity))

    def refine(self) -> None:
        """For the end of a run: adjusts all keyframes at once, for `poses` and `save_map`."""
        self._settle()
        with limited(self._threads), self._watch.step("map"):
            self._mapper.refine()

    def save_map(self, path: str | Path) -> None:
        """For `Odometry(..., map=path)`. Tracking can go on."""
        self._settle()
        write_map(Path(path), self._mapper.saved())

    def poses(self) -> np.ndarray:
        """N×4×4: every frame's T_world_camera so far, after the adjustments that followed it."""
        self._settle()
        return self._repeats.poses(self._localiser.poses())

    def submaps(self) -> np.ndarray:
        """Every frame's submap so far, after the joins that followed it."""
        self._settle()
        return self._repeats.filled(self._localiser.final_submaps())

    def backdated(self) -> dict[float, list[MovingObject]]:
        """By a frame's time: the movers in it that only later frames proved. They are in its live world."""
        return self._objects.history.backdated()

    def hindsight(self) -> Hindsight:
        """Every frame's movers and labels, as all the frames so far show them."""
        hindsight = self._objects.history.hindsight()
        return replace(hindsight, objects=self._repeats.movers(hindsight.objects))

    def internals(self) -> Internals:
        """The last frame's scene flow and rigid clusters, and the keyframes before it, for display."""
        field, clusters = self._segmentation.on_grid() if self._segmentation else (None, None)
        loops = tuple(self._mapper.loops)
        return Internals(field, clusters, self._localiser.keyframes.T_world_keyframe.copy(), loops)

    def describe(self) -> dict[str, Any]:
        """For summary.json: what ran, what it learnt of the sensors, and each step's mean time."""
        self._settle()
        return {
            "settings": self.config.model_dump(mode="json"),
            "weights": self.config.weights,
            "device": str(self._network.device),
            "kernels": self._network.kernels,
            "threads": self._threads,
            "notes": self._intake.notes() + self._localiser.inertial.notes() + self._mapper.notes(),
            "imu": self._localiser.inertial.describe(),
            "loops": len(self._mapper.loops),
            "readout_s": float(self._localiser.keyframes.readout.values[0]),
            "stage_ms": self._watch.milliseconds(len(self._localiser.path)),
        }
