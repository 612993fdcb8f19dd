"""CNN14 with a set of BatchNorm layers for each domain. Its weights have the names of the DCASE organisers'."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from trainer_host.models.precision import mixed_precision

BLOCKS = 6


def _norms(channels: int, sets: int) -> nn.ModuleList:
    return nn.ModuleList(nn.BatchNorm2d(channels) for _ in range(sets))


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, sets: int, pool: tuple[int, int]) -> None:
        super().__init__()
        self.conv1, self.conv2 = (nn.Conv2d(size, outputs, 3, padding=1, bias=False) for size in (inputs, outputs))
        self.bnF, self.bnS, self.pool = _norms(outputs, sets), _norms(outputs, sets), pool

    def forward(self, x: Tensor, norm_set: int) -> Tensor:
        for convolution, norms in ((self.conv1, self.bnF), (self.conv2, self.bnS)):
            x = norms[norm_set](convolution(x)).relu_()
        return F.avg_pool2d(x, self.pool)


class MCnn14(nn.Module):
    """Every block halves the bands and doubles the channels, up to `width`. The first `time_pools` halve time too."""

    def __init__(self, bands: int, width: int, time_pools: int, dropout: float, sets: int, num_labels: int) -> None:
        super().__init__()
        self.bn0, self.dropout = _norms(bands, sets), dropout
        channels = [1, *(max(1, width >> shift) for shift in reversed(range(BLOCKS)))]
        for number in range(BLOCKS):
            pool = (2 if number < time_pools else 1, 2 if bands >> number > 1 else 1)
            self.add_module(f"conv_block{number + 1}", Block(channels[number], channels[number + 1], sets, pool))
        self.fc = nn.Linear(width, num_labels)

    def forward(self, mel: Tensor, norm_set: int) -> Tensor:
        """[batch, steps, bands] -> [batch, frames, width]"""
        x: Tensor = self.bn0[norm_set](mel.mT.unsqueeze(3)).permute(0, 3, 2, 1)
        with mixed_precision(mel):
            for block in (child for child in self.children() if isinstance(child, Block)):
                x = F.dropout(
                    block(x.contiguous(memory_format=torch.channels_last), norm_set), self.dropout, self.training
                )
        return x.mean(3).mT.float()

    def norms(self, norm_set: int) -> nn.ModuleList:
        return nn.ModuleList(module[norm_set] for module in self.modules() if isinstance(module, nn.ModuleList))
