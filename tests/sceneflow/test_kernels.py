"""Each kernel against its plain-torch twin, in every instruction set that this CPU has."""

import numpy as np
import pytest
import torch

from dynvo.sceneflow import dense_se3, laplacian, parity, patches, se3
from dynvo.sceneflow.projection import backproject, pixel_grid, project

pytestmark = pytest.mark.usefixtures("instruction_set")


@pytest.mark.parametrize(("height", "width", "radius"), [(1, 2, 2), (7, 10, 3), (13, 5, 32)])
def test_kernels_match_their_twins(height, width, radius):
    for case in parity.cases(height, width, radius, (5, 32)):
        assert parity.error(case, torch.device("cpu")) < 1e-4, case.name


@pytest.mark.parametrize("solve", [dense_se3.kernel, dense_se3.twin])
def test_dense_se3_matches_the_authors(shared, solve):
    golden = {k: torch.from_numpy(v)[None] for k, v in np.load(shared / "raft3d/golden_step.npz").items()}
    target, confidence, embedding = (
        golden[k].permute(0, 2, 3, 1) for k in ("target", "confidence", "embedding")
    )
    points = backproject(pixel_grid(38, 36, "cpu"), golden["depth"], golden["intrinsics"])
    field = solve(golden["field"], points, target, confidence, embedding / 8, golden["intrinsics"], 32, False)
    torch.testing.assert_close(field, golden["next_field"], atol=2e-4, rtol=0)


@torch.no_grad()
def test_dense_se3_finds_a_known_motion():
    intrinsics, motion = (
        torch.tensor([[40.0, 40, 5, 4]]),
        se3.exp(torch.tensor([0.1, -0.05, 0.2, 0.02, 0.03, -0.04])),
    )
    points = backproject(pixel_grid(9, 11, "cpu"), 1 + 3 * torch.rand(1, 9, 11), intrinsics)
    target, field = project(se3.act(motion, points), intrinsics), se3.identity(1, 9, 11)
    for _ in range(6):
        field = dense_se3.kernel(
            field, points, target, torch.ones_like(target), 0 * target, intrinsics, 8, True
        )
    torch.testing.assert_close(field, motion.expand_as(field), atol=1e-4, rtol=0)


def test_patches_measure_a_known_shift():
    def picture(shift):
        x, y = (pixel_grid(24, 24, "cpu") - torch.tensor(shift)).unbind(-1)
        return (0.5 + 0.2 * (0.5 * x).sin() + 0.2 * (0.6 * y).sin())[None]

    depth, second = torch.ones(1, 24, 24), picture([0.3, -0.2])
    cues = patches.kernel(
        se3.identity(1, 3, 3), picture([0, 0]), depth, second, depth + 0.01, torch.tensor([[9.0] * 4])
    )
    np.testing.assert_allclose(cues[0, 1, 1, :3], [0.3, -0.2, 0.01], rtol=0.1)


def test_mismatched_arrays_are_refused():
    with pytest.raises(ValueError, match="do not fit"):
        patches.kernel(se3.identity(1, 3, 3), *torch.ones(4, 1, 8, 8), torch.ones(1, 4))


def test_laplacian_minimises_its_energy():
    values, weights = torch.randn(2, 5, 7, 3).double(), 20 * torch.rand(2, 5, 7, 2).double()
    u = laplacian.twin(values, weights).requires_grad_()
    across, down = weights[:, :, :-1, :1] * u.diff(dim=2) ** 2, weights[:, :-1, :, 1:] * u.diff(dim=1) ** 2
    (((u - values) ** 2).sum() + across.sum() + down.sum()).backward()
    assert u.grad.abs().max() < 1e-10
