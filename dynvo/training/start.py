"""The network that a new run starts from."""

from pathlib import Path

import torch

from dynvo.errors import ConfigError, WeightsError
from dynvo.sceneflow import weights
from dynvo.sceneflow.network import Raft3D
from dynvo.training.distillation import first_student
from dynvo.training.settings import Training


def first_network(settings: Training) -> Raft3D:
    torch.manual_seed(settings.seed)
    if settings.start_from:
        network = weights.load(settings.start_from)
        if settings.radius:
            network.architecture = network.architecture.model_copy(update={"radius": settings.radius})
        if "architecture" in settings.model_fields_set and settings.architecture != network.architecture:
            raise ConfigError(
                f"{settings.start_from}: has another architecture than the config; leave it out of the config"
            )
        return network
    if settings.teacher:
        return first_student(settings)
    network = Raft3D(settings.architecture)
    if settings.architecture.traits.resnet_context and settings.context_from:
        path = _resnet_file(settings.context_from)
        state = {
            key: value for key, value in weights.read_tensors(path)[0].items() if not key.startswith("fc.")
        }
        own = network.cnet.state_dict()
        trunk = {key: value for key, value in own.items() if not key.startswith("uconv")}
        weights.require_fit(state, trunk, f"{path}: not a ResNet-50")
        network.cnet.load_state_dict(own | state)
    return network


def _resnet_file(source: str) -> Path:
    """`source` is a file, or a model on the Hugging Face Hub."""
    if (path := Path(source).expanduser()).is_file():
        return path
    try:
        from huggingface_hub import hf_hub_download
    except ImportError:
        raise ConfigError(f"{source}: downloading it needs dynvo's train extra") from None
    try:
        return Path(hf_hub_download(source, "model.safetensors"))
    except Exception as error:  # the hub's errors and its HTTP client's share no base
        raise WeightsError(
            f"{source}: no such file, and it could not be downloaded ({type(error).__name__}); "
            "set context_from to a ResNet-50's file, or to null"
        ) from error
