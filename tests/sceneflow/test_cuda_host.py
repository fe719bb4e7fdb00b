"""The CUDA kernels' own source, and all the Python that launches it, on a stand-in for the driver."""

import ctypes
import mmap
import runpy
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from dynvo import Camera, DynvoError
from dynvo.imaging.filters import invert
from dynvo.sceneflow import (
    SceneFlow,
    dense_se3,
    dispatch,
    estimator,
    laplacian,
    parity,
    patches,
    se3,
    weights,
)
from dynvo.sceneflow.architecture import Architecture
from dynvo.sceneflow.cuda.compiler import SOURCES
from dynvo.sceneflow.cuda.driver import Module
from dynvo.sceneflow.cuda.graphs import Graphs
from dynvo.sceneflow.cuda.launches import EMBEDDING_WIDTHS, Launches
from dynvo.sceneflow.devices import Choice
from dynvo.sceneflow.network import Raft3D
from dynvo.sceneflow.projection import backproject, pixel_grid
from dynvo.scenes.demo import demo_scene

pytestmark = pytest.mark.slow  # all wait for the stand-in to compile
CPU = torch.device("cpu")
STREAM = 0x7F12_3456_7890  # needs all 64 bits


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    if not shutil.which("g++"):
        pytest.skip("needs g++ to build the kernels for the host")
    library, source = tmp_path_factory.mktemp("cuda") / "driver.so", Path(__file__).with_suffix(".cpp")
    flags = ["-std=c++17", "-O1", "-shared", "-fPIC", "-fcf-protection=none", f"-I{SOURCES}"]
    subprocess.run(["g++", *flags, source, "-o", library], check=True)
    return ctypes.CDLL(str(library))


@pytest.fixture(autouse=True)
def module(driver, monkeypatch):
    """Sends CPU tensors the way of CUDA's. Fresh tensors hold NaN, which shows what is left unwritten."""
    module = Module(driver, b"", CPU, lambda: STREAM)
    monkeypatch.setattr(dispatch, "cuda_kernels", lambda device: Launches(module))
    torch.manual_seed(0)
    torch.use_deterministic_algorithms(True)
    yield module
    torch.use_deterministic_algorithms(False)
    driver.run_backwards(0)


@pytest.fixture(scope="module", params=["lite", "official"])
def small(request, tmp_path_factory):
    """Random weights for a narrow network of either kind."""
    official, path = request.param == "official", tmp_path_factory.mktemp("weights") / "small.safetensors"
    widths = dict.fromkeys(["features", "hidden", "correlation_width", "motion_width", "head_width"], 8)
    stages = ((8, 1),) * (3 if official else 2)
    sizes = Architecture(
        official=official, laplacian=official, stages=stages, embedding=4, radius=3, **widths
    )
    torch.manual_seed(0)
    weights.save(Raft3D(sizes), path, {})
    yield path
    path.unlink()  # the official kind always has its ResNet


def on_torch(weights):
    """As on a GPU, where the convolutions are torch's."""
    flow = SceneFlow(weights, "cpu", precision=torch.float32)
    flow._cpu = None
    return flow


@pytest.mark.parametrize(("height", "width", "radius"), [(1, 1, 2), (9, 19, 3), (13, 11, 32)])
def test_kernels_match_their_twins(height, width, radius):
    for case in parity.cases(height, width, radius, (5, 16, 32, 50)):
        assert parity.error(case, CPU) < 1e-4, case.name


def test_no_result_depends_on_the_order_of_the_threads(driver):
    for case in parity.cases(13, 11, 32, (5,)):
        outcomes = []
        for backwards in (0, 1):
            driver.run_backwards(backwards)
            outcomes.append(parity.outcome(case.kernel, case.inputs, CPU))
        for n, (a, b) in enumerate(zip(*outcomes, strict=True)):
            atomic = case.name == "lookup" and n == 2
            torch.testing.assert_close(a, b, rtol=0, atol=1e-4 if atomic else 0, msg=case.name)


