"""Scene flow, its rigid clusters and the static one, with more tries where the first start was poor."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dynvo.direct.frame import Frame
from dynvo.geometry.se3 import from_vector, to_vector
from dynvo.runtime.stopwatch import Stopwatch
from dynvo.sceneflow import SceneFlow
from dynvo.sceneflow.custom import CustomFlow
from dynvo.sceneflow.maps import IDENTITY, Encoded
from dynvo.segmentation.backdrop import Backdrop, Overturn
from dynvo.segmentation.clusters import Clusters, rigid_clusters
from dynvo.segmentation.flow import Flow
from dynvo.segmentation.prediction import Prediction
from dynvo.segmentation.static import SUSPECT, UNSEEN, StaticCluster, StaticMemory, refine_cluster
from dynvo.segmentation.warm_start import WarmStart

WARM_ITERATIONS = 1  # of the network, when it starts from the last frame's motions
COLD_ITERATIONS, LAST_ITERATIONS = 4, 6
LONG_INTERVAL = 0.06  # seconds: after a longer one that start is poorer, and gets one more iteration
RETRY_NOISE_SCALE = 2.5  # times the usual error of the static cells' flow

# From the world's T_previous_camera to K×4×4 such motions, the world's first, and each cell's index in them.
Predictor = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


class Segmentation(NamedTuple):
    """Of one frame. The flow goes into the previous frame, so that clusters lie on this frame's pixels."""

    flow: Flow
    clusters: Clusters
    static: StaticCluster
    doubt: str = ""  # why the static cluster may be the wrong one
    overturn: Overturn | None = None  # if the earlier frames' proved to be a mover

    def on_grid(self) -> tuple[np.ndarray, np.ndarray]:
        """As `Internals` holds them: the cells' motions, and their clusters."""
        members, grid = self.clusters.members, self.flow.frame.grid
        clusters = np.vstack([np.full(members.shape[1], 0.5), members]).argmax(0)
        return self.flow.field.reshape(*grid, 7).copy(), clusters.reshape(grid)


def _merit(tried: Segmentation) -> tuple[bool, float]:
    """A try that finds no world but follows the mover which hides it beats one that loses that mover."""
    static = tried.static
    return static.is_valid or static.occluder is not None, static.evidence.agreement


class Segmenter:
    memory: StaticMemory

    def __init__(self, network: SceneFlow | CustomFlow, iterations: int | None, watch: Stopwatch) -> None:
        """`iterations` fixes the network's count."""
        self._network, self._iterations, self._watch = network, iterations, watch

    def begin(self, frame: Frame, encoded: Encoded) -> None:
        self._frame, self._encoded = frame, encoded
        self.forget_world()
        if self._network.warm_starts:  # its first run records a graph, which would delay the second frame
            self._network.solve(encoded, encoded, frame.camera, np.tile(IDENTITY, (*frame.grid, 1)), 1)

    def forget_world(self) -> None:
        self.memory, self._start, self._backdrop = StaticMemory(self._frame), WarmStart(), Backdrop()

    def expect(self, frame: Frame, encoded: Encoded, prediction: Prediction, predict: Predictor) -> None:
        """Takes the next frame, whose encoder may still be running."""
        self._previous, self._predict = (self._frame, self._encoded), predict
        self._frame, self._encoded = frame, encoded
        self._prediction = self._start.checked(prediction, frame)
        self._first_start = self._start_at(self._prediction.guess)

    def segment(self) -> Segmentation:
        flow, clusters, static, *_ = found = self._best_try()
        with self._watch.step("static"):
            if overturn := self._backdrop.challenge(flow, clusters, static):
                belief = (SUSPECT + 2 * UNSEEN * overturn.members).astype(np.float32)
                static = refine_cluster(flow, overturn.steps[-1], overturn.members, belief)
                return Segmentation(flow, clusters, static, "the world was chosen anew", overturn)
        return found._replace(doubt="the background moves") if self._backdrop.is_contested else found

    def _best_try(self) -> Segmentation:
        prediction, interval = self._prediction, self._frame.time - self._previous[0].time
        warm = WARM_ITERATIONS + (interval > LONG_INTERVAL)
        first = self._try(prediction.guess, warm if prediction.reliable else COLD_ITERATIONS)
        static = first.static
        if not self._network.warm_starts or (
            static.is_valid and static.evidence.noise_scale <= RETRY_NOISE_SCALE
        ):
            return first
        if static.is_valid:
            second = self._try(static.alignment.motion, warm + 1)
        else:
            second = self._try(np.eye(4), COLD_ITERATIONS)
        best = max(first, second, key=_merit)
        if not best.static.is_valid and prediction.reliable:  # a fast rotation may have slowed down
            slower = from_vector(to_vector(prediction.T_previous_camera) * 0.75)
            third = self._try(slower, LAST_ITERATIONS)
            return max(best, third._replace(doubt="the flow was hard to find"), key=_merit)
        return best

    def _start_at(self, T_previous_camera: np.ndarray) -> np.ndarray | None:
        if not self._network.warm_starts:
            return None
        field = self._start.field(*self._predict(T_previous_camera), float(self._encoded.scale))
        return field.reshape(*self._frame.grid, 7)

    def _try(self, T_previous_camera: np.ndarray, iterations: int) -> Segmentation:
        frame, (previous, previous_encoded) = self._frame, self._previous
        with self._watch.step("scene_flow"):
            is_first = T_previous_camera is self._prediction.guess
            start = self._first_start if is_first else self._start_at(T_previous_camera)
            iterations = self._iterations or (self._network.iterations if start is None else iterations)
            step = self._network.solve(self._encoded, previous_encoded, frame.camera, start, iterations)
            frame.find_candidates()
            flow = Flow(step, float(self._encoded.scale), frame, previous)
        with self._watch.step("clusters"):
            clusters = rigid_clusters(flow, T_previous_camera)
        with self._watch.step("static"):
            return Segmentation(flow, clusters, self.memory.choose(flow, clusters, self._prediction))

    def remember(
        self, segmentation: Segmentation, lost: bool, movers: np.ndarray, tracked: np.ndarray
    ) -> None:
        """For the next frame. Of each cell: whether it is a mover's, and whether a track will predict it."""
        flow, static = segmentation.flow, segmentation.static
        if lost:
            self.memory.forget(static, flow.frame, flow.interval)
        else:
            self.memory.update(static, movers, flow.interval)
        step = static.T_previous_camera
        if step is None and static.occluder is not None:  # so that the flow goes on following it
            step = self._prediction.T_previous_camera
        self._start.remember(flow, step, tracked, static.samples if static.is_valid and not lost else None)
