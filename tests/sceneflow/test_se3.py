import numpy as np
import pytest
import torch
from scipy.linalg import expm

from dynvo.sceneflow import se3

ANGLES = [0, 1e-9, 1e-4, 0.009, 0.011, 0.1, 0.15, 0.17, 0.31, 0.33, 1, 3, np.pi - 1e-5]


def twists(angle, count=16):
    twist = np.random.default_rng(0).normal(size=(count, 6))
    twist[:, 3:] *= angle / np.linalg.norm(twist[:, 3:], axis=1, keepdims=True)
    return torch.from_numpy(twist)


def test_matches_lietorch(shared):
    golden = {k: torch.from_numpy(v) for k, v in np.load(shared / "raft3d/golden_se3.npz").items()}
    x, twist = golden["x"], golden["twist"].requires_grad_()
    (
        golden["cotangent"] * se3.act(se3.compose(se3.exp(twist), golden["y"]), golden["points"])
    ).sum().backward()
    ours = {
        "x": se3.exp(twist),
        "log_x": se3.log(x),
        "inv_x": se3.inverse(x),
        "x_times_y": se3.compose(x, golden["y"]),
        "x_times_points": se3.act(x, golden["points"]),
        "matrix_x": se3.matrix(x),
        "grad_twist": twist.grad,
    }
    for name, value in ours.items():
        torch.testing.assert_close(
            value, golden[name], atol=1e-7, rtol=0, msg=lambda m, name=name: f"{name}: {m}"
        )


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-10), (torch.float32, 3e-6)])
@pytest.mark.parametrize("angle", ANGLES)
def test_exp_is_the_matrix_exponential_and_log_undoes_it(angle, dtype, tolerance):
    twist = twists(angle)
    truth = [
        expm([[0, -c, b, x], [c, 0, -a, y], [-b, a, 0, z], [0, 0, 0, 0]])
        for x, y, z, a, b, c in twist.numpy()
    ]
    pose = se3.exp(twist.to(dtype))
    np.testing.assert_allclose(se3.matrix(pose), truth, atol=tolerance)
    np.testing.assert_allclose(se3.log(pose), twist, atol=tolerance)
    np.testing.assert_allclose(se3.log(pose * torch.tensor([1, 1, 1, -1, -1, -1, -1])), twist, atol=tolerance)


@pytest.mark.parametrize("angle", [0, 1e-3, 1, np.pi - 1e-3])
def test_gradients_match_finite_differences(angle):
    twist = twists(angle, 2).requires_grad_()
    assert torch.autograd.gradcheck(se3.exp, twist)
    assert torch.autograd.gradcheck(se3.log, se3.exp(twist).detach().requires_grad_())


def test_half_turn():
    pose = torch.tensor([1.0, 2, 3, 0, 1, 0, 0], requires_grad=True)
    se3.log(pose).sum().backward()
    torch.testing.assert_close(se3.matrix(se3.exp(se3.log(pose))), se3.matrix(pose))
    assert pose.grad.isfinite().all()


def test_group_operations_match_matrices_and_broadcast():
    a, b = se3.exp(twists(2.0))[:, None], se3.exp(twists(0.7, 3))
    torch.testing.assert_close(se3.matrix(se3.compose(a, b)), se3.matrix(a) @ se3.matrix(b))
    torch.testing.assert_close(se3.matrix(se3.inverse(a)), se3.matrix(a).inverse())
