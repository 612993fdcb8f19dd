"""Random numbers, one for each row of a batch."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from edge_cl.arrays import Floats

CPU = torch.device("cpu")


@dataclass(frozen=True)
class Draws:
    """A process that makes only some `rows` of a batch gets the numbers that those rows have in the whole."""

    rng: np.random.Generator
    count: int = 1
    device: torch.device = CPU
    rows: slice = field(default_factory=lambda: slice(None))

    def uniform(self, low: float = 0, high: float = 1) -> Floats:
        return self.rng.uniform(low, high, self.count)[self.rows]

    def integers(self, low: int, high: int) -> Floats:
        return self.rng.integers(low, high, self.count)[self.rows]

    def chance(self, probability: float) -> Floats:
        return self.uniform() < probability

    def normal(self, size: int) -> Floats:
        return self.rng.standard_normal((self.count, size))[self.rows]

    def tensor(self, values: Floats) -> Tensor:
        """On the device, without waiting for the work queued there."""
        single = values.astype(np.float32) if values.dtype.kind == "f" else values
        return torch.from_numpy(np.ascontiguousarray(single)).to(self.device, non_blocking=True)

    def column(self, values: Floats) -> Tensor:
        return self.tensor(values[:, None])
