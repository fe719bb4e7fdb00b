"""The processes that torchrun starts. Without it, the process group is this process alone."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel

from dynvo.sceneflow.devices import choose_device

Value = TypeVar("Value")


@dataclass(frozen=True)
class ProcessGroup:
    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def is_leader(self) -> bool:
        """Only the leader touches the run's folder, so the machines need share no disk."""
        return self.rank == 0

    def broadcast(self, value: Value) -> Value:
        """The value that the leader gives."""
        values = [value]
        if self.size > 1:
            distributed.broadcast_object_list(values)
        return values[0]

    def all_reduce(self, values: Tensor) -> Tensor:
        if self.size > 1:
            distributed.all_reduce(values)
        return values

    def parallel(self, module: nn.Module) -> nn.Module:
        """Gives every process the leader's weights, and from then on the mean of all their gradients."""
        return DistributedDataParallel(module) if self.size > 1 else module


@contextmanager
def join_group(device_name: str) -> Iterator[ProcessGroup]:
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield ProcessGroup(torch.device(choose_device(device_name).name))
        return
    # Each process takes its own GPU, and none may fall back to the CPU without the others.
    if device_name.partition(":")[0] == "cuda" or (device_name == "auto" and torch.cuda.is_available()):
        device_name = f"cuda:{os.environ.get('LOCAL_RANK', 0)}"
    device = torch.device(choose_device(device_name).name)
    if device.type == "cuda":
        torch.cuda.set_device(device)
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield ProcessGroup(device, distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