@pytest.mark.parametrize("at_end", [False, True])
def test_no_kernel_leaves_its_arrays(module, monkeypatch, at_end):
    """Each array lies against a page that may not be touched, so that a stray access ends the process."""
    page, protect, launch = mmap.PAGESIZE, ctypes.CDLL(None).mprotect, module.launch

    def fenced(tensor):
        size = -(-tensor.nbytes // page) * page
        memory = torch.frombuffer(mmap.mmap(-1, size + 2 * page), dtype=torch.uint8)
        for fence in (memory, memory[-page:]):
            assert protect(ctypes.c_void_p(fence.data_ptr()), ctypes.c_size_t(page), 0) == 0
        inside = memory[page:-page].view(torch.float32)
        return (inside[-tensor.numel() :] if at_end else inside[: tensor.numel()]).copy_(
            tensor.data.flatten()
        )

    def launch_fenced(*arguments):
        copies = [fenced(a) if isinstance(a, torch.Tensor) else a for a in arguments]
        launch(*copies)
        for original, copy in zip(arguments, copies, strict=True):
            if isinstance(original, torch.Tensor):
                original.detach().numpy().reshape(-1)[:] = copy.numpy()

    monkeypatch.setattr(module, "launch", launch_fenced)
    for case in parity.cases(5, 11, 3, (5, 50)):
        assert parity.error(case, CPU) < 1e-4, case.name
        lost = [torch.full_like(a, torch.nan) if isinstance(a, torch.Tensor) else a for a in case.inputs]
        if case.name in ("lookup", "patches"):  # their addresses come from the data
            assert case.kernel(*lost).isnan().any()


def test_dense_se3_matches_the_authors(shared):
    golden = {k: torch.from_numpy(v)[None] for k, v in np.load(shared / "raft3d/golden_step.npz").items()}
    target, confidence, code = (golden[k].permute(0, 2, 3, 1) for k in ("target", "confidence", "embedding"))
    points = backproject(pixel_grid(38, 36, CPU), golden["depth"], golden["intrinsics"])
    with torch.no_grad():
        field = dense_se3.kernel(
            golden["field"], points, target, confidence, code / 8, golden["intrinsics"], 32, False
        )
    torch.testing.assert_close(field, golden["next_field"], atol=2e-4, rtol=0)


def test_golden_flow(shared, tmp_path):
    """The bi-Laplacian variant, which takes every kernel that the plain one does."""
    state = runpy.run_path(shared / "raft3d/seeded_checkpoint.py")["seeded_state"]("laplacian")
    torch.save(state, tmp_path / "seeded.pth")
    flow = SceneFlow(tmp_path / "seeded.pth", "cpu", iterations=4, scene_scale=0.2)
    (tmp_path / "seeded.pth").unlink()  # 180 MB
    given, golden = (np.load(shared / f"raft3d/golden_{name}.npz") for name in ("input", "laplacian"))
    motion = flow(*(given[k] for k in ("rgb1", "rgb2", "depth1", "depth2")), Camera(*given["intrinsics"]))
    assert {way for layer, way in flow.kernels.items() if layer != "convolutions"} == {"cuda"}
    assert np.abs(motion.flow2d.numpy() - golden["flow"][..., :2]).max() < 1e-3


@pytest.mark.parametrize("strength", [0, 5, 500])
def test_laplacian_converges_on_more_cells_than_threads(strength):
    values, edges = torch.randn(1, 34, 60, 1) + 3, strength * (torch.rand(1, 34, 60, 2) > 0.2).float()
    exact = laplacian.twin(values.double(), edges.double())
    torch.testing.assert_close(laplacian.kernel(values, edges).double(), exact, atol=1e-4, rtol=0)


def test_laplacian_passes_zero_and_nan_on():
    values, edges = torch.zeros(1, 3, 4, 2), torch.ones(1, 3, 4, 2)
    assert not laplacian.kernel(values, edges).any()
    edges[0, 1, 1, 0] = torch.nan
    assert laplacian.kernel(values, edges).isnan().all()


def test_launches_join_the_given_stream_and_are_checked(module, driver):
    cells = torch.ones(64)
    module.launch("dense_se3_adjoint", (1,), 32, cells, cells, 0, cells)
    assert driver.was_launched_on(ctypes.c_void_p(STREAM)) & 1
    with pytest.raises(
        DynvoError, match="cuLaunchKernel failed for induce on cpu with CUDA_ERROR_INVALID_VALUE"
    ):
        module.launch("induce", (1,), 2048)
    with pytest.raises(DynvoError, match="for absent on cpu with CUDA_ERROR_NOT_FOUND"):
        module.launch("absent", (1,), 32)
    with pytest.raises(ValueError, match="contiguous float32"):
        module.launch("induce", (1,), 32, cells.half())
    with pytest.raises(ValueError, match="do not fit"):
        patches.kernel(se3.identity(1, 3, 3), *torch.ones(4, 1, 8, 8), torch.ones(1, 4))


@pytest.mark.parametrize("broken", ["lookup_forward", f"dense_se3_backward_{EMBEDDING_WIDTHS[-1]}"])
def test_first_use_names_a_kernel_that_is_wrong(module, monkeypatch, broken):
    check, launch = parity.require_sound.__wrapped__, module.launch
    state = torch.get_rng_state()
    with torch.inference_mode(), torch.autocast("cpu"):
        check(CPU)
        monkeypatch.setattr(module, "launch", lambda name, *rest: name == broken or launch(name, *rest))
        with pytest.raises(
            DynvoError, match=f"kernel for {broken[:6]}.* differs from its torch twin.*--device cpu"
        ):
            check(CPU)
    assert torch.equal(state, torch.get_rng_state())


def test_first_use_does_not_hang_on_rounding():
    """A GPU rounds in its own way, which must not carry a test input across one of a kernel's thresholds."""

    def jittered(value):
        return value * (1 + 1e-6 * torch.randn_like(value)) if isinstance(value, torch.Tensor) else value

    for case in parity.cases(*parity.FIRST_USE, EMBEDDING_WIDTHS):
        with torch.no_grad():
            exact = case.twin(*case.inputs)
            worst = max((case.twin(*map(jittered, case.inputs)) - exact).abs().max() for _ in range(10))
        assert worst < parity.TOLERANCE / 3 * exact.abs().max(), case.name


def test_half_precision_on_another_device_leaves_the_kernels_their_float32(module, monkeypatch, small):
    """Tensors on the meta device have no values, but refuse to mix with the CPU's, as a GPU's do."""
    meta, launched = torch.device("meta"), set()

    def launch(name, blocks, threads, *arguments):
        launched.update(
            (a.device, a.dtype, a.is_contiguous()) for a in arguments if isinstance(a, torch.Tensor)
        )

    monkeypatch.setattr(module, "launch", launch)
    monkeypatch.setattr(estimator, "choose_device", lambda name: Choice("meta"))
    monkeypatch.setattr(parity, "require_sound", lambda device: None)
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())
    flow = SceneFlow(small, iterations=1, precision=torch.float16)
    image, depth = np.zeros((36, 50), np.uint8), np.ones((36, 50), np.float32)
    motion = flow(image, image, depth, depth, Camera(44, 44, 26, 20))
    assert launched == {(meta, torch.float32, True)}
    assert {(tensor.device, tensor.dtype) for tensor in motion} == {(meta, torch.float32)}


