"""Errors of the moving objects, against labelled or generated ones."""

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from dynvo.datasets.sequence import pair_nearest
from dynvo.datasets.truth import BOX, POSE
from dynvo.evaluation.camera import magnitudes, rms
from dynvo.geometry.se3 import from_rows
from dynvo.results import Results, layout

LEAST_OVERLAP = 0.3  # low, since a box round visible pixels is smaller than one round a projected cuboid
FARTHEST, LOWEST = 30.0, 40.0  # metres and pixels: movers beyond these need not be found


def place_truth(results: Results, labels: pd.DataFrame) -> pd.DataFrame:
    """The labels of the run's frames, placed in its world by its own camera, so that drift does not count.

    Adds `frame`, `pose`, and, where the object was also in the previous frame, `before` and `velocity`.
    """
    stamps = np.unique(labels.time)
    frames = {stamps[j]: i for i, j in pair_nearest(results.times, stamps, 1e-4)}
    table = labels[labels.time.isin(frames)].reset_index(drop=True)
    table["frame"] = table.time.map(frames).astype(int)
    poses = results.poses[table.frame] @ from_rows(table[POSE].to_numpy())
    where = dict(zip(zip(table.frame, table.id, strict=True), poses, strict=True))
    unknown = np.full((4, 4), np.nan)
    before = np.reshape(
        [where.get((k - 1, id), unknown) for k, id in table[["frame", "id"]].values], (-1, 4, 4)
    )
    seconds = np.diff(results.times, prepend=np.nan)[table.frame, None]
    table[layout.VELOCITY] = (poses - before)[:, :3, 3] / seconds
    return table.assign(pose=list(poses), before=list(before))


def score_objects(found: pd.DataFrame, truth: pd.DataFrame) -> dict[str, float]:
    """`truth` is from `place_truth`. A score that has nothing to go on is left out."""
    movers = truth[truth.moving == 1]
    ours, theirs = _match(found, movers)
    due = movers[(movers.z < FARTHEST) & (movers.bottom - movers.top >= LOWEST) & (movers.frame > 0)]
    links = pd.DataFrame({"ours": ours.id.to_numpy(), "theirs": theirs.id.to_numpy()})
    changes = [links.groupby(a)[b].diff().fillna(0) != 0 for a, b in (("ours", "theirs"), ("theirs", "ours"))]
    scores: dict[str, float] = {
        "object_switches": int((changes[0] | changes[1]).sum()),
        "object_rows_on_parked": len(_match(found.drop(ours.index), truth[truth.moving == 0])[0]),
    }
    if len(due):
        scores["object_recall"] = float(due.index.isin(theirs.index).mean())
    if len(found):
        scores["object_precision"] = len(ours) / len(found)
    scored = theirs.index.isin(due.index) & theirs.vx.notna().to_numpy()
    if scored.any():
        ours, theirs = ours[scored], theirs[scored]
        motions = from_rows(ours[layout.MOTION].to_numpy())
        # DynoSAM's measure: the error of the motion, in the object's own axes.
        metres, degrees = magnitudes(np.linalg.inv(np.stack(theirs.pose)) @ motions @ np.stack(theirs.before))
        velocity = np.linalg.norm(
            ours[layout.VELOCITY].to_numpy() - theirs[layout.VELOCITY].to_numpy(), axis=1
        )
        scores |= {
            "object_motion_m": rms(metres),
            "object_motion_deg": rms(degrees),
            "object_velocity_m_per_s": rms(velocity),
        }
    return scores


def _match(found: pd.DataFrame, truth: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The rows of both that pair up one to one by the overlap of their boxes, in frame order."""
    boxes, true_boxes = found[BOX].to_numpy(), truth[BOX].to_numpy()
    candidates = truth.groupby("frame").indices
    ours: list[int] = []
    theirs: list[int] = []
    for frame, rows in sorted(found.groupby("frame").indices.items()):
        if (columns := candidates.get(frame)) is not None:
            overlaps = _overlaps(boxes[rows, None], true_boxes[None, columns])
            i, j = linear_sum_assignment(np.where(overlaps >= LEAST_OVERLAP, overlaps, 0), maximize=True)
            enough = overlaps[i, j] >= LEAST_OVERLAP
            ours.extend(rows[i[enough]])
            theirs.extend(columns[j[enough]])
    return found.iloc[ours], truth.iloc[theirs]


def _overlaps(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Intersection over union."""

    def area(low: np.ndarray, high: np.ndarray) -> np.ndarray:
        return np.maximum(high[..., 2:] - low[..., :2], 0).prod(-1)

    shared = area(np.maximum(a, b), np.minimum(a, b))
    return shared / np.maximum(area(a, a) + area(b, b) - shared, 1e-9)
