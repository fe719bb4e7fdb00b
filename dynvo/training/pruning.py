"""Pruning of lite's channels that are dead, or that the others can stand in for.

The network keeps its shape. A layer gets weights of 0 for the channels that it can do without, and those
come last, where sceneflow/cpu/ leaves them out.
"""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from dynvo.sceneflow.network import Raft3D
from dynvo.training.samples import Sample
from dynvo.training.settings import Training
from dynvo.training.trainer import Objective

TOLERANCE = 0.02  # the root mean square change of a layer's output, over that of the output
GROUP = 8  # channels stay in whole vectors of AVX2
DAMPING = 1e-5  # of the inputs' mean power: it keeps the weights of faint channels small


class Link(NamedTuple):
    """Layers' names round one set of channels."""

    pruned: str  # which reads them
    writers: list[str]
    other_readers: list[str]


def _links(network: Raft3D) -> Iterator[Link]:
    stages = network.architecture.stages
    for stage, (_, count) in enumerate(stages, 1):
        blocks, after = [f"fnet.layer{stage}.{n}" for n in range(count)], f"fnet.layer{stage + 1}.0"
        yield from (Link(f"{block}.conv2", [f"{block}.conv1"], []) for block in blocks)
        # The skip connections give a stage's maps one order of channels, so only one reader can choose it.
        if readers := [f"{block}.conv1" for block in blocks[stage > 1 :]]:
            first = "fnet.conv1" if stage == 1 else f"{blocks[0]}.downsample.0"
            last = (
                ["fnet.conv2", "cnet.0"]
                if stage == len(stages)
                else [f"{after}.conv1", f"{after}.downsample.0"]
            )
            yield Link(readers[0], [first, *(f"{block}.conv2" for block in blocks)], readers[1:] + last)
    for chain, number in ("cnet", 2), ("update_block.corr_enc", 2), ("update_block.corr_enc", 4):
        yield Link(f"{chain}.{number}", [f"{chain}.{number - 2}"], [])


@torch.no_grad()
def prune(network: Raft3D, settings: Training, batches: Iterable[Sample]) -> dict[str, int]:
    """In place, by what the layers see in these batches. Gives how many channels each layer still reads."""
    layers, links = dict(network.named_modules()), list(_links(network))
    moments: dict[str, Tensor] = {}

    def watch(name: str, layer: nn.Conv2d, given: tuple[Tensor]) -> None:
        windows = functional.unfold(given[0], layer.kernel_size, padding=layer.kernel_size[0] // 2)
        windows = windows.transpose(0, 1).flatten(1)
        moments[name] = moments.get(name, 0) + (windows @ windows.T).double()

    hooks = [layers[link.pruned].register_forward_pre_hook(partial(watch, link.pruned)) for link in links]
    objective = Objective(network, settings.model_copy(update={"precision": "float32"}))
    for batch in batches:
        objective(batch)
    for hook in hooks:
        hook.remove()

    used = {link.pruned: _drop_inputs(layers[link.pruned].weight, moments[link.pruned]) for link in links}
    for link in links:
        order = (~used[link.pruned]).argsort(stable=True)
        for name in link.writers:
            for values in layers[name].parameters():
                values.copy_(values[order])
        for name in link.pruned, *link.other_readers:
            weight = layers[name].weight
            weight[:, : len(order)] = weight[:, order]
    return {name: int(channels.sum()) for name, channels in used.items()}


def _drop_inputs(weight: Tensor, moments: Tensor) -> Tensor:
    """Optimal Brain Surgeon, a channel at a time: least squares moves its part onto the others.

    `moments` are the second moments of the layer's input windows. Gives whether each channel is still used.
    """
    original = now = weight.flatten(1).double()
    channels, taps, power = weight.shape[1], weight[0, 0].numel(), (original @ moments * original).sum()
    inverse = (moments + DAMPING * moments.diagonal().mean() * torch.eye(len(moments))).inverse()
    left, used = list(range(channels)), torch.ones(channels, dtype=torch.bool)

    def spread(channel: int, rows: Tensor) -> Tensor:
        own = slice(channel * taps, (channel + 1) * taps)
        return rows[:, own] @ torch.linalg.solve(inverse[own, own], inverse[own])

    def cost(channel: int) -> float:
        own = slice(channel * taps, (channel + 1) * taps)
        return float((now[:, own].T * torch.linalg.solve(inverse[own, own], now[:, own].T)).sum())

    while len(left) > GROUP:
        left.remove(channel := min(left, key=cost))
        now, inverse = now - spread(channel, now), inverse - spread(channel, inverse)
        if ((now - original) @ moments * (now - original)).sum() > TOLERANCE**2 * power:
            break
        if len(left) % GROUP == 0:
            used = torch.isin(torch.arange(channels), torch.tensor(left))
            weight.copy_(now.view_as(weight) * used[:, None, None])
    return used
