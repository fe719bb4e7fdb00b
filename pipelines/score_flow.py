"""Score scene flow by the paper's metrics, beside OpenCV's DIS optical flow.

python pipelines/score_flow.py                      # unseen generated rooms and streets
python pipelines/score_flow.py STATIC_SEQUENCE      # true flow from its true poses and its depth
python pipelines/score_flow.py FLYINGTHINGS3D --weights FILE --scene-scale 0.2
"""

import argparse
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np
from scipy.spatial.transform import Rotation, Slerp

from dynvo import Camera, Config, DynvoError, open_sequence
from dynvo.datasets import Sequence, flyingthings
from dynvo.datasets.pairs import Pair, flow_3d, pixels_of, points_of
from dynvo.errors import InputError
from dynvo.evaluation.camera import LONGEST_GAP
from dynvo.evaluation.flow import EndPointErrors
from dynvo.geometry.se3 import rigid, to_field, transform
from dynvo.imaging.filters import fill_holes, invert, to_grey
from dynvo.imaging.lens import Lens
from dynvo.imaging.resampling import remap
from dynvo.pipeline.flow import pinhole
from dynvo.sceneflow import Motion, SceneFlow
from dynvo.sceneflow.maps import Encoded, Step
from dynvo.sceneflow.projection import centres
from dynvo.scenes.unseen import SIZES, unseen_pairs
from dynvo.segmentation.segmenter import WARM_ITERATIONS
from dynvo.segmentation.segments import rigid_segments

WORKING_PIXELS = Config().working_pixels
Table = defaultdict[tuple[str, str, str], EndPointErrors]  # by data, size and method


class WarmFlow(SceneFlow):
    """Starts as tracking does: each cell from the motion that its rigid body had in the pair before."""

    start: np.ndarray | None = None  # h×w×4×4, in metres
    warm_iterations = WARM_ITERATIONS

    def solve_pair(self, first: Encoded, second: Encoded, camera: Camera) -> Step:
        if self.start is None:
            return super().solve_pair(first, second, camera)
        start = to_field(self.start, float(first.scale))
        return self.solve(first, second, camera, start, self.warm_iterations)

    def follow(self, pair: Pair) -> Motion:
        motion = estimate(self, pair)
        labels, motions = rigid_segments(motion.field.numpy(force=True), pair.depths[0], pair.camera)
        self.start = motions[np.maximum(centres(labels[None])[0], 1) - 1] if len(motions) else None  # type: ignore[arg-type]
        return motion


def estimate(flow: SceneFlow, pair: Pair) -> Motion:
    return flow(pair.images[0], pair.images[1], pair.depths[0], pair.depths[1], pair.camera)


def dis(pair: Pair) -> tuple[np.ndarray, np.ndarray]:
    """Flow in 2D, and in 3D from the second frame's depth where that flow ends."""
    first, second = map(to_grey, pair.images)
    flow2d = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM).calc(first, second, None)  # type: ignore[call-overload]
    later = remap(
        1 / np.abs(fill_holes(invert(pair.depths[1]))), pixels_of(first) + flow2d, cv2.INTER_NEAREST
    )
    return flow2d, flow_3d(pair.camera, pair.depths[0], flow2d, later)


def score(table: Table, name: str, pairs: Iterable[Pair], flow: WarmFlow, warm: bool, lead_in: bool) -> None:
    """Of pairs in a row. With `lead_in`, the first only gives the warm start, so all rows score the same."""
    start = None
    for number, pair in enumerate(pairs):
        motions = {}
        if warm and flow.warm_starts:
            flow.start = start
            motions[f"network, warm ×{flow.warm_iterations}"], start = (
                flow.follow(pair),
                flow.start,
            )
        if lead_in and number == 0:
            continue
        flow.start = None
        motions[f"network, cold ×{flow.iterations}"] = estimate(flow, pair)
        size = "{1}×{0}".format(*pair.true_depth.shape)
        for method, motion in reversed(motions.items()):
            table[name, size, method].add(
                pair, motion.flow2d.numpy(force=True), motion.flow3d.numpy(force=True)
            )
        table[name, size, "DIS"].add(pair, *dis(pair))