def test_running_out_of_memory_is_one_line(module, monkeypatch):
    def launch(*_):
        raise torch.OutOfMemoryError("CUDA out of memory.\nAdvice.")

    flow, image = on_torch("lite"), np.ones((32, 32), np.uint8)
    monkeypatch.setattr(module, "launch", launch)
    with pytest.raises(DynvoError, match=r"^CUDA: cpu has too little free memory .*--device cpu .*$"):
        flow(image, image, np.float32(image), np.float32(image), Camera(30, 30, 16, 16))


class HostGraph(TorchDispatchMode):
    """A CUDA graph on the host: it repeats the same operations on the same memory, without their Python.

    Like the real one, it refuses whatever would need the host: reading a value, or a tensor made from a list.
    """

    WAITING = "_local_scalar_dense", "lift_fresh", "nonzero", "linalg_inv", "_linalg", "equal", "is_nonzero"
    recording = None

    def __init__(self):
        super().__init__()
        self.steps, self.replays = [], 0

    def __enter__(self):
        HostGraph.recording = self
        return super().__enter__()

    def __exit__(self, *how):
        HostGraph.recording = None
        return super().__exit__(*how)

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        if operation.__name__.startswith(self.WAITING):
            raise RuntimeError(f"{operation} waits for the device\nand more")
        TorchDispatchMode.__enter__(self)  # to see inside operations that are made of others
        try:
            held = operation.decompose(*args, **kwargs or {})
        finally:
            TorchDispatchMode.__exit__(self, None, None, None)
        if held is not NotImplemented:
            return held
        held = operation(*args, **kwargs or {})

        def repeat():
            for old, new in zip(
                tree_leaves(held), tree_leaves(operation(*args, **kwargs or {})), strict=True
            ):
                if isinstance(old, torch.Tensor) and old.data_ptr() != new.data_ptr():
                    old.copy_(new)

        self.steps.append(repeat)
        return held

    def replay(self):
        self.replays += 1
        for step in self.steps:
            step()


