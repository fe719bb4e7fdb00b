"""Scores a result folder, and writes what other tools need to repeat that."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from dynvo.datasets.trajectory import read_truth
from dynvo.evaluation.camera import Comparison, compare_paths
from dynvo.evaluation.diagnosis import diagnose
from dynvo.evaluation.objects import place_truth, score_objects
from dynvo.geometry.se3 import inverse
from dynvo.results import Results, files, layout, load_results
from dynvo.results.folder import OutputFolder
from dynvo.results.reader import require_summary
from dynvo.results.rows import kitti_text, tum_text


class Report(NamedTuple):
    summary: dict  # with `scores`, which are empty where no truth covers the run
    objects: pd.DataFrame | None  # the scores of each true mover
    others: dict[str, dict[str, float]]  # the scores of other methods


def evaluate(folder: Path | str, truth_file: Path | None = None, plots: bool = True) -> dict[str, float]:
    """Score a run against the truth kept in its folder, or in a file, and note that in its summary."""
    return report_on(Path(folder), truth_file, plots).summary["scores"]


def report_on(
    folder: Path, truth_file: Path | None = None, plots: bool = True, others: Mapping[str, Path] = {}
) -> Report:
    """`others` are other methods' trajectories of the same recording, by name."""
    require_summary(folder)  # no manifest is left in a folder that holds no results
    with OutputFolder(folder).locked() as locked:
        return score_folder(locked, truth_file, plots, others)


def score_folder(
    folder: OutputFolder, truth_file: Path | None = None, plots: bool = True, others: Mapping[str, Path] = {}
) -> Report:
    """`report_on`, for a caller that holds the folder's lock."""
    results = load_results(folder.path)
    truth = read_truth(truth_file, results.times) if truth_file else results.truth
    comparison = compare_paths(results.times, results.poses, truth) if truth else None
    scores, texts, notes = {}, {}, []
    if comparison:
        scores, texts = dict(comparison.scores), _paired_truth(folder, results, comparison, truth_file)
        notes = diagnose(
            comparison.estimate,
            comparison.truth,
            stereo=bool(results.summary.get("camera", {}).get("baseline")),
        )
    paths = {name: read_truth(path, results.times) for name, path in others.items()}
    rivals = {name: compare_paths(path.times, path.poses, truth) for name, path in paths.items() if truth}

    labels = each = None
    if (folder.path / layout.TRUE_OBJECTS).is_file() and results.truth and results.truth.objects is not None:
        labels = place_truth(results, results.truth.objects)
        overall, each = score_objects(results.objects, labels)
        scores |= overall
        texts[layout.OBJECT_SCORES] = each.to_csv(index=False, float_format="%.6g")
        for id, track in labels[labels.moving == 1].groupby("id"):
            text = tum_text(results.times[track.frame], np.stack(track.pose))
            texts[layout.track_name(id, layout.TRUE_TRACKS)] = text

    summary = results.summary | {"scores": scores, "score_notes": notes}
    contents = {name: text.encode() for name, text in texts.items()}
    if plots:
        from dynvo.evaluation.plots import plot_files  # matplotlib is slow to load

        contents |= plot_files(results, comparison, labels, {name: c for name, c in rivals.items() if c})
    folder.replace(contents | {layout.SUMMARY: files.json_bytes(summary)}, edited=layout.SUMMARY)
    folder.remove({layout.TRUE_KITTI, layout.MATCHED_KITTI, *layout.PLOTS * plots} - contents.keys())
    return Report(summary, each, {name: c.scores if c else {"matched": 0} for name, c in rivals.items()})


def _paired_truth(
    folder: OutputFolder, results: Results, comparison: Comparison, truth_file: Path | None
) -> dict[str, str]:
    """The true poses that were scored, under the run's own stamps, so that any tool pairs them as we did."""
    true = comparison.given
    texts = {layout.TRUE_KITTI: kitti_text(inverse(true[0]) @ true)}
    if len(true) < len(results.poses):  # KITTI's files pair by line
        texts[layout.MATCHED_KITTI] = kitti_text(comparison.estimate)
    if truth_file:
        texts[layout.GIVEN_TRUTH] = tum_text(comparison.times, true)
    elif results.summary["format"] > 1 and folder.owns(layout.TRUE_CAMERA):
        texts[layout.TRUE_CAMERA] = tum_text(comparison.times, true)
    return texts
