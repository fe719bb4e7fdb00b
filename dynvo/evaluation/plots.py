"""Plots of a run. No pyplot: it would need a display and keep global state."""

from io import BytesIO

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dynvo.evaluation.camera import Comparison, magnitudes
from dynvo.geometry.se3 import inverse
from dynvo.results import Results, layout
from dynvo.results.colours import colour_of

TRUE_LINE = {"color": "0.55", "linestyle": "--", "linewidth": 1.2, "label": "truth"}
MOST_IN_LEGEND = 16
# Names are plain text, and PDFs embed TrueType fonts, as publishers ask.
STYLE = {"text.parse_math": False, "pdf.fonttype": 42, "axes.grid": True, "grid.alpha": 0.3}


def plot_files(
    results: Results, ours: Comparison | None, labels: pd.DataFrame | None, others: dict[str, Comparison]
) -> dict[str, bytes]:
    """By file name. `labels` is from `place_truth`, and `others` are other methods' paths."""
    contents = {}
    with matplotlib.rc_context(STYLE):  # type: ignore[arg-type]
        figures = {layout.PATH_PLOT: _paths(results, ours, others)}
        if ours:
            figures[layout.ERROR_PLOT] = _errors({"dynvo": ours} | others)
        if len(results.objects) or labels is not None:
            figures[layout.OBJECT_PLOT] = _objects(results, labels)
        for name, figure in figures.items():
            for kind in layout.PLOT_KINDS:
                figure.savefig(buffer := BytesIO(), format=kind, dpi=110)
                figure.set_layout_engine("none")  # it is laid out by now
                contents[f"{name}.{kind}"] = buffer.getvalue()
    return contents


def _paths(results: Results, ours: Comparison | None, others: dict[str, Comparison]) -> Figure:
    paths = {"dynvo": results.poses}
    if ours:  # each other path is aligned with the truth, which is aligned with ours
        T_world_truth = ours.truth[0] @ inverse(ours.given[0])
        for name, other in others.items():
            paths[name] = T_world_truth @ other.given[0] @ inverse(other.truth[0]) @ other.estimate
    figure = Figure((11, 5), layout="constrained")
    above, side = figure.subplots(1, 2)
    for axes, across, up, title in ((above, 0, 2, "From above"), (side, 2, 1, "From the right")):
        if ours:
            axes.plot(ours.truth[:, across, 3], ours.truth[:, up, 3], **TRUE_LINE)
        for name, path in paths.items():
            axes.plot(path[:, across, 3], path[:, up, 3], "o-", markevery=[0], label=name)
        axes.set(title=title, xlabel=f"{'xyz'[across]} (m)", ylabel=f"{'xyz'[up]} (m)")
        axes.set_aspect("equal", "datalim")
    side.invert_yaxis()  # y points down
    _legend(above)
    return figure


def _errors(methods: dict[str, Comparison]) -> Figure:
    figure = Figure((11, 5), layout="constrained")
    position, rotation = figure.subplots(2, sharex=True)
    start = min(method.times[0] for method in methods.values())
    for name, method in methods.items():
        found, true = (inverse(path[0]) @ path for path in (method.estimate, method.truth))
        position.plot(
            method.times - start, method.distances, label=f"{name}: ATE {method.scores['ate_m']:.4f} m"
        )
        rotation.plot(method.times - start, magnitudes(inverse(true) @ found)[1])
    position.set(ylabel="position error (m)", ylim=(0, None))
    rotation.set(xlabel="time (s)", ylabel="rotation drift (°)", ylim=(0, None))
    _legend(position)
    return figure


def _objects(results: Results, truth: pd.DataFrame | None) -> Figure:
    figure = Figure((11, 5), layout="constrained")
    above, speed = figure.subplots(1, 2)
    above.plot(results.poses[:, 0, 3], results.poses[:, 2, 3], "k", label="camera")

    def draw(track: pd.DataFrame, centres: np.ndarray, **style: object) -> None:
        above.plot(centres[:, 0], centres[:, 2], **style)
        speed.plot(track.time - results.times[0], np.linalg.norm(track[layout.VELOCITY], axis=1), **style)

    for _, track in truth[truth.moving == 1].groupby("id") if truth is not None else ():
        draw(track, np.stack(track.pose)[:, :3, 3], **TRUE_LINE)
    longest = results.objects.id.value_counts().index[:MOST_IN_LEGEND]
    for id, track in results.objects.groupby("id"):
        colour = np.divide(colour_of(id), 255)
        draw(track, track[layout.CENTRE].to_numpy(), color=colour, label=f"object {id}" * (id in longest))
    above.set(title="From above", xlabel="x (m)", ylabel="z (m)")
    above.set_aspect("equal", "datalim")
    speed.update_datalim([(0, 0)])
    speed.set(title="Speed", xlabel="time (s)", ylabel="m/s")
    lines, labels = above.get_legend_handles_labels()
    once = dict(zip(labels, lines, strict=True))
    figure.legend(once.values(), once.keys(), loc="outside right upper")
    return figure


def _legend(axes: Axes) -> None:
    """Given the lines, it also shows a name that starts with an underscore."""
    axes.legend(axes.lines, [str(line.get_label()) for line in axes.lines], loc="upper right")