@pytest.fixture
def host_graphs(module, monkeypatch):
    launch = module.launch

    def launch_and_record(*arguments):
        if HostGraph.recording:
            HostGraph.recording.steps.append(lambda: launch(*arguments))
        launch(*arguments)

    monkeypatch.setattr(module, "launch", launch_and_record)
    monkeypatch.setattr(torch.cuda, "CUDAGraph", HostGraph)
    monkeypatch.setattr(torch.cuda, "graph", lambda graph, pool, stream, capture_error_mode: graph)
    for name in ("device", "stream", "Stream", "graph_pool_handle", "synchronize"):
        monkeypatch.setattr(torch.cuda, name, lambda *_: nullcontext())


def small_frames(count):
    scene = demo_scene()
    views = (scene.render(n / 10) for n in range(count))
    return [(v.image[::12, ::12].copy(), invert(v.depth[::12, ::12])) for v in views], Camera(44, 44, 26, 20)


def test_replayed_graphs_give_what_launching_does(host_graphs, small):
    frames, camera = small_frames(7)

    def follow(flow):
        encoded, steps = [flow.encode(flow.prepare(*frame)) for frame in frames], []
        for n in range(1, len(frames)):
            start = steps[-1].field[0].numpy() if n > 2 else None
            steps.append(
                flow.solve(encoded[n], encoded[n - 1], camera.scaled(1 + n / 9, 1), start, 1 + n // 5)
            )
        return encoded, steps

    plain, recorded = on_torch(small), on_torch(small)
    recorded.torch_runner.graphs.enabled = True
    torch.testing.assert_close(follow(recorded), follow(plain), rtol=0, atol=1e-5)
    replays = [recording.graph.replays for recording in recorded.torch_runner.graphs.recordings.values()]
    assert replays == ([6, 3, 1] if not plain.warm_starts else [6, 1, 1, 1])  # lite starts cold apart


def test_threads_can_share_a_recording(host_graphs, monkeypatch):
    graphs, replay = Graphs(CPU), HostGraph.replay
    graphs.enabled = True

    @torch.inference_mode()
    def doubled(value):
        return graphs.run("double", lambda x: (2 * x,), torch.tensor([value]))[0].item()

    assert [doubled(1.0), doubled(2.0)] == [2, 4]
    monkeypatch.setattr(HostGraph, "replay", lambda graph: (time.sleep(0.01), replay(graph)))
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(doubled, [3.0, 4.0, 5.0, 6.0])) == [6, 8, 10, 12]


@pytest.mark.parametrize("work", [lambda x: (x * x.item(),), lambda x: (x * x.new_tensor([2]),)])
def test_a_recording_that_fails_says_how_to_do_without(host_graphs, work):
    graphs = Graphs(CPU)
    graphs.enabled = True
    with pytest.raises(DynvoError, match=r"waits for the device; DYNVO_CUDA_GRAPHS=0"):
        for _ in range(2):
            graphs.run("waits", work, torch.ones(1))


def test_training_gets_the_twins_gradients(small):
    flow = SceneFlow(small, "cpu", precision=torch.float32)
    network, (frames, camera), gradients = flow.network, small_frames(2), []
    for network.twins in (False, True):
        pair = [network.encode(*(torch.from_numpy(a[None]) for a in flow.prepare(*f))) for f in frames]
        # From the identity, pixels land on the very border, where rounding decides whether they count.
        start = se3.exp(torch.full((*pair[0].features.shape[:3], 6), 0.003))
        steps = network(*pair, torch.from_numpy(camera.intrinsics[None]).float(), 2, start)
        loss = sum(se3.log(step.field).sum() for step in steps) / 100
        found = torch.autograd.grad(loss, list(network.parameters()), allow_unused=True)
        gradients.append(torch.cat([gradient.flatten() for gradient in found if gradient is not None]))
    assert (gradients[0] - gradients[1]).norm() < 1e-3 * gradients[1].norm()
