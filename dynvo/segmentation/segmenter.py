"""Scene flow, its rigid clusters and the static one, with a second try where the first start was poor."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dynvo.direct.frame import Frame
from dynvo.runtime.stopwatch import Stopwatch
from dynvo.runtime.threads import Threads
from dynvo.sceneflow import SceneFlow
from dynvo.sceneflow.frames import Prepared
from dynvo.segmentation.clusters import Clusters, rigid_clusters
from dynvo.segmentation.flow import Flow
from dynvo.segmentation.static import StaticCluster, StaticMemory
from dynvo.segmentation.warm_start import WarmStart

WARM_ITERATIONS = 1  # of the network, when it starts from the last frame's motions
COLD_ITERATIONS = 3
LONG_INTERVAL = 0.06  # seconds: after a longer one that start is poorer, and gets one more iteration
SETUP_COST = 0.3  # of an iteration's time, before the first
RETRY_NOISE_SCALE = 2.5  # times the usual error of the static cells' flow

# From the world's T_previous_camera to K×4×4 such motions, the world's first, and each cell's index in them.
Predictor = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


class Segmentation(NamedTuple):
    """Of one frame. The flow goes into the previous frame, so that clusters lie on this frame's pixels."""

    flow: Flow
    clusters: Clusters
    static: StaticCluster


class Segmenter:
    memory: StaticMemory

    def __init__(
        self, network: SceneFlow, iterations: int | None, threads: Threads, watch: Stopwatch
    ) -> None:
        """`iterations` fixes the network's count."""
        self._network, self._iterations, self._threads, self._watch = network, iterations, threads, watch
        self._start = WarmStart()

    def begin(self, frame: Frame, prepared: Prepared) -> None:
        self._frame, self._encoded = frame, self._network.encode(prepared)
        self.memory, self._start = StaticMemory(frame), WarmStart()

    def segment(
        self,
        frame: Frame,
        prepared: Prepared,
        T_previous_camera: np.ndarray,
        measured: bool,
        predict: Predictor,
    ) -> Segmentation:
        """`T_previous_camera` is the expected motion, which is a mere guess unless it was `measured`."""
        with self._watch.step("scene_flow"):
            self._previous = self._frame, self._encoded
            self._frame, self._encoded = frame, self._network.encode(prepared)
        warm = WARM_ITERATIONS + (frame.time - self._previous[0].time > LONG_INTERVAL)
        first = self._try(T_previous_camera, predict, warm if measured else COLD_ITERATIONS)
        static = first.static
        if not self._network.warm_starts or (
            static.is_valid and static.evidence.noise_scale <= RETRY_NOISE_SCALE
        ):
            return first
        if static.is_valid:
            second = self._try(static.alignment.motion, predict, warm + 1)
        else:
            second = self._try(np.eye(4), predict, COLD_ITERATIONS)
        return max(first, second, key=lambda tried: tried.static.evidence.agreement)

    def _try(self, T_previous_camera: np.ndarray, predict: Predictor, iterations: int) -> Segmentation:
        frame, (previous, previous_encoded) = self._frame, self._previous
        with self._watch.step("scene_flow"):
            start, scale = None, float(self._encoded.scale)
            if self._network.warm_starts:
                start = self._start.field(*predict(T_previous_camera), scale).reshape(*frame.grid, 7)
            iterations = self._iterations or (self._network.iterations if start is None else iterations)
            with self._threads.fixed_work(iterations + SETUP_COST):
                step = self._network.solve(self._encoded, previous_encoded, frame.camera, start, iterations)
            flow = Flow(step, scale, frame, previous)
        with self._watch.step("clusters"):
            clusters = rigid_clusters(flow, T_previous_camera)
        with self._watch.step("static"):
            return Segmentation(flow, clusters, self.memory.choose(flow, clusters))

    def remember(
        self, segmentation: Segmentation, lost: bool, movers: np.ndarray, tracked: np.ndarray
    ) -> None:
        """For the next frame. Of each cell: whether it is a mover's, and whether a track will predict it."""
        flow, _, static = segmentation
        if lost:
            self.memory.forget(static, flow.frame, flow.interval)
        else:
            self.memory.update(static, movers, flow.interval)
        self._start.remember(flow, static.T_previous_camera, tracked)
