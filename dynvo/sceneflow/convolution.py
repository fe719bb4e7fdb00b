"""The network's convolutions in torch. Maps are B×C×H×W."""

from torch import nn


class Conv(nn.Conv2d):
    """Square, and padded with zeros so that only the stride changes the size."""

    def __init__(
        self, inputs: int, outputs: int, size: int, stride: int = 1, dilation: int = 1, bias: bool = True
    ) -> None:
        super().__init__(inputs, outputs, size, stride, dilation * (size // 2), dilation, bias=bias)


def chain(*convolutions: Conv) -> nn.Sequential:
    """With a ReLU between them, at the places that the official checkpoints count."""
    return nn.Sequential(*[layer for c in convolutions for layer in (c, nn.ReLU(inplace=True))][:-1])
