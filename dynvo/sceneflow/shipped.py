"""The shipped weights, which are read without torch. weights.py reads and checks every other file."""

import json
from pathlib import Path

import numpy as np
import safetensors

from dynvo.sceneflow.architecture import Architecture

# `lite` is for tracking, and the movers' models learnt its errors. `wide` is for one pair, from rest.
PATHS = {name: Path(__file__).parents[1] / "weights" / f"{name}.safetensors" for name in ("lite", "wide")}


def read_shipped(name: str = "lite") -> tuple[Architecture, dict[str, np.ndarray]]:
    with safetensors.safe_open(PATHS[name], "numpy") as file:
        architecture = Architecture(**json.loads(file.metadata()["dynvo"])["architecture"])
        return architecture, {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
