"""Errors of the moving objects, against labelled or generated ones."""

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from dynvo.datasets.pairing import pair_nearest
from dynvo.datasets.truth import POSE
from dynvo.evaluation.camera import magnitudes, rms
from dynvo.evaluation.hota import hota, overlaps_by_frame
from dynvo.geometry.se3 import from_rows
from dynvo.results import Results, layout

LEAST_OVERLAP = 0.3  # low, since a box round visible pixels is smaller than one round a projected cuboid
FARTHEST, LOWEST = 30.0, 40.0  # metres and pixels: movers beyond these need not be found
ERRORS = ["motion_m", "motion_deg", "velocity_m_per_s"]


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


def score_objects(found: pd.DataFrame, truth: pd.DataFrame) -> tuple[dict[str, float], pd.DataFrame]:
    """Overall, and a row for each true mover. `truth` is from `place_truth`.

    A score that has nothing to go on is left out.
    """
    movers = truth[truth.moving == 1]
    ours, theirs = _match(found, movers)
    found = found[(found.visible == 1) | found.index.isin(ours.index)]  # labels may leave out what is hidden
    links = pd.DataFrame({"ours": ours.id.to_numpy(), "theirs": theirs.id.to_numpy()})
    changes = [links.groupby(a)[b].diff().fillna(0) != 0 for a, b in (("ours", "theirs"), ("theirs", "ours"))]
    scores: dict[str, float] = {
        "object_switches": int((changes[0] | changes[1]).sum()),
        "object_rows_on_parked": len(_match(found.drop(ours.index), truth[truth.moving == 0])[0]),
    }
    rows = (
        movers[["id"]]
        .assign(found_as=pd.Series(ours.id.to_numpy(), theirs.index))
        .join(_errors(ours, theirs))
    )
    due = rows[(movers.z < FARTHEST) & (movers.bottom - movers.top >= LOWEST) & (movers.frame > 0)]
    each = _each_mover(rows, due, found, movers)
    if len(due):
        scores["object_recall"] = float(due.found_as.notna().mean())
        scores["object_recall_per_object"] = float(each.recall.mean())
    if len(found):
        scores["object_precision"] = len(ours) / len(found)
    if len(scored := due.dropna()):
        scores |= {f"object_{name}": rms(scored[name].to_numpy()) for name in ERRORS}
    return scores | (hota(found, movers) if len(movers) else {}), each


def _errors(ours: pd.DataFrame, theirs: pd.DataFrame) -> pd.DataFrame:
    """Of matched rows, where the true object was also in the previous frame."""
    known = theirs.vx.notna().to_numpy()
    ours, theirs = ours[known], theirs[known]
    if not known.any():
        return pd.DataFrame(columns=ERRORS, dtype=float)
    motions = from_rows(ours[layout.MOTION].to_numpy())
    # DynoSAM's measure: the error of the motion, in the object's own axes.
    metres, degrees = magnitudes(np.linalg.inv(np.stack(theirs.pose)) @ motions @ np.stack(theirs.before))
    velocity = np.linalg.norm(ours[layout.VELOCITY].to_numpy() - theirs[layout.VELOCITY].to_numpy(), axis=1)
    return pd.DataFrame(np.column_stack([metres, degrees, velocity]), theirs.index, ERRORS)


def _each_mover(
    rows: pd.DataFrame, due: pd.DataFrame, found: pd.DataFrame, movers: pd.DataFrame
) -> pd.DataFrame:
    """`rows` has each true row's match and errors, and `due` those of them that should be found."""
    tracks, true_tracks, each = found.groupby("id"), movers.groupby("id"), []
    due_by_id = dict(list(due.groupby("id")))
    for id, own in rows.groupby("id"):
        own_due = due_by_id.get(id, due[:0])
        row = {
            "true_id": id,
            "frames": len(own),
            "due": len(own_due),
            "recall": own_due.found_as.notna().mean(),
        }
        row |= {"ids": own.found_as.nunique(), **np.sqrt((own_due[ERRORS] ** 2).mean())}
        if row["ids"]:
            row["id"] = own.found_as.mode()[0]
            both = tracks.get_group(row["id"]).merge(true_tracks.get_group(id)[["frame", "pose"]], on="frame")
            offsets = both[layout.CENTRE].to_numpy() - np.stack(both.pose)[:, :3, 3]
            row["centre_m"] = rms(np.linalg.norm(offsets, axis=1))
        each.append(row)
    return pd.DataFrame(
        each, columns=["true_id", "id", "ids", "frames", "due", "recall", "centre_m", *ERRORS]
    )


def _match(found: pd.DataFrame, truth: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The rows of both that pair up one to one by the overlap of their boxes, in frame order."""
    ours: list[int] = []
    theirs: list[int] = []
    for rows, columns, overlaps in overlaps_by_frame(found, truth):
        i, j = linear_sum_assignment(np.where(overlaps >= LEAST_OVERLAP, overlaps, 0), maximize=True)
        enough = overlaps[i, j] >= LEAST_OVERLAP
        ours.extend(rows[i[enough]])
        theirs.extend(columns[j[enough]])
    return found.iloc[ours], truth.iloc[theirs]
