"""`make compilers`: the oldest supported compilers build the kernels, and their builds track a scene.

`make test` does not collect this file, since few machines have these compilers.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import nanobind
import pytest

ROOT = Path(__file__).resolve().parents[1]
TRACK = """
import json, sys
from importlib import import_module
for name in sys.argv[1:]:
    sys.modules[f"dynvo.{name}"] = import_module(name)
from tracking import frames, track
from dynvo.scenes import demo_scene
run = track(demo_scene(size=(104, 152)), frames(6), threads=2)
print(json.dumps([float(run.errors().max()), run.odometry.describe()["kernels"]]))
"""


@pytest.mark.parametrize(
    ("compiler", "openmp"), [("g++-11", True), ("clang++-14", True), ("clang++-14", False)]
)
def test_the_build_tracks(compiler, openmp):
    folder = ROOT / "build" / f"{compiler}-{'openmp' if openmp else 'serial'}"
    options = {
        "CMAKE_BUILD_TYPE": "Release",
        "CMAKE_CXX_COMPILER": compiler,
        "CMAKE_REQUIRE_FIND_PACKAGE_OpenMP" if openmp else "CMAKE_DISABLE_FIND_PACKAGE_OpenMP": "ON",
        "Python_EXECUTABLE": sys.executable,
        "nanobind_DIR": nanobind.cmake_dir(),
    }
    subprocess.run(
        ["cmake", "-S", ROOT, "-B", folder, *(f"-D{k}={v}" for k, v in options.items())], check=True
    )
    # Those who lack OpenMP mostly have Apple's Arm CPUs, which get only the baseline.
    targets = ["all"] if openmp else ["_geometry", "_kernels_baseline"]
    subprocess.run(["cmake", "--build", folder, "-j", str(os.cpu_count()), "-t", *targets], check=True)

    modules = [path.name.partition(".")[0] for path in folder.glob("*.so")]
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(map(str, [folder, ROOT, ROOT / "tests"])),
        "DYNVO_ISA": "" if openmp else "baseline",
    }
    error, kernels = json.loads(
        subprocess.check_output([sys.executable, "-c", TRACK, *modules], env=environment)
    )
    assert error < 0.015
    assert kernels.get("threads") == (None if openmp else "one: built without OpenMP")
