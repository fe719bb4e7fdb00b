"""The mover models' training, and their twins."""

import numpy as np
import pytest
import safetensors.numpy
import torch

from dynvo.objects import models
from dynvo.objects.cell_cues import CUES, STATE, STATE_KEPT, Cues
from dynvo.objects.cells import Cells
from dynvo.training.movers import cells, rounds, train
from dynvo.training.movers.classifiers import Recipe, fit_perceptron
from dynvo.training.movers.network import CellNetwork


def test_the_cell_network_matches_its_twin(instruction_set):
    rng = np.random.default_rng(0)
    cues, state = (rng.uniform(-1, 1, (9, 11, n)).astype(np.float32) for n in (CUES, STATE))
    sources, weights = rng.integers(99, size=(99, 4)), rng.uniform(0, 0.25, (99, 4)).astype(np.float32)
    carried = STATE_KEPT * (weights[..., None] * state.reshape(99, -1)[sources]).sum(1).reshape(state.shape)
    given = Cues(np.dstack([cues, carried]), sources, weights, None)
    with models.Models(models.shipped()).judging_cells(given) as (output,):
        pass
    *_, rows, log_odds, links = Cells.of(None, None, given, output)
    with torch.no_grad():
        due = CellNetwork().take(models.shipped())(
            *map(torch.tensor, (cues[None], state[None], sources, weights))
        )
    for ours, twin in zip((rows[:, :STATE], log_odds, links), due, strict=True):
        np.testing.assert_allclose(ours.ravel(), twin.ravel(), atol=0.03, rtol=0.01)


def test_a_fitted_perceptron_gives_the_true_chance():
    rng = np.random.default_rng(0)
    features = rng.normal([100, 0], [10, 0.1], (4000, 2)).astype(np.float32)
    log_odds = (features[:, 0] - 100) / 10 - 20 * features[:, 1]
    layers = fit_perceptron(
        features, rng.logistic(size=4000) < log_odds, np.ones(4000), Recipe((16,), 0.01, 0, 300)
    )
    assert np.abs(np.tanh(models.perceptron(layers, features) / 2) - np.tanh(log_odds / 2)).mean() < 0.08


@pytest.mark.slow
def test_one_command_trains_all_four_models_and_resumes(tmp_path, monkeypatch):
    monkeypatch.setattr(rounds, "FRAMES", 7)
    monkeypatch.setattr(rounds, "TEXTURES", 6)
    monkeypatch.setattr(cells, "WINDOW", 4)
    lines = list(train(tmp_path, rounds=2, count=6, steps=30))
    trained, shipped = safetensors.numpy.load_file(tmp_path / "round_1.safetensors"), models.shipped()
    assert trained.keys() == shipped.keys()
    assert all(
        trained[key].shape == shipped[key].shape and (trained[key] != shipped[key]).any() for key in shipped
    )
    assert lines[-1].startswith("confidence")
    assert list(train(tmp_path, rounds=2, count=6, steps=30)) == [
        line for line in lines if "loss" not in line
    ]
