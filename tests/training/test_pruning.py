"""Pruning, on a network whose spare channels are known."""

import numpy as np
import pytest
import torch

from dynvo.imaging.filters import invert
from dynvo.sceneflow import SceneFlow, weights
from dynvo.sceneflow.architecture import Architecture
from dynvo.sceneflow.network import Raft3D
from dynvo.scenes import demo_scene
from dynvo.training.batches import Batches
from dynvo.training.pruning import prune
from dynvo.training.settings import Training


@pytest.mark.slow
def test_dead_and_repeated_channels_go_and_the_flow_stays(tmp_path):
    widths = {"features": 8, "hidden": 8, "correlation_width": 8, "motion_width": 8, "head_width": 8}
    architecture = Architecture(official=False, stages=((16, 1), (16, 2)), embedding=4, radius=3, **widths)
    torch.manual_seed(0)
    network = Raft3D(architecture)
    with torch.no_grad():
        network.fnet.conv1.bias[::2] = -100  # dead, in a map that a skip connection carries on
        for values in network.fnet.layer2[1].conv1.parameters():
            values[::2] = 2 * values[1::2]
    scene = demo_scene(size=(64, 96))
    views = [scene.render(time) for time in (0, 0.1)]

    def step():
        weights.save(network, tmp_path / "weights.safetensors", {})
        flow = SceneFlow(tmp_path / "weights.safetensors", "cpu")
        frames = [flow.encode(flow.prepare(view.image, invert(view.depth))) for view in views]
        return frames[0].features, flow.solve(*frames, scene.camera, None, 2).hidden

    before = step()
    settings = Training(architecture=architecture, size=(64, 96), iterations=1, batch=4, photos=False)
    used = prune(network, settings, [Batches(settings)[0]])
    assert (used["fnet.layer1.0.conv1"], used["fnet.layer2.1.conv2"]) == (8, 8)
    assert not network.fnet.layer1[0].conv1.weight[:, 8:].any()
    for old, new in zip(before, step(), strict=True):
        assert np.linalg.norm(new - old) < 0.02 * np.linalg.norm(old)
