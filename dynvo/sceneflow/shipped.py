"""The shipped weights, which are read without torch. weights.py reads and checks every other file."""

import json
from pathlib import Path

import numpy as np
import safetensors

from dynvo.sceneflow.architecture import Architecture

PATH = Path(__file__).parents[1] / "weights" / "lite.safetensors"


def read_shipped() -> tuple[Architecture, dict[str, np.ndarray]]:
    with safetensors.safe_open(PATH, "numpy") as file:
        architecture = Architecture(**json.loads(file.metadata()["dynvo"])["architecture"])
        return architecture, {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
