"""The authors' checkpoints, by way of seeded ones in their layout."""

import os
import runpy

import numpy as np
import pytest
import torch
from tracking import frames, track

from dynvo import Camera, DynvoError
from dynvo.sceneflow import SceneFlow, se3
from dynvo.sceneflow.weights import load
from dynvo.scenes.demo import room


@pytest.fixture(params=["plain", "laplacian"])
def checkpoint(request, shared, tmp_path):
    path = tmp_path / f"{request.param}.pth"
    torch.save(runpy.run_path(shared / "raft3d/seeded_checkpoint.py")["seeded_state"](request.param), path)
    yield path
    path.unlink()  # 180 MB


@pytest.mark.slow
@pytest.mark.parametrize("twins", [False, True])
def test_golden_flow(shared, checkpoint, twins):
    given, golden = (
        np.load(shared / "raft3d/golden_input.npz"),
        np.load(shared / f"raft3d/golden_{checkpoint.stem}.npz"),
    )
    flow = SceneFlow(checkpoint, "cpu", iterations=4, scene_scale=0.2)
    flow.network.twins = twins
    motion = flow(
        given["rgb1"], given["rgb2"], given["depth1"], given["depth2"], Camera(*given["intrinsics"])
    )
    assert np.abs(motion.flow2d.numpy() - golden["flow"][..., :2]).max() < 1e-3
    np.testing.assert_allclose(se3.scaled(motion.field, 0.2), golden["field"], atol=1e-4)


@pytest.mark.slow
def test_it_runs_through_the_odometry(checkpoint):
    """Seeded weights give no true flow, so only the way through is checked."""
    run = track(room([], size=(96, 128)), frames(3), weights=str(checkpoint), iterations=2)
    assert np.isfinite(run.odometry.poses()).all()
    assert [result.labels.shape for result in run.results] == [(96, 128)] * 3
    assert run.odometry.describe()["weights"] == str(checkpoint)


@pytest.mark.slow
def test_a_missing_tensor_is_named(checkpoint):
    state = torch.load(checkpoint)
    del state["module.update_block.gru.convq2.bias"]
    torch.save(state, checkpoint)
    with pytest.raises(DynvoError, match=rf"{checkpoint.name}.*lacks 'update_block.gru.convq2.bias'"):
        load(checkpoint)


@pytest.mark.parametrize("content", [{"fc.weight": torch.ones(2)}, [1, 2], {"model": {}}, b"", b"text"])
@pytest.mark.parametrize("name", ["other.pth", "other.safetensors"])
def test_other_files_are_refused(tmp_path, content, name):
    path = tmp_path / name
    path.write_bytes(content) if isinstance(content, bytes) else torch.save(content, path)
    with pytest.raises(DynvoError, match=f"{name}: not a RAFT-3D checkpoint"):
        load(path)


def test_pickled_code_does_not_run(tmp_path):
    class Code:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"weight": Code()}, tmp_path / "code.pth")
    with pytest.raises(DynvoError, match="not a RAFT-3D checkpoint"):
        load(tmp_path / "code.pth")
    assert not (tmp_path / "ran").exists()
