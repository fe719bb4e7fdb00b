"""Lite on the CPU's kernels, against plain torch, in every instruction set that this CPU has."""

import subprocess
import sys
from functools import partial
from itertools import product

import numpy as np
import pytest
import torch
from torch.nn import functional
from tracking import frames, track

from dynvo.imaging.filters import invert
from dynvo.imaging.grid import CELL
from dynvo.runtime import native
from dynvo.sceneflow import SceneFlow, se3, weights
from dynvo.sceneflow.architecture import Architecture
from dynvo.sceneflow.cpu.convolution import ACTIVATIONS, Convolution
from dynvo.sceneflow.cpu.replay import ReplayGraph, ReplayGraphs
from dynvo.sceneflow.network import Raft3D
from dynvo.scenes import demo_scene


def convolve(layer, x, then=None, activated=None, **maps):
    def work(graph, x, *values):
        return [layer(graph, x, then, activated=activated, **dict(zip(maps, values, strict=True)))]

    return ReplayGraphs().run("", work, x, *maps.values())[0]


def in_torch(x, weight, bias, stride=1, dilation=1):
    x, weight, bias = (torch.tensor(a, dtype=torch.float64) for a in (x, weight, bias))
    padding = dilation * (weight.shape[2] // 2)
    return functional.conv2d(x.movedim(3, 1), weight, bias, stride, padding, dilation).movedim(1, 3)


def arithmetics():
    return [False, True] if native.kernels.has_int16() else [False]


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize("layout", [(5, 18, 1), (32, 64, 3, 2), (17, 48, 3, 1, 3), (48, 3, 3), (3, 70, 5)])
@pytest.mark.parametrize("then", ACTIVATIONS)
def test_the_convolution_matches_torchs(layout, then):
    rng, (inputs, outputs, side, *steps) = np.random.default_rng(0), layout
    weight, bias = (
        rng.normal(0, 1 / side / inputs**0.5, (outputs, inputs, side, side)),
        rng.normal(size=outputs),
    )
    for int16, size in product(arithmetics(), [(7, 9), (1, 1), (20, 31)]):
        layer, x = Convolution(weight, bias, int16, *steps), rng.normal(size=(1, *size, inputs))
        y = in_torch(x, weight, bias, *steps)
        a, b, c = rng.random((3, *y.shape))

        def activate(y):
            return (getattr(y, then)() if then else y).numpy()

        partly = np.concatenate([activate(y)[..., :2], y[..., 2:]], -1)
        for after, expected in (
            ({}, activate(y)),
            ({"plus": a, "gate": b}, b * activate(y + torch.from_numpy(a))),
            ({"kept": -a, "activated": 2}, np.maximum(partly - a, 0)),
            ({"gate": b, "kept": c}, c + b * (activate(y) - c)),
        ):
            np.testing.assert_allclose(
                convolve(layer, x, then, **after), expected, atol=1.5e-2 if int16 else 2e-5
            )


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize(("side", "stride"), [(1, 1), (3, 1), (3, 2)])
@pytest.mark.parametrize("size", [0, 1e-20, 1, -1e20])
def test_the_largest_sums_do_not_overflow(side, stride, size):
    weight, bias, x = np.ones((2, 200, side, side)), np.zeros(2), np.full((1, 6, 6, 200), size)
    for int16 in arithmetics():
        found = convolve(Convolution(weight, bias, int16, stride), x)
        np.testing.assert_allclose(found, in_torch(x, weight, bias, stride), rtol=5e-3)


@pytest.mark.usefixtures("instruction_set")
def test_int16_is_refused_where_the_cpu_lacks_it():
    if native.kernels.has_int16():
        pytest.skip("this instruction set has it")
    with pytest.raises(ValueError, match="int16 needs"):
        convolve(Convolution(np.ones((1, 2, 1, 1)), np.zeros(1), int16=True), np.ones((1, 2, 2, 2)))


def test_bfloat16_is_left_to_torch_which_emulates_it_where_it_must():
    assert SceneFlow(device="cpu", precision=torch.bfloat16).kernels["convolutions"] == "torch"


@pytest.mark.parametrize("stray", ["array", "tensor", "another graph's value"])
@pytest.mark.parametrize("place", ["argument", "output"])
def test_a_graph_refuses_what_no_input_or_kernel_wrote(stray, place):
    shape = 1, 2, 2, 4
    other = ReplayGraph(lambda graph, x: graph.call("normalised", x, shapes=[shape]), [shape])
    value = {"array": np.ones(shape, np.float32), "tensor": torch.ones(shape)}.get(stray, other.outputs[0])

    def work(graph, x):
        return graph.call("normalised", value, shapes=[shape]) if place == "argument" else [value]

    with pytest.raises(TypeError, match="no input or kernel wrote"):
        ReplayGraph(work, [shape])


@pytest.fixture(scope="module")
def odd_weights(tmp_path_factory):
    """Of a network whose widths fill no whole vectors."""
    widths = {"features": 9, "hidden": 11, "correlation_width": 7, "motion_width": 5, "head_width": 13}
    torch.manual_seed(0)
    network = Raft3D(Architecture(official=False, stages=((5, 2), (7, 1), (9, 2)), embedding=3, **widths))
    weights.save(network, path := tmp_path_factory.mktemp("weights") / "odd.safetensors", {})
    return path


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize(("size", "shipped"), [((9, 14), True), ((77, 130), True), ((40, 56), False)])
def test_the_graphs_compute_what_the_torch_modules_do(size, shipped, odd_weights):
    scene, source = demo_scene(size=size), "lite" if shipped else odd_weights
    views = [scene.render(n / 10) for n in range(3)]
    start = se3.exp(0.01 * torch.randn(-(-size[0] // 8), -(-size[1] // 8), 6)).numpy()

    def steps(precision, twins=False):
        flow = SceneFlow(source, "cpu", precision=precision)
        flow.network.twins = twins
        assert flow.kernels["convolutions"].startswith("torch" if twins else "native")
        holed = ((view.image, invert(view.depth) * (view.image[..., 0] % 9 > 0)) for view in views)
        encoded = [flow.encode(flow.prepare(*frame)) for frame in holed]
        given = {"intrinsics": scene.camera.intrinsics, "start": start, "iterations": 2, "reach": 2}
        solve = partial(flow._runner.solve, **given)  # with the reach of a cold start, which is not thinned
        # The second replay must neither see the first one's inputs nor overwrite its outputs.
        found = [solve(encoded[n], encoded[n - 1]) for n in (1, 2)]
        return [np.asarray(values) for step in found for values in step]

    for exact, fastest, twin in zip(steps(torch.float32), steps(None), steps(None, twins=True), strict=True):
        np.testing.assert_allclose(exact, twin, atol=3e-3, rtol=3e-3)
        assert np.linalg.norm(fastest - twin) < 6e-3 * np.linalg.norm(twin)


@pytest.mark.usefixtures("instruction_set")
def test_a_thinned_step_from_a_warm_start_is_nearly_the_whole_one():
    scene, targets = demo_scene(size=(120, 160)), []
    for precision in (None, torch.float32):
        flow = SceneFlow("lite", "cpu", precision=precision)
        views = (scene.render(time) for time in (0, 0.05))
        pair = [flow.encode(flow.prepare(view.image, invert(view.depth))) for view in views]
        start = flow.solve(*pair, scene.camera, None, 2).field[0]
        targets.append(CELL * flow.solve(*pair, scene.camera, start, 2).target[..., :2])
    assert np.median(np.abs(targets[0] - targets[1])) < 0.02  # pixels


@pytest.mark.slow
def test_tracking_gives_one_path_whatever_the_instruction_set_and_threads(each_instruction_set):
    """Threads change no bit. Instruction sets add in different orders, so they agree only closely."""
    paths = []
    for _ in each_instruction_set:
        one, three = (track(demo_scene(size=(104, 152)), frames(6), threads=count) for count in (1, 3))
        assert one.errors().max() < 0.015
        np.testing.assert_array_equal(one.odometry.poses(), three.odometry.poses())
        paths.append(one.odometry.poses())
    assert np.ptp(paths, axis=0).max() < 5e-4


@pytest.mark.slow
def test_tracking_on_the_cpu_does_not_load_torch():
    program = """
import sys
from dynvo import Config, Odometry
from dynvo.scenes import demo_scene
scene = demo_scene(size=(104, 152))
odometry = Odometry(scene.camera, Config(device="cpu"))
for time in (0, 0.03, 0.06):
    view = scene.render(time)
    status = odometry.track(view.image, view.depth, time=time).status
print(status, "torch" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == ["ok", "False"]
