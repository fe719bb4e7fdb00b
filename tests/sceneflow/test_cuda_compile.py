"""The kernels under NVIDIA's real compilers, and what happens where there is no GPU to be had."""

import ctypes
import locale
import re
import shutil
import subprocess

import pytest
import torch

from dynvo import Config, DynvoError
from dynvo.sceneflow import SceneFlow, devices, parity
from dynvo.sceneflow.architecture import LITE, OFFICIAL
from dynvo.sceneflow.cuda.compiler import PROGRAM, Compiler, CudaError, find_nvrtc
from dynvo.sceneflow.cuda.driver import Module
from dynvo.sceneflow.cuda.launches import EMBEDDING_WIDTHS
from dynvo.sceneflow.precision import choose_precision

KERNELS = {
    "dense_se3_adjoint",
    "lookup_forward",
    "lookup_backward",
    "induce",
    "compare_patches",
    "laplacian_solve",
}
KERNELS |= {f"dense_se3_{way}_{width}" for way in ("forward", "backward") for width in EMBEDDING_WIDTHS}


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_nvcc_compiles_every_kernel_from_sm_75_to_sm_90(tmp_path):
    targets = "sm_75", "sm_80", "sm_86", "sm_89", "sm_90"
    flags = ["-std=c++17", "-Werror=all-warnings", "-fatbin", "-Xptxas=-v", "-arch=compute_75"]
    command = ["nvcc", *flags, f"-code={','.join(targets)}", PROGRAM, "-o", tmp_path / "kernels"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    compiled = re.findall(r"Compiling entry function '(\w+)' for '(\w+)'", done.stderr)
    assert set(compiled) == {(kernel, target) for kernel in KERNELS for target in targets}


@pytest.fixture(scope="module")
def compiler():
    for major in (12, 13):
        try:
            return Compiler(find_nvrtc(major))
        except DynvoError:
            continue
    pytest.skip("needs NVRTC: pip install nvidia-cuda-nvrtc")


@pytest.mark.slow
def test_nvrtc_compiles_once_and_again_if_the_cache_is_damaged(compiler, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    image = compiler.kernels(90)
    assert image.startswith(b"\x7fELF")
    assert {name.decode() for name in re.findall(rb"\0\.text\.(\w+)", image)} == KERNELS

    monkeypatch.setattr(compiler, "compile", lambda *_: b"afresh")
    assert compiler.kernels(90) == image
    (stored,) = (tmp_path / "dynvo").iterdir()
    stored.write_bytes(stored.read_bytes()[:-9])
    assert compiler.kernels(90) == b"afresh"
    monkeypatch.setenv("XDG_CACHE_HOME", str(stored))  # a file, so that nothing can be written under it
    assert compiler.kernels(90) == b"afresh"


def test_a_gpu_later_than_nvrtc_gets_ptx(compiler, tmp_path):
    (tmp_path / "one.cu").write_text('extern "C" __global__ void one(float* x) { *x = 1; }')
    code = compiler.compile(tmp_path / "one.cu", compiler.target(990))
    assert b".entry one" in code and code.endswith(b"\0")


def test_compiling_leaves_the_text_encoding_alone(compiler, tmp_path):
    (tmp_path / "empty.cu").write_text("__global__ void empty() {}")
    before = locale.setlocale(locale.LC_CTYPE)
    try:
        locale.setlocale(locale.LC_CTYPE, "C.UTF-8")
        compiler.compile(tmp_path / "empty.cu", "sm_80")
        assert locale.getencoding() == "UTF-8"
    finally:
        locale.setlocale(locale.LC_CTYPE, before)


def test_compiler_errors_are_one_line(compiler, tmp_path):
    (tmp_path / "bad.cu").write_text("__global__ void bad() { missing(); }")
    with pytest.raises(DynvoError, match=r'^CUDA: NVRTC .* for sm_80: bad.cu\(1\): error.*"missing".*$'):
        compiler.compile(tmp_path / "bad.cu", "sm_80")
    with pytest.raises(DynvoError, match=r"\(sm_30\) is too old"):
        compiler.target(30)


def test_a_missing_library_is_named(monkeypatch):
    with pytest.raises(DynvoError, match=r"cannot load NVRTC.*libnvrtc.so.3.*--device cpu"):
        find_nvrtc(3)
    monkeypatch.setattr(torch.version, "cuda", None)
    with pytest.raises(DynvoError, match="is not a CUDA build"):
        Module.on(torch.device("cuda", 0))


def test_the_library_of_cuda_11_is_found_by_its_own_name(tmp_path, monkeypatch):
    (folder := tmp_path / "nvidia/cuda_nvrtc/lib").mkdir(parents=True)
    paths = [
        folder / name for name in ("libnvrtc-builtins.so.11.8", "libnvrtc.so.11.2")
    ]  # as in cu118 wheels
    for path in paths:
        path.touch()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(ctypes, "CDLL", (loaded := []).append)
    find_nvrtc(11)
    assert loaded == list(map(str, paths))


@pytest.fixture
def reported_gpu(monkeypatch):
    """torch says that there is one."""
    monkeypatch.setattr(devices, "_has_driver", lambda: True)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    for name, answer in {"is_available": True, "device_count": 1, "current_device": 0}.items():
        monkeypatch.setattr(torch.cuda, name, lambda answer=answer: answer)


def test_auto_takes_a_gpu_that_runs(reported_gpu, monkeypatch):
    monkeypatch.setattr(parity, "require_sound", lambda device: None)
    assert devices.choose_device("auto") == ("cuda:0", "")


@pytest.mark.parametrize("error", [CudaError("sm_61 is too old"), RuntimeError("sm_61 is too old\nAdvice.")])
def test_auto_leaves_out_a_gpu_that_cannot_run(reported_gpu, monkeypatch, caplog, error):
    def fail(device):
        raise error

    monkeypatch.setattr(parity, "require_sound", fail)
    flow = SceneFlow()
    assert (flow.device, flow.kernels["gpu"]) == ("cpu", "not used: sm_61 is too old")
    assert caplog.messages == ["Using the CPU, since the GPU cannot run the network: sm_61 is too old"]
    with pytest.raises(type(error), match="too old"):
        SceneFlow(device="cuda")


@pytest.mark.parametrize(
    ("capability", "lite", "full"),
    [
        ((6, 1), torch.float32, torch.float32),
        ((7, 5), torch.float16, torch.float16),
        ((9, 0), torch.bfloat16, torch.float16),
    ],
)
def test_half_precision_needs_hardware_for_it(monkeypatch, capability, lite, full):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
    assert [choose_precision(torch.device("cuda", 0), kind) for kind in (LITE, OFFICIAL)] == [lite, full]


@pytest.mark.parametrize(
    ("preset", "factor", "baseline"),
    [("raft3d", 0.2, 1), ("raft3d_laplacian", 0.2, 1), ("raft3d_kitti", 0.1, 0.54)],
)
def test_presets_scale_depths_as_the_authors_did(preset, factor, baseline):
    config = Config.load(preset)
    assert config.weights == f"{preset}.pth"
    assert config.scene_scale == pytest.approx(factor / baseline, rel=2e-3)
