"""The whole encoder: log-mel frames in, one pooled vector per hop out."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from trainer_host.models.backbone import STEPS_PER_FRAME, Backbone
from trainer_host.models.fast_weights import READOUTS, WindowPool
from trainer_host.models.precision import mixed_precision
from trainer_host.models.streaming import Memory
from trainer_host.recipe import Recipe


class Encoding(NamedTuple):
    latents: Tensor  # [batch, frames, latent]
    predictions: Tensor  # [batch, frames, latent]
    pooled: Tensor  # [batch, hops, 2 * latent]


class Network(nn.Module):
    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        self.backbone = Backbone(recipe.bands, recipe.channels, recipe.width, recipe.dilations)
        self.readout = READOUTS[recipe.readout](recipe.width, recipe.latent, recipe.controller, recipe.fast_frames)
        self.pool = WindowPool(recipe.latent, recipe.hop_steps // STEPS_PER_FRAME, recipe.window_hops)

    def forward(self, mel: Tensor, memory: Memory | None = None) -> Encoding:
        memory = memory or Memory()
        with mixed_precision(mel, on_cpu=self.training):
            features = self.backbone(mel, memory)
        latents, predictions = self.readout(features.float(), memory)
        return Encoding(latents, predictions, self.pool(predictions, memory))


def size_of(model: nn.Module, inputs: tuple[Tensor, ...], recipe: Recipe) -> dict[str, int]:
    """Parameters, and multiply-adds per second of audio, of a model in eval mode given one hop's inputs."""
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        model(*inputs)
    return {
        "parameters": sum(parameter.numel() for parameter in model.parameters()),
        "multiply_adds_per_s": round(counter.get_total_flops() / 2 * recipe.sample_rate / recipe.hop_samples),
    }
