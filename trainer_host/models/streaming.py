"""What causal layers remember between calls. Training and streaming share one forward path through it."""

from __future__ import annotations

import torch
from torch import Tensor


class Memory:
    """Hands each layer, in call order, its slice of one flat state vector. No state means a new stream: zeros."""

    def __init__(self, state: Tensor | None = None) -> None:
        self._state = state
        self._offset = 0
        self._kept: list[Tensor] = []

    def extend(self, x: Tensor, steps: int) -> Tensor:
        """[batch, time, ...] -> [batch, steps + time, ...]: `x` after the `steps` that came before it."""
        shape = (x.shape[0], steps, *x.shape[2:])
        if self._state is None:
            past = x.new_zeros(shape)
        else:
            size = steps * x[0, 0].numel()
            past = self._state[:, self._offset : self._offset + size].reshape(shape)
            self._offset += size
        joined = torch.cat([past, x], 1)
        self._kept.append(joined[:, -steps:])
        return joined

    def next_state(self) -> Tensor:
        return torch.cat([kept.flatten(1) for kept in self._kept], 1)
