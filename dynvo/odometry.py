"""The estimator: frames in, the camera's pose and the movers out. It does no I/O."""

from typing import Any

import numpy as np
import torch

from dynvo.camera import Camera
from dynvo.clusters import Flow, rigid_motions
from dynvo.config import Config
from dynvo.frame import Frame
from dynvo.intake import Intake, Shot
from dynvo.localiser import Localiser
from dynvo.objects import ObjectTracker
from dynvo.result import MovingObject, Result
from dynvo.sceneflow import SceneFlow
from dynvo.sceneflow.frames import invert
from dynvo.sceneflow.network import Encoded
from dynvo.static import StaticMemory, World
from dynvo.stopwatch import Stopwatch
from dynvo.threads import Threads
from dynvo.warm_start import WarmStart

WARM_ITERATIONS = 1  # of the network, when it starts from the last frame's motions
COLD_ITERATIONS = 3
SETTING_UP = 0.3  # of an iteration's time, before the first
LITE_THREADS = 4  # its maps are too small to share among more
UNSETTLED = 2.5  # times the usual error of the static cells' flow
BRISK_INTERVAL = 0.06  # seconds: after a longer one that start is poorer, and gets one more


class Odometry:
    """Tracks one camera. Each has its own state; one is used from one thread at a time."""

    _previous: Frame
    _encoded: Encoded
    _memory: StaticMemory
    _objects: ObjectTracker

    def __init__(self, camera: Camera, config: Config | None = None) -> None:
        self.camera, self.config = camera, config or Config()
        c = self.config
        self._network = SceneFlow(c.weights, c.device, c.iterations, c.scene_scale)
        full, offered = self._network.architecture.official, torch.get_num_threads()
        self._threads = Threads(c.threads or (offered if full else min(offered, LITE_THREADS)))
        self._intake = Intake(camera, c, colour=full)
        self._localiser = Localiser(c.keyframes)
        self._start, self._watch = WarmStart(), Stopwatch()

    def track(
        self,
        image: np.ndarray,
        depth: np.ndarray | None = None,
        right: np.ndarray | None = None,
        time: float | None = None,
    ) -> Result:
        """Images are uint8, RGB or grey; `depth` is metres; `time` is seconds."""
        with self._threads.frame():
            self._watch.start()
            return self._track(self._intake.take(image, depth, right, time))

    def _track(self, shot: Shot) -> Result:
        lens, prepared = self._intake.lens, self._network.prepare(shot.image, shot.inverse)
        frame = Frame(prepared, lens.camera, shot.stereo, shot.time)
        self._watch.lap("depth")

        encoded = self._network.encode(prepared)
        self._watch.lap("scene_flow")
        if self._localiser.path:
            self._follow(frame, encoded)
        else:
            self._memory, self._objects = StaticMemory(frame), ObjectTracker(frame, lens)
            self._localiser.begin(frame, self._memory.belief)
        self._previous, self._encoded = frame, encoded

        fix, labels = self._localiser.fix, self._objects.labels()
        result = Result(
            len(self._localiser.path) - 1,
            frame.time,
            fix.pose.copy(),
            fix.covariance.copy(),
            fix.status,
            self._objects.report(),
            invert(frame.inverse),
            lambda: lens.labels_back(frame.paint(labels)),
        )
        self._watch.lap("objects")
        return result

    def _follow(self, frame: Frame, encoded: Encoded) -> None:
        previous, localiser, memory, watch = self._previous, self._localiser, self._memory, self._watch
        interval = frame.time - previous.time
        warm = WARM_ITERATIONS + (interval > BRISK_INTERVAL)
        iterations = warm if localiser.predicts(interval) else COLD_ITERATIONS
        flow, world = self._find_world(frame, encoded, localiser.expected(interval), iterations)
        unsettled = not world.holds or world.evidence.roughness > UNSETTLED
        if unsettled and not self._network.architecture.official:  # the start may have been too far out
            expected = world.found.motion if world.holds else np.eye(4)
            again = self._find_world(frame, encoded, expected, warm + 1 if world.holds else COLD_ITERATIONS)
            flow, world = max((flow, world), again, key=lambda tried: tried[1].evidence.agreement)
        motion, trust = world.found.motion if world.holds else None, world.trust
        if frame.stereo and world.holds:
            offsets = self._intake.offsets
            offsets.learn(world.samples, previous, world.found.motion, offsets.pixel)

        fix = localiser.refine(frame, interval, motion, trust)
        watch.lap("camera")

        if fix.status == "lost":
            self._objects.coast(frame)
            memory.forget(world, frame, interval)
        else:
            self._objects.update(flow, world.evidence, world.belief, localiser.step(fix, motion), fix.pose)
            memory.update(world, self._objects.ids() > 0, interval)
        self._start.remember(flow, motion, self._objects.tracked())
        watch.lap("objects")

        localiser.accept(frame, interval, fix, memory.belief, trust)
        watch.lap("camera")

    def _find_world(
        self, frame: Frame, encoded: Encoded, expected: np.ndarray, iterations: int
    ) -> tuple[Flow, World]:
        """The flow goes from this frame into the previous, so that clusters lie on this frame's pixels."""
        network, previous, scale = self._network, self._previous, float(encoded.scale)
        if network.architecture.official:  # those were trained from the identity
            start, iterations = None, network.iterations
        else:
            motions, which = self._objects.expected(frame, self._localiser.fix.pose, expected)
            start = self._start.field(motions, which, scale).reshape(*frame.grid, 7)
        iterations = self.config.iterations or iterations
        self._watch.lap("objects")
        step = network.solve(encoded, self._encoded, frame.camera, start, iterations)
        flow = Flow(step, scale, frame, previous)
        self._threads.learn(self._watch.lap("scene_flow") / (iterations + SETTING_UP))

        clusters = rigid_motions(flow, expected)
        self._watch.lap("clusters")

        world = self._memory.choose(flow, previous, *clusters)
        self._watch.lap("static")
        return flow, world

    def poses(self) -> np.ndarray:
        """N×4×4: every frame's pose so far, after the adjustments that followed it."""
        return self._localiser.poses()

    def backdated(self) -> dict[float, list[MovingObject]]:
        """By a frame's time: the movers in it that only later frames proved. They are in its live world."""
        return dict(self._objects.reports.backdated) if self._localiser.path else {}

    def describe(self) -> dict[str, Any]:
        """For summary.json: what ran, what it learnt of the shutter, and each stage's mean time."""
        return {
            "settings": self.config.model_dump(mode="json"),
            "weights": self.config.weights,
            "device": str(self._network.device),
            "kernels": self._network.kernels,
            "readout_s": float(self._localiser.keyframes.readout.values[0]),
            "stage_ms": self._watch.milliseconds(len(self._localiser.path)),
        }
