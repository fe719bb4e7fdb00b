"""The image encoders. Attribute names are the official checkpoints' keys. Maps are B×C×H×W."""

from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from dynvo.sceneflow import lite
from dynvo.sceneflow.architecture import Architecture
from dynvo.sceneflow.convolution import Conv


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int, norm: type[nn.Module]) -> None:
        super().__init__()
        self.conv1, self.conv2 = Conv(inputs, outputs, 3, stride), Conv(outputs, outputs, 3)
        self.norm = norm(outputs)
        self.downsample = nn.Sequential(
            *([Conv(inputs, outputs, 1, stride), self.norm] if stride > 1 else [])
        )

    def forward(self, x: Tensor) -> Tensor:
        y = self.norm(self.conv2(self.norm(self.conv1(x)).relu_())).relu_()
        return (self.downsample(x) + y).relu_()


class FeatureEncoder(nn.Module):
    """Gives features at an eighth of the image's size, and the map that they were drawn from."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        width, traits, self.block = architecture.stages[0][0], architecture.traits, architecture.block
        norm = nn.InstanceNorm2d if traits.instance_norm else nn.Identity
        self.conv1 = Conv(3, width, 7, 2) if traits.colour else Conv(self.block**2, width, 3)
        self.norm = norm(width)
        self.stages = []
        for n, (channels, count) in enumerate(architecture.stages):
            blocks = [Residual(width, channels, 2 if n else 1, norm)]
            blocks += [Residual(channels, channels, 1, norm) for _ in range(count - 1)]
            self.stages.append(nn.Sequential(*blocks))
            self.add_module(f"layer{n + 1}", self.stages[-1])
            width = channels
        self.conv2 = Conv(width, architecture.features, 1)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        x = lite.blocks(image, self.block).permute(0, 3, 1, 2)
        x = self.norm(self.conv1(x.to(self.conv1.weight.dtype))).relu_()
        for stage in self.stages:
            x = stage(x)
        return self.conv2(x), x


class Bottleneck(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = Conv(inputs, width, 1, bias=False), nn.BatchNorm2d(width)
        self.conv2, self.bn2 = Conv(width, width, 3, stride, bias=False), nn.BatchNorm2d(width)
        self.conv3, self.bn3 = Conv(width, 4 * width, 1, bias=False), nn.BatchNorm2d(4 * width)
        self.downsample = nn.Sequential()
        if inputs != 4 * width:
            self.downsample.extend(
                [Conv(inputs, 4 * width, 1, stride, bias=False), nn.BatchNorm2d(4 * width)]
            )

    def forward(self, x: Tensor) -> Tensor:
        y = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_())).relu_()
        return (self.downsample(x) + self.bn3(self.conv3(y))).relu_()


def _stage(inputs: int, width: int, count: int, stride: int) -> nn.Sequential:
    rest = (Bottleneck(4 * width, width, 1) for _ in range(count - 1))
    return nn.Sequential(Bottleneck(inputs, width, stride), *rest)


class ResNetContext(nn.Module):
    """ResNet-50, with its last stage brought back to an eighth of the image's size."""

    def __init__(self, outputs: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = Conv(3, 64, 7, 2, bias=False), nn.BatchNorm2d(64)
        self.layer1, self.layer2 = _stage(64, 64, 3, 1), _stage(256, 128, 4, 2)
        self.layer3, self.layer4 = _stage(512, 256, 6, 2), _stage(1024, 512, 3, 2)
        self.uconv1, self.uconv2, self.uconv3 = Conv(2048, 512, 3), Conv(1024, 512, 3), Conv(512, outputs, 1)
        self.train()

    def train(self, mode: bool = True) -> Self:
        return super().train(False)  # the batch norms keep their statistics in training too

    def forward(self, image: Tensor) -> Tensor:
        x = self.bn1(self.conv1(image.to(self.conv1.weight.dtype))).relu_()
        fine = self.layer2(self.layer1(functional.max_pool2d(x, 3, 2, 1)))
        coarse = self.uconv1(self.layer4(self.layer3(fine))).relu_()
        coarse = functional.interpolate(coarse, fine.shape[2:], mode="bilinear", align_corners=True)
        return self.uconv3(self.uconv2(torch.cat([fine, coarse], 1)).relu_()).relu_()
