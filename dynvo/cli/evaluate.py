"""dynvo eval"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from dynvo.errors import DynvoError, InputError, describe_error

if TYPE_CHECKING:
    from dynvo.evaluation.report import Report
    from dynvo.evaluation.tables import Row

Compare = Annotated[
    list[str] | None,
    Option(
        metavar="NAME=PATH", help="Another method's trajectory, or a folder with one for each run. Repeat it."
    ),
]
TRAJECTORIES = ("{}.tum", "{}.txt", "{}.kitti", "{}.csv", "{}/camera.tum")  # in another method's folder


def evaluate(
    folder: Annotated[Path, Argument(metavar="DIR", help="The results of a run, or a folder of such.")],
    truth: Annotated[
        Path | None, Option(metavar="FILE", help="One run's true path, as TUM, EuRoC or KITTI has it.")
    ] = None,
    compare: Compare = None,
) -> None:
    """Score runs against ground truth, and plot them."""
    from dynvo.results.reader import read_summary, runs_in

    methods = _methods(compare or [])
    if read_summary(folder) or not (runs := runs_in(folder)):
        _evaluate_one(folder, truth, methods)
    elif truth:
        raise InputError(f"{folder}: holds several runs, and --truth is for one")
    else:
        _evaluate_all(folder, runs, methods)


def _evaluate_one(folder: Path, truth: Path | None, methods: dict[str, Path]) -> None:
    from dynvo.evaluation.report import report_on
    from dynvo.pipeline.console import show_objects, show_summary

    others = _trajectories(methods, [folder])[folder]
    report = report_on(folder, truth, others=others)
    if not report.summary["scores"]:
        raise InputError(
            f"{truth or folder}: no ground truth for the run's times, so it is only plotted; "
            "--truth takes a trajectory on the same clock"
        )
    show_summary(
        {key: report.summary[key] for key in ("scores", "score_notes")}, ("plots", folder / "plot_*")
    )
    if report.objects is not None:
        show_objects(report.objects)
    if methods:
        _tabulate(folder, _rows(report.summary.get("sequence", folder.name), report))


def _evaluate_all(folder: Path, runs: list[Path], methods: dict[str, Path]) -> None:
    """One that fails does not stop the others."""
    from dynvo.evaluation.report import report_on
    from dynvo.pipeline.console import progress_bar

    rows, failures = [], []
    with progress_bar("scoring", len(runs)) as advance:
        for run, others in _trajectories(methods, runs).items():
            try:
                rows += _rows(run.name, report_on(run, others=others))
            except (DynvoError, OSError) as error:
                failures.append(describe_error(error))
                rows.append({"sequence": run.name, "state": "not scored", "error": failures[-1]})
            advance()
    _tabulate(folder, rows)
    if failures:
        raise InputError("; ".join(failures))


def _methods(given: list[str]) -> dict[str, Path]:
    methods: dict[str, Path] = {}
    for text in given:
        name, _, path = text.partition("=")
        if not name or not path:
            raise InputError(f"--compare takes NAME=PATH: got {text!r}")
        if name in (*methods, "dynvo"):
            raise InputError(f"--compare: two methods are called {name}")
        if not Path(path).expanduser().exists():
            raise InputError(f"{path}: no such file or folder")
        methods[name] = Path(path).expanduser()
    return methods


def _trajectories(methods: dict[str, Path], runs: list[Path]) -> dict[Path, dict[str, Path]]:
    """For each run, the files of those methods that have one for it."""
    found: dict[Path, dict[str, Path]] = {run: {} for run in runs}
    for method, path in methods.items():
        for run in runs:
            candidates = [path, path / "camera.tum"] * (len(runs) == 1)
            candidates += [path / pattern.format(run.resolve().name) for pattern in TRAJECTORIES]
            if file := next(filter(Path.is_file, candidates), None):
                found[run][method] = file
        if not any(method in files for files in found.values()):
            raise InputError(
                f"{path}: must be a folder with a trajectory for each run, such as {runs[0].name}.tum"
            )
    return found


def _rows(sequence: str, report: "Report") -> list["Row"]:
    from dynvo.evaluation.tables import row_of

    others = [{"sequence": sequence, "method": name} | scores for name, scores in report.others.items()]
    return [row_of(sequence, report.summary), *others]


def _tabulate(folder: Path, rows: list["Row"]) -> None:
    from dynvo.evaluation import tables
    from dynvo.pipeline.console import show_cells, show_summary
    from dynvo.results.folder import OutputFolder

    show_cells(*tables.paper_cells(rows))
    with OutputFolder(folder).locked() as locked:
        locked.replace(tables.contents(rows))
    show_summary({}, ("tables", folder / "scores.*"))