def working(pair: Pair) -> Pair:
    lens = Lens(pair.camera, pair.true_depth.shape, WORKING_PIXELS)
    return pair.resampled(lens.camera, lens.image, lens.depth)


def static_pairs(sequence: Sequence, pixels: int | None) -> Iterator[Pair]:
    """Frames without a true pose near their time are left out."""
    if (truth := sequence.truth()) is None or len(truth.times) < 2:
        raise InputError(f"{sequence.name}: has no true poses to make true flow from")
    rotations = Slerp(truth.times, Rotation.from_matrix(truth.poses[:, :3, :3]))

    def pose(time: float) -> np.ndarray:
        position = [np.interp(time, truth.times, axis) for axis in truth.poses[:, :3, 3].T]
        return rigid(rotations(np.clip(time, *truth.times[[0, -1]])).as_matrix(), np.array(position))

    frames = (frame for frame in sequence if np.abs(truth.times - frame.time).min() < LONGEST_GAP)
    for first, second in pairwise(pinhole(frame, sequence.camera, pixels) for frame in frames):
        points = points_of(first.camera, first.depth)
        flow3d = transform(np.linalg.inv(pose(second.frame.time)) @ pose(first.frame.time), points) - points
        yield Pair(
            [first.image, second.image], [first.depth, second.depth], first.camera, points[..., 2], flow3d
        )


def score_all(source: Path | None, flow: WarmFlow, count: int | None, exact: bool = False) -> Table:
    table: Table = defaultdict(EndPointErrors)
    if source is None:
        for kind in SIZES:
            for number in range(count or 100):
                pairs = unseen_pairs(kind, number, exact)
                score(table, f"{kind}s", pairs, flow, warm=False, lead_in=True)
                score(table, f"{kind}s", map(working, pairs), flow, warm=True, lead_in=True)
    elif flyingthings.recognises(source):
        found = flyingthings.find_pairs(source, "TEST", flyingthings.PASSES[:1])
        chosen = np.random.default_rng(0).permutation(len(found))[: count or 2000]
        score(table, "FlyingThings3D", (found[n].read() for n in chosen), flow, warm=False, lead_in=False)
    else:
        sequence = open_sequence(source).select(0, count + 2 if count else None)
        for pixels in (None, WORKING_PIXELS):
            score(table, sequence.name, static_pairs(sequence, pixels), flow, warm=bool(pixels), lead_in=True)
    if not any(errors.pixels for errors in table.values()):
        raise InputError(f"{source}: has no three frames with depth and true poses")
    return table


def markdown(table: Table) -> str:
    """2D errors are in pixels of the row's size; 3D errors are in metres, or FlyingThings3D's baselines."""
    lines = [
        "| data | size | method | 2D error | under 1 px | 3D error | under 0.05 | under 0.10 |",
        "|---" * 8 + "|",
    ]
    for names, errors in table.items():
        if errors.pixels:
            row = "| {} | {} | {} | {:.2f} | {:.1%} | {:.4f} | {:.1%} | {:.1%} |"
            lines.append(row.format(*names, *errors.means().values()))
    return "\n".join(lines)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("source", nargs="?", type=Path)
    parser.add_argument("--weights", default="lite")
    parser.add_argument("--device", default="auto")
    parser.add_argument(
        "--iterations", type=int, help="from a cold start; by default the weights' own number"
    )
    parser.add_argument("--warm-iterations", type=int, default=WARM_ITERATIONS)
    parser.add_argument("--scene-scale", type=float)
    parser.add_argument(
        "--pairs",
        type=int,
        help="by default 100 rooms and 100 streets, a whole sequence, or 2000 of FlyingThings3D",
    )
    parser.add_argument("--exact", action="store_true", help="generated scenes without a sensor's faults")
    args = parser.parse_args()
    if args.warm_iterations < 1 or (args.pairs is not None and args.pairs < 1):
        parser.error("--pairs and --warm-iterations must be at least 1")
    try:
        network = WarmFlow(args.weights, args.device, args.iterations, args.scene_scale)
        network.warm_iterations = args.warm_iterations
        print(markdown(score_all(args.source, network, args.pairs, args.exact)))
    except DynvoError as error:
        sys.exit(str(error))
