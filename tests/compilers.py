"""`make compilers`: the oldest supported compilers build the kernels, and their builds track a scene.

`make test` does not collect this file, since few machines have these compilers.
"""

import os
import subprocess
import sys
from pathlib import Path

import nanobind
import pytest

ROOT = Path(__file__).resolve().parents[1]
TRACK = """
import sys
from importlib import import_module
for name in sys.argv[1:]:
    sys.modules[f"dynvo.{name}"] = import_module(name)
from tracking import frames, track
from dynvo.scenes import demo_scene
run = track(demo_scene(size=(104, 152)), frames(6), threads=2)
print(run.errors().max())
"""


@pytest.mark.parametrize("compiler", ["g++-11", "clang++-14"])
def test_the_build_tracks(compiler):
    folder = ROOT / "build" / compiler
    options = {
        "CMAKE_BUILD_TYPE": "Release",
        "CMAKE_CXX_COMPILER": compiler,
        "Python_EXECUTABLE": sys.executable,
        "nanobind_DIR": nanobind.cmake_dir(),
    }
    subprocess.run(
        ["cmake", "-S", ROOT, "-B", folder, *(f"-D{k}={v}" for k, v in options.items())], check=True
    )
    subprocess.run(["cmake", "--build", folder, "-j", str(os.cpu_count())], check=True)

    modules = [path.name.partition(".")[0] for path in folder.glob("*.so")]
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(map(str, [folder, ROOT, ROOT / "tests"])),
    }
    assert float(subprocess.check_output([sys.executable, "-c", TRACK, *modules], env=environment)) < 0.015
