"""The training loop. It resumes from its checkpoint as if it had never stopped."""

import json
import time
from collections.abc import Callable
from pathlib import Path
from threading import Event

import torch

from dynvo.errors import ConfigError, OutputError
from dynvo.sceneflow import weights
from dynvo.sceneflow.network import Raft3D
from dynvo.training import checkpoint, curves
from dynvo.training.batches import Batches
from dynvo.training.checkpoint import Checkpoint
from dynvo.training.process_group import ProcessGroup, join_group
from dynvo.training.settings import Training
from dynvo.training.start import first_network
from dynvo.training.trainer import Trainer, learning_rate
from dynvo.yaml_files import read_yaml

CHECKPOINT, WEIGHTS = "checkpoint.safetensors", "weights.safetensors"
MAX_SKIPPED = 20  # steps in a row


def _print(row: curves.Row) -> None:
    print(json.dumps(row), flush=True)


def train(
    config: Path | str,
    out: Path | str,
    minutes: float | None = None,
    *,
    stop: Event | None = None,
    on_save: Callable[[curves.Row], None] = _print,
    **overrides: object,
) -> Path:
    """Trains until the schedule or the minutes end or `stop` is set, and returns the weights' path.

    `config` is a YAML file or a preset's name, and `overrides` replace its settings. A run goes on from
    the checkpoint in `out`. Under torchrun, every process calls this, and the first one writes the files.
    """
    began, out = time.monotonic(), Path(out)
    settings = read_yaml(config, Training, "training", **overrides)
    with join_group(settings.device) as group:
        batches = Batches(settings, group.rank, group.size)
        step, trainer = _resume(out, settings, group)
        batches.settings = settings = trainer.settings
        rows = curves.read_rows(out, step) if group.is_leader else []
        if group.is_leader and step == settings.steps and rows:
            on_save(rows[-1])

        totals, skipped = torch.zeros(()), 0
        for batch in batches.starting_at(step, group.device):
            figures = trainer.learn(batch, step)
            step += 1
            skipped = skipped + 1 if figures["skipped"] else 0
            if skipped == MAX_SKIPPED:
                raise ConfigError(f"{config}: no finite gradient for {skipped} steps; try a lower rate")
            values = torch.stack(list(figures.values()))
            totals = totals + torch.stack([values.nan_to_num(0, 0, 0), values.isfinite()])
            late = minutes is not None and time.monotonic() - began > 60 * minutes
            # All must leave at the same step, whichever of them was told to.
            ends = group.all_reduce(
                torch.tensor(int(late or bool(stop and stop.is_set())), device=group.device)
            )
            if ends or step == settings.steps or step % settings.save_every == 0:
                sums, counts = group.all_reduce(totals).tolist()
                means = {name: round(s / n, 4) for name, s, n in zip(figures, sums, counts, strict=True) if n}
                rows.append({"step": step, "rate": learning_rate(settings, step - 1)} | means)
                totals = torch.zeros(())
                if group.is_leader:
                    _save(out, trainer, rows)
                    on_save(rows[-1] | {"seconds": round(time.monotonic() - began)})
            if ends:
                break
    return out / WEIGHTS


def _resume(out: Path, settings: Training, group: ProcessGroup) -> tuple[int, Trainer]:
    """The number of finished steps, and a trainer in the state after them."""
    state = group.broadcast(_leaders_state(out, settings) if group.is_leader else None)
    assert state is not None
    network = Raft3D(state.architecture)
    weights.require_fit(state.network, network.state_dict(), f"{out / CHECKPOINT}: cannot be resumed")
    network.load_state_dict(state.network)
    trainer = Trainer(network, settings.model_copy(update={"architecture": state.architecture}), group)
    trainer.optimiser.restore(state.moments)
    return state.step, trainer


def _leaders_state(out: Path, settings: Training) -> Checkpoint:
    if (out / CHECKPOINT).exists():
        return checkpoint.read(out / CHECKPOINT, settings)
    if out.is_file():
        raise OutputError(f"{out}: is a file; --out takes a folder")
    if (out / WEIGHTS).exists():
        raise OutputError(f"{out}: holds weights but no checkpoint to go on from; choose another folder")
    network = first_network(settings)
    out.mkdir(parents=True, exist_ok=True)
    # From step 0, so that a folder that cannot be written fails now, and weights never lie there alone.
    state = Checkpoint(0, network.architecture, network.state_dict(), {})
    checkpoint.write(out / CHECKPOINT, state, settings)
    return state


def _save(out: Path, trainer: Trainer, rows: list[curves.Row]) -> None:
    """The checkpoint comes last: after a kill before it, the same steps write the other files again."""
    network, settings = trainer.network, trainer.settings
    curves.write_rows(out, rows)
    curves.plot_rows(out, rows)
    weights.save(network, out / WEIGHTS, rows[-1] | {"training": settings.model_dump()})
    moments = trainer.optimiser.moments()
    state = Checkpoint(int(rows[-1]["step"]), network.architecture, network.state_dict(), moments)
    checkpoint.write(out / CHECKPOINT, state, settings)
