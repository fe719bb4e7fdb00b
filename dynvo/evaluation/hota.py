"""Higher Order Tracking Accuracy (Luiten and others, IJCV 2021), on boxes in the image."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from dynvo.datasets.truth import BOX

THRESHOLDS = np.arange(1, 20) / 20  # of IoU; each score is the mean over them


def overlaps_by_frame(found: pd.DataFrame, truth: pd.DataFrame) -> Iterator[tuple[np.ndarray, ...]]:
    """For each frame that has both: the positions of its rows in each table, and their boxes' IoU."""

    def area(low: np.ndarray, high: np.ndarray) -> np.ndarray:
        return np.maximum(high[..., 2:] - low[..., :2], 0).prod(-1)

    boxes, true_boxes = found[BOX].to_numpy(), truth[BOX].to_numpy()
    candidates = truth.groupby("frame").indices
    for frame, rows in sorted(found.groupby("frame").indices.items()):
        if (columns := candidates.get(frame)) is not None:
            a, b = boxes[rows, None], true_boxes[None, columns]
            shared = area(np.maximum(a, b), np.minimum(a, b))
            yield rows, columns, shared / np.maximum(area(a, a) + area(b, b) - shared, 1e-9)


def hota(found: pd.DataFrame, truth: pd.DataFrame) -> dict[str, float]:
    """With its two factors, the accuracy of detection and of association. Tables have frame, id and a box."""
    frames = list(overlaps_by_frame(found, truth))
    (ids, our_lengths), (true_ids, true_lengths) = (
        np.unique(table.id, return_inverse=True, return_counts=True)[1:] for table in (found, truth)
    )
    lengths = our_lengths[:, None] + true_lengths

    # How well each pair of tracks aligns over the whole run. It breaks ties within a frame.
    shared = np.zeros(lengths.shape)
    for rows, columns, iou in frames:
        rivals = iou.sum(0) + iou.sum(1, keepdims=True) - iou
        shared[np.ix_(ids[rows], true_ids[columns])] += iou / np.maximum(rivals, 1e-12)
    alignment = shared / (lengths - shared)

    matches = np.zeros((*lengths.shape, len(THRESHOLDS)), np.int32)
    for rows, columns, iou in frames:
        ours, theirs = ids[rows], true_ids[columns]
        i, j = linear_sum_assignment(alignment[np.ix_(ours, theirs)] * iou, maximize=True)
        matches[ours[i], theirs[j]] += iou[i, j, None] >= THRESHOLDS - 1e-12
    hits = matches.sum((0, 1))
    detection = hits / np.maximum(len(found) + len(truth) - hits, 1)
    association = (matches * (matches / (lengths[..., None] - matches))).sum((0, 1)) / np.maximum(hits, 1)
    scores = {
        "hota": np.sqrt(detection * association),
        "hota_detection": detection,
        "hota_association": association,
    }
    return {name: float(values.mean()) for name, values in scores.items()}
