"""Weights on disk: ours in safetensors, and the authors' checkpoints. Neither runs pickled code."""

import json
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from dynvo.errors import WeightsError
from dynvo.runtime import files
from dynvo.sceneflow import shipped
from dynvo.sceneflow.architecture import LAPLACIAN, PLAIN, Architecture
from dynvo.sceneflow.network import Raft3D

FORMAT = 1
UNUSED = ("cnet.fc.", "cnet.norm1.", "cnet.norm2.")  # stored by the authors, never read


def write_tensors(path: Path, tensors: dict[str, Tensor], record: dict[str, Any]) -> None:
    """Atomically, with a versioned record."""
    metadata = {"dynvo": json.dumps({"format": FORMAT} | record)}
    content = safetensors.torch.save({k: v.cpu().contiguous() for k, v in tensors.items()}, metadata)
    files.replace({path: content}, durable=True)


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """The tensors in either kind of file, and our record if it has one."""
    if not path.is_file():
        raise WeightsError(f"{path}: no such file; weights are 'lite', 'wide' or the path of a checkpoint")
    try:
        if path.suffix == ".safetensors":
            with safetensors.safe_open(path, "pt") as file:
                record = json.loads((file.metadata() or {}).get("dynvo", "{}"))
            tensors = safetensors.torch.load_file(path)
        else:
            tensors, record = torch.load(path, "cpu", weights_only=True), {}
    except Exception as error:  # torch raises a different kind for each way in which a file is broken
        raise WeightsError(
            f"{path}: not a RAFT-3D checkpoint: it is damaged, or holds more than tensors"
        ) from error
    if not isinstance(tensors, dict) or not all(isinstance(value, Tensor) for value in tensors.values()):
        raise WeightsError(f"{path}: not a RAFT-3D checkpoint: it is not a table of named tensors")
    if record.get("format", FORMAT) > FORMAT:
        raise WeightsError(f"{path}: format {record['format']} is from a later dynvo; upgrade to read it")
    return tensors, record


def save(network: Raft3D, path: Path, record: dict[str, Any]) -> None:
    write_tensors(path, network.state_dict(), {"architecture": network.architecture.model_dump()} | record)


def load(weights: str | Path) -> Raft3D:
    """`weights` is a shipped name or a path. The official variants are recognised from their keys."""
    path = shipped.PATHS[str(weights)] if weights in shipped.PATHS else Path(weights)
    tensors, record = read_tensors(path)
    state = {str(key).removeprefix("module."): value for key, value in tensors.items()}
    state = {key: value for key, value in state.items() if not key.startswith(UNUSED)}
    if "architecture" in record:
        architecture = Architecture(**record["architecture"])
    else:
        architecture = LAPLACIAN if "update_block.ae_enc.weight" in state else PLAIN
    with torch.device("meta"):  # random weights would cost time and the caller's random state
        network = Raft3D(architecture)

    require_fit(state, network.state_dict(), f"{path}: not a RAFT-3D checkpoint")
    network.load_state_dict(state, assign=True)
    return network.float().eval()


def require_fit(state: dict[str, Tensor], expected: dict[str, Tensor], complaint: str) -> None:
    faults = {
        "lacks": [key for key in expected if key not in state],
        "has an unknown tensor": [key for key in state if key not in expected],
        "has the wrong shape for": [
            k for k in state if k in expected and state[k].shape != expected[k].shape
        ],
        "has NaN or infinity in": [key for key in state if not state[key].isfinite().all()],
    }
    for fault, keys in faults.items():
        if keys:
            raise WeightsError(f"{complaint}: it {fault} {keys[0]!r}")
