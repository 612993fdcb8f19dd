"""The function that becomes the device's graph."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from trainer_host.models.streaming import Memory


class Step(nn.Module):
    """One hop, with the inputs and output that `edge_cl.model.runtimes` describes."""

    def __init__(self, network: nn.Module, embed: nn.Module, hop_shape: tuple[int, int]) -> None:
        super().__init__()
        self.network, self.embed = network, embed
        self.eval().requires_grad_(False)
        mel, memory = torch.zeros(1, *hop_shape), Memory()
        network(mel, memory)
        self.example = (mel, torch.zeros_like(memory.next_state()))

    def forward(self, mel: Tensor, state: Tensor) -> Tensor:
        memory = Memory(state)
        embedding = self.embed(self.network(mel, memory).pooled[:, 0])
        embedding = embedding * (embedding.square().sum(1, keepdim=True) + 1e-12).rsqrt()
        return torch.cat([embedding, memory.next_state()], 1)
