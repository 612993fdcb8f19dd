"""A small causal CNN: spectral convolutions, then dilated temporal ones over the folded bands."""

from __future__ import annotations

from itertools import pairwise

import torch
from torch import Tensor, nn

from trainer_host.models.streaming import Memory

STEPS_PER_FRAME = 8  # three strides of two in time
RESIDUAL_GAIN = 0.5


class SpectralLayer(nn.Module):
    """Works on [batch, time, bands, channels], the layout LiteRT computes in. Residual where the shape allows."""

    def __init__(
        self, inputs: int, outputs: int, kernel: tuple[int, int] = (3, 3), stride: tuple[int, int] = (1, 1)
    ) -> None:
        super().__init__()
        self.past = kernel[0] - stride[0]
        self.residual = inputs == outputs and stride == (1, 1)
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, (0, kernel[1] // 2), bias=False)
        self.norm = nn.BatchNorm2d(outputs)
        nn.init.constant_(self.norm.weight, RESIDUAL_GAIN if self.residual else 1)

    def forward(self, x: Tensor, memory: Memory) -> Tensor:
        y: Tensor = self.norm(self.conv(memory.extend(x, self.past).permute(0, 3, 1, 2)))
        if self.residual:
            y += x.permute(0, 3, 1, 2)
        return y.relu_().permute(0, 2, 3, 1)


class TemporalLayer(nn.Module):
    """Works on [batch, time, channels]. One matrix product over stacked taps trains three times as fast as Conv1d."""

    def __init__(self, inputs: int, outputs: int, taps: int = 1, dilation: int = 1) -> None:
        super().__init__()
        self.past, self.dilation = (taps - 1) * dilation, dilation
        self.linear = nn.Linear(taps * inputs, outputs, bias=False)
        self.norm = nn.BatchNorm1d(outputs)
        nn.init.constant_(self.norm.weight, RESIDUAL_GAIN if self.past else 1)

    def forward(self, x: Tensor, memory: Memory) -> Tensor:
        if not self.past:
            return self._mix(x).relu()
        joined = memory.extend(x, self.past)
        taps = [joined[:, at : at + x.shape[1]] for at in range(0, self.past + 1, self.dilation)]
        return (x + self._mix(torch.cat(taps, 2))).relu()

    def _mix(self, x: Tensor) -> Tensor:
        y: Tensor = self.norm(self.linear(x.flatten(0, 1)))
        return y.view(*x.shape[:2], -1)


class Backbone(nn.Module):
    def __init__(self, bands: int, channels: list[int], width: int, dilations: list[int]) -> None:
        super().__init__()
        spectral = [SpectralLayer(1, channels[0], (4, 5), (2, 2))]
        for stage, (inputs, outputs) in enumerate(pairwise(channels)):
            if stage < 2:
                spectral += [SpectralLayer(inputs, outputs, stride=(2, 2)), SpectralLayer(outputs, outputs)]
            else:
                spectral.append(SpectralLayer(inputs, outputs, stride=(1, 2)))
        folded = channels[-1] * -(-bands // 2 ** len(channels))
        temporal = [TemporalLayer(width, width, 3, dilation) for dilation in dilations]
        self.spectral = nn.ModuleList(spectral)
        self.temporal = nn.ModuleList([TemporalLayer(folded, width), *temporal])

    def forward(self, mel: Tensor, memory: Memory) -> Tensor:
        """[batch, steps, bands] -> [batch, steps / STEPS_PER_FRAME, width]"""
        x = mel.unsqueeze(3)
        for layer in self.spectral:
            x = layer(x, memory)
        x = x.flatten(2)
        for layer in self.temporal:
            x = layer(x, memory)
        return x
