"""Scores and plots of a result folder."""

from pathlib import Path

from dynvo.datasets.trajectory import read_trajectory
from dynvo.datasets.truth import Truth
from dynvo.evaluation.camera import compare_paths
from dynvo.evaluation.objects import place_truth, score_objects
from dynvo.results import files, layout, load_results
from dynvo.results.folder import OutputFolder
from dynvo.results.reader import require_summary

__all__ = ["evaluate"]


def evaluate(folder: Path | str, truth_file: Path | None = None, plots: bool = True) -> dict[str, float]:
    """Score a run against the truth kept in its folder, or a TUM trajectory, and note that in its summary.

    The scores are empty where no truth covers the run.
    """
    require_summary(Path(folder))  # no manifest is left in a folder that holds no results
    with OutputFolder(folder).locked() as locked:
        return score_folder(locked, truth_file, plots)


def score_folder(folder: OutputFolder, truth_file: Path | None, plots: bool) -> dict[str, float]:
    """`evaluate`, for a caller that holds the folder's lock."""
    results = load_results(folder.path)
    truth = Truth(*read_trajectory(truth_file)) if truth_file else results.truth
    comparison = compare_paths(results.times, results.poses, truth) if truth else None
    scores = dict(comparison.scores) if comparison else {}
    labels = None
    if results.truth and results.truth.objects is not None:
        labels = place_truth(results, results.truth.objects)
        scores |= score_objects(results.objects, labels)

    contents = {layout.SUMMARY: files.json_bytes(results.summary | {"scores": scores})}
    if plots:
        from dynvo.evaluation.plots import plot_errors, plot_objects, plot_path  # matplotlib is slow to load

        contents[layout.PATH_PLOT] = plot_path(results, comparison)
        if comparison:
            contents[layout.ERROR_PLOT] = plot_errors(comparison)
        if len(results.objects) or labels is not None:
            contents[layout.OBJECT_PLOT] = plot_objects(results, labels)
    folder.replace(contents, edited=layout.SUMMARY)
    folder.remove(set(layout.PLOTS) - contents.keys() if plots else ())
    return scores
