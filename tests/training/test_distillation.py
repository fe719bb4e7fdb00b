"""A student against its teacher, on pairs that neither has seen."""

import pytest
import torch

from dynvo.errors import ConfigError
from dynvo.sceneflow import weights
from dynvo.training import distillation
from dynvo.training.batches import Batches
from dynvo.training.samples import encoded
from dynvo.training.settings import Loss, Training
from dynvo.training.start import first_network
from dynvo.training.trainer import Objective

TEACHER = weights.load("wide")


def settings(steps=1, **changes):
    architecture = TEACHER.architecture.model_copy(update=changes)
    loss = Loss(imitation=1, pixels_per_cell=4)
    given = {"size": (64, 96), "iterations": 2, "batch": 2, "warm_starts": 1, "precision": "float32"}
    return Training(architecture=architecture, teacher="wide", loss=loss, steps=steps, **given)


@pytest.fixture
def unseen(monkeypatch):
    monkeypatch.setattr(distillation, "BATCHES", 20)
    return next(Batches(settings().model_copy(update={"seed": 1})).starting_at(0))


def test_the_order_of_the_kept_channels_changes_no_answer(unseen):
    student = first_network(settings())
    student.fnet.load_state_dict(TEACHER.fnet.state_dict())
    with torch.no_grad():
        rows = torch.cdist(student.cnet[0].bias[:, None], TEACHER.cnet[0].bias[:, None]).argmin(1)
        assert not torch.equal(rows, torch.arange(len(rows)))
        student.cnet[0].weight.copy_(TEACHER.cnet[0].weight[rows])
        figures = Objective(student, settings())(unseen)[1]
    assert figures["imitation"] == pytest.approx(0.05**0.6, abs=0.002)  # what no difference costs


@pytest.mark.slow
def test_a_narrow_student_starts_near_its_teachers_features(unseen):
    chosen = settings(400, stages=((32, 1),), hidden=32, correlation_width=32)
    student = first_network(chosen)
    own, its = (encoded(network, unseen)[0].features for network in (student, TEACHER))
    assert torch.cosine_similarity(own, its, -1).mean() > 0.6
    Objective(student, chosen)(unseen)[0].backward()
    assert all(p.grad.isfinite().all() for p in student.parameters())


@pytest.mark.parametrize(
    ("change", "complaint"), [({"hidden": 64}, "narrower"), ({"levels": 2}, "differ only")]
)
def test_a_teacher_that_does_not_fit_is_refused(change, complaint):
    with pytest.raises(ConfigError, match=complaint):
        first_network(settings(**change))
