"""Muon for the hidden weight matrices and AdamW for the rest, on one schedule; or plain Adam at a constant rate."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn

from trainer_host.recipe import Recipe

MOMENTUM = 0.9
WARM_UP, COOL_DOWN = 0.02, 0.8  # shares of the run
SMALLEST_MATRIX = 1024  # weights; smaller ones go to AdamW


def orthogonalised(matrix: Tensor) -> Tensor:
    """Newton-Schulz steps that bring every singular value near one.

    torch.optim.Muon does this in bfloat16, which most CPUs emulate slowly, and takes no convolution kernels.
    """
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    x = matrix / (matrix.square().sum().sqrt() + 1e-12)
    for _ in range(5):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x


class Optimiser:
    def __init__(self, network: nn.Module, heads: nn.Module, recipe: Recipe, rate: float, kind: str = "") -> None:
        self._recipe, self._rate, self._muon = recipe, rate, (kind or recipe.optimiser) == "muon"
        hidden = [p for p in network.parameters() if p.requires_grad]
        self._matrices = [p for p in hidden if self._muon and p.ndim > 1 and p.numel() >= SMALLEST_MATRIX]
        self._momenta = [torch.zeros_like(matrix) for matrix in self._matrices]
        rest = [p for p in (*hidden, *heads.parameters()) if all(p is not m for m in self._matrices)]
        groups = [
            {"params": [p for p in rest if p.ndim > 1], "weight_decay": recipe.weight_decay},
            {"params": [p for p in rest if p.ndim <= 1], "weight_decay": 0.0},
        ]
        self._adam = torch.optim.AdamW(groups, betas=(MOMENTUM, 0.98 if self._muon else 0.999), fused=True)

    @torch.no_grad()
    def step(self, progress: float) -> None:
        """Apply and clear the gradients. `progress` runs from 0 to 1 over the whole training."""
        rate = self._rate * (min(progress / WARM_UP, 1, (1 - progress) / COOL_DOWN) if self._muon else 1)
        for group in self._adam.param_groups:
            group["lr"] = rate
        self._adam.step()
        self._adam.zero_grad()
        for matrix, momentum in zip(self._matrices, self._momenta, strict=True):
            if matrix.grad is None:
                continue
            momentum.lerp_(matrix.grad, 1 - MOMENTUM)
            update = orthogonalised(matrix.grad.lerp(momentum, MOMENTUM).flatten(1))
            matrix.mul_(1 - rate * self._recipe.weight_decay)
            # Scaled to the size of a typical AdamW update, so that one rate serves both.
            matrix.sub_(update.reshape(matrix.shape), alpha=rate * 0.2 * max(update.shape) ** 0.5)
            matrix.grad = None

    def state_dict(self) -> dict[str, Any]:
        return {"adam": self._adam.state_dict(), "momenta": self._momenta}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._adam.load_state_dict(state["adam"])
        for momentum, saved in zip(self._momenta, state["momenta"], strict=True):
            momentum.copy_(saved)
