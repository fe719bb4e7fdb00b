"""Several inputs, each into a folder of its own, and one table of their scores."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from dynvo.datasets import Sequence
from dynvo.errors import DynvoError, describe_error
from dynvo.evaluation import tables
from dynvo.pipeline.console import runs_in_progress
from dynvo.pipeline.job import Job, Summary, failure
from dynvo.pipeline.workers import Outcomes
from dynvo.results import layout
from dynvo.results.folder import OutputFolder
from dynvo.results.reader import read_summary, runs_in


def run_batch(
    jobs: list[Job], out: Path, workers: Callable[[dict[str, Job]], Outcomes]
) -> dict[str, Summary]:
    """By folder name, in the jobs' order. One that fails does not stop the others."""
    opened = list(map(_opened, jobs))
    names = [
        sequence.name if isinstance(sequence, Sequence) else Path(job.source.path).name
        for job, sequence in zip(jobs, opened, strict=True)
    ]
    names = [name.replace("/", "_") for name in names]
    if len({name.casefold() for name in names}) < len(names):
        names = [f"{number}_{name}" for number, name in enumerate(names, 1)]

    folder = OutputFolder(out)
    folder.check(tables.FILES, tables.FILES, overwrite=True)
    summaries: dict[str, Summary] = {name: {"state": "not run"} for name in names}
    due, lengths = {}, {}
    for name, job, sequence in zip(names, jobs, opened, strict=True):
        job = replace(job, out=out.absolute() / name)
        if isinstance(sequence, str):
            summaries[name] = failure(sequence)
        elif summary := job.done(sequence):
            summaries[name] = summary
        else:
            OutputFolder(job.out).check(layout.run_files(), "", job.renewed(sequence).overwrite)
            due[name], lengths[job.out] = job, len(sequence)
    del opened
    if not due and all("error" in summary for summary in summaries.values()):
        return summaries

    with folder.locked():
        with runs_in_progress(lengths) as advance:
            for name, summary in workers(due) if due else ():
                summaries[name] = summary
                advance()
        earlier = {path.name: read_summary(path) for path in runs_in(out) if path.name not in summaries}
        rows = [tables.row_of(name, summary) for name, summary in (summaries | earlier).items()]
        folder.replace(tables.contents(rows))
    return summaries


def _opened(job: Job) -> Sequence | str:
    """Or why it cannot be opened."""
    try:
        return job.source.open()
    except (DynvoError, OSError) as error:
        return describe_error(error)
