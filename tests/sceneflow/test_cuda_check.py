"""pipelines/gpu_check.py, rehearsed on the CPU, and run in earnest where there is a GPU."""

import json
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from dynvo.sceneflow import patches

SCRIPT = Path(__file__).parents[2] / "pipelines" / "gpu_check.py"
# None in sys.modules makes an import fail.
ABSENT = "evo", "matplotlib", "pandas", "rerun", "rosbags", "skimage", "sklearn"
BARE = (
    f"import runpy, sys; sys.modules.update(dict.fromkeys({ABSENT})); sys.argv.pop(0);"
    "runpy.run_path(sys.argv[0], run_name='__main__')"
)
NO_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def verdicts(folder):
    found = {}
    for row in json.loads((folder / "report.json").read_text())["rows"]:
        found.setdefault(row["section"], set()).add(row["verdict"])
    return found


@pytest.mark.slow
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=NO_GPU)])
def test_every_section_passes_without_the_optional_libraries(tmp_path, device):
    command = [sys.executable, "-c", BARE, SCRIPT, "--device", device, "--quick", "--out", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    found = verdicts(tmp_path)
    assert list(found) == ["kernels", "golden", "training", "demo", "benchmark", "sanitizer"]
    assert all("ok" in found[section] for section in ("kernels", "training", "demo"))
    assert found["golden"] == {"ok" if (SCRIPT.parents[2] / "shared").is_dir() else "skipped"}
    assert "| benchmark | laplacian, 54×96: a pair on the torch twins" in (tmp_path / "report.md").read_text()


@pytest.mark.parametrize("kernel", [lambda *inputs: patches.twin(*inputs) + 0.1, lambda *inputs: 1 / 0])
def test_a_broken_kernel_fails_the_run_but_not_the_next_section(tmp_path, monkeypatch, kernel):
    monkeypatch.setattr(patches, "kernel", kernel)
    arguments = ["--device=cpu", "--quick", f"--out={tmp_path}", f"--golden={tmp_path}"]
    assert runpy.run_path(SCRIPT)["main"]([*arguments, "--only", "kernels", "golden"]) == 1
    assert verdicts(tmp_path) == {"kernels": {"ok", "FAILED"}, "golden": {"skipped"}}


def test_a_device_that_is_not_there_is_one_line(tmp_path, capsys):
    assert runpy.run_path(SCRIPT)["main"](["--device=cuda:99", f"--out={tmp_path}"]) == 2
    assert capsys.readouterr().err.startswith("error: device 'cuda:99' is not there")
