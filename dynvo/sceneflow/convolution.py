"""A convolution that also takes what follows it, so that a kernel can fuse them."""

from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from dynvo.runtime import native
from dynvo.sceneflow import dispatch

Activation = Literal["relu", "sigmoid", "tanh"] | None
ACTIVATIONS = None, "relu", "sigmoid", "tanh"  # as the kernel numbers them
WINOGRAD = [[1, 0, 0], [0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [0, 0, 1]]  # from 3 taps to the 4 of F(2, 3)


class Conv(nn.Conv2d):
    """Square, and padded with zeros so that only the stride changes the size. Maps are B×C×H×W."""

    def __init__(
        self, inputs: int, outputs: int, size: int, stride: int = 1, dilation: int = 1, bias: bool = True
    ) -> None:
        super().__init__(inputs, outputs, size, stride, dilation * (size // 2), dilation, bias=bias)
        self.packed: tuple[np.ndarray, np.ndarray, bool] | None = None

    def pack(self, precision: torch.dtype) -> None:
        """Hands inference on the CPU to the kernel, which multiplies in this precision but takes float32.

        The weights must not change afterwards.
        """
        assert self.bias is not None
        weight, halves = self.weight.detach().permute(2, 3, 1, 0), precision == torch.bfloat16
        if self.kernel_size == (3, 3) and self.stride == (1, 1):
            weight = torch.einsum("ar,bc,rcio->abio", *[weight.new_tensor(WINOGRAD)] * 2, weight)
        inputs, outputs = (-n % native.kernels.LANES for n in weight.shape[2:])
        weight = functional.pad(weight.flatten(0, 1), (0, outputs, 0, inputs))
        if halves:  # two inputs to a word
            weight = weight.to(precision).unflatten(1, (-1, 2)).mT.contiguous().view(torch.float32)[..., 0]
        bias = functional.pad(self.bias.detach(), (0, outputs))
        self.packed = weight.contiguous().numpy(), bias.numpy(), halves

    def forward(
        self,
        x: Tensor,
        plus: Tensor | None = None,
        then: Activation = None,
        gate: Tensor | None = None,
        kept: Tensor | None = None,
        activated: int | None = None,
    ) -> Tensor:
        """`then` applies to the first `activated` channels, or all. `gate` goes from `kept`, or 0, to that.

        With no gate, `kept` is added and the sum rectified, as in a residual block.
        """
        if self.packed is None or len(x) > 1 or torch.is_grad_enabled():
            y = super().forward(x) if plus is None else super().forward(x) + plus
            if then and activated:
                y = torch.cat([getattr(y[:, :activated], then)(), y[:, activated:]], 1)
            elif then:
                y = getattr(y, f"{then}_")()
            if gate is None:
                return y if kept is None else (kept + y).relu_()
            return gate * y if kept is None else torch.lerp(kept, y, gate)
        if x.stride(1) != 1:
            x = x.contiguous(memory_format=torch.channels_last)
        stride, channels = self.stride[0], self.out_channels
        out = x.new_empty(1, -(-x.shape[2] // stride), -(-x.shape[3] // stride), channels)
        after = plus, ACTIVATIONS.index(then), activated or channels, gate, kept
        dispatch.on_cpu("convolve", x, *self.packed, stride, self.dilation[0], *after, out)
        return out.permute(0, 3, 1, 2)


class Chain(nn.Sequential):
    """Convolutions with a ReLU between them, at the places that the official checkpoints count."""

    def __init__(self, *convolutions: Conv) -> None:
        super().__init__(*[layer for c in convolutions for layer in (c, nn.ReLU())][:-1])
        self.convolutions = convolutions

    def forward(self, input: Tensor, *after: Any, **named: Any) -> Tensor:
        """The other arguments are the last convolution's."""
        for convolution in self.convolutions[:-1]:
            input = convolution.forward(input, then="relu")
        return self.convolutions[-1].forward(input, *after, **named)
