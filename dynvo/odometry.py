"""The estimator: frames in, the camera's pose and the movers out. It does no I/O."""

from functools import partial
from typing import Any

import numpy as np

from dynvo.camera import Camera, Imu
from dynvo.config import Config
from dynvo.depth.intake import Intake, Measurement
from dynvo.direct.frame import Frame
from dynvo.imaging.filters import invert
from dynvo.localisation.localiser import Localiser
from dynvo.objects import Hindsight, ObjectTracker
from dynvo.result import MovingObject, Result
from dynvo.runtime.stopwatch import Stopwatch
from dynvo.runtime.threads import Threads
from dynvo.sceneflow import SceneFlow
from dynvo.sceneflow.frames import Prepared
from dynvo.segmentation.segmenter import Segmenter


class Odometry:
    """Tracks one camera. Each has its own state; one is used from one thread at a time."""

    def __init__(self, camera: Camera, config: Config | None = None, *, imu: Imu | None = None) -> None:
        self.camera, self.config, self.imu = camera, config or Config(), imu
        c = self.config
        self._network = SceneFlow(c.weights, c.device, c.iterations, c.scene_scale)
        self._threads, self._watch = Threads(c.threads or self._network.useful_threads), Stopwatch()
        self._intake = Intake(camera, c, self._network.needs_colour)
        self._segmenter = Segmenter(self._network, c.iterations, self._threads, self._watch)
        self._localiser = Localiser(c.keyframes)
        self._objects = ObjectTracker()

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
        with self._threads.frame():
            with self._watch.step("depth"):
                measurement = self._intake.take(image, depth, right, time, ignore, instances)
                prepared = self._network.prepare(measurement.image, measurement.inverse_depth)
                frame = Frame(
                    prepared.grey,
                    prepared.inverse_depth,
                    prepared.contrast,
                    measurement.lens.camera,
                    measurement.noise,
                    measurement.time,
                )
            (self._follow if self._localiser.path else self._begin)(measurement, prepared, frame)
            return self._result(frame)

    def _begin(self, measurement: Measurement, prepared: Prepared, frame: Frame) -> None:
        self._segmenter.begin(frame, prepared)
        self._localiser.begin(frame, self._segmenter.memory.belief)
        self._objects.begin(measurement, frame)

    def _follow(self, measurement: Measurement, prepared: Prepared, frame: Frame) -> None:
        segmenter, localiser, objects = self._segmenter, self._localiser, self._objects
        interval = measurement.interval

        # Scene flow, its rigid clusters, and the static one.
        predict = partial(objects.predict, frame, localiser.fix.pose)
        expected = localiser.expected(interval), localiser.predicts(interval)
        segmentation = segmenter.segment(frame, prepared, *expected, predict)
        static = segmentation.static

        with self._watch.step("camera"):
            if static.is_valid:
                self._intake.calibrate(static.samples, segmentation.flow.previous, static.alignment.motion)
            fix = localiser.refine(frame, interval, static.T_previous_camera, static.weights)

        with self._watch.step("objects"):
            if lost := fix.status == "lost":
                objects.coast(measurement, frame)
            else:
                objects.update(
                    measurement, segmentation, localiser.step(fix, static.T_previous_camera), fix.pose
                )
            segmenter.remember(segmentation, lost, objects.moving_cells(), objects.tracked_cells())

        with self._watch.step("camera"):  # now that the movers are known, keyframes can leave them out
            localiser.accept(frame, interval, fix, segmenter.memory.belief, static.weights)

    def _result(self, frame: Frame) -> Result:
        fix = self._localiser.fix
        with self._watch.step("objects"):
            movers, mask = self._objects.report()
        number, depth = len(self._localiser.path) - 1, invert(frame.inverse_depth)
        return Result(
            number, frame.time, fix.pose.copy(), fix.covariance.copy(), fix.status, movers, depth, mask
        )

    def poses(self) -> np.ndarray:
        """N×4×4: every frame's T_world_camera so far, after the adjustments that followed it."""
        return self._localiser.poses()

    def backdated(self) -> dict[float, list[MovingObject]]:
        """By a frame's time: the movers in it that only later frames proved. They are in its live world."""
        return self._objects.history.backdated()

    def hindsight(self) -> Hindsight:
        """Every frame's movers and labels, as all the frames so far show them."""
        return self._objects.history.hindsight()

    def describe(self) -> dict[str, Any]:
        """For summary.json: what ran, what it learnt of the shutter, and each step's mean time."""
        return {
            "settings": self.config.model_dump(mode="json"),
            "weights": self.config.weights,
            "device": str(self._network.device),
            "kernels": self._network.kernels,
            "readout_s": float(self._localiser.keyframes.readout.values[0]),
            "stage_ms": self._watch.milliseconds(len(self._localiser.path)),
        }
