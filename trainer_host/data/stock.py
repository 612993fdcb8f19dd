"""Made-up material that is costly to make, and so is made once."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor

from edge_cl.arrays import Floats
from trainer_host.data.draws import Draws


class Stock:
    """Rows of equal length on the device, each made from its number when it is first wanted."""

    def __init__(self, make: Callable[[int], Floats], count: int, length: int, device: torch.device) -> None:
        self._make, self._made = make, set[int]()
        self._rows = torch.empty(count, length, dtype=torch.float16, device=device)

    def stretches(self, numbers: Floats, length: int, draws: Draws) -> Tensor:
        """From a random place in each of these rows. A row that is too short repeats."""
        for number in set(numbers.tolist()) - self._made:
            self._rows[number] = torch.from_numpy(self._make(number))
            self._made.add(number)
        choices = self._rows.unfold(1, min(length, self._rows.shape[1]), 1)
        chosen = choices[draws.tensor(numbers), draws.tensor(draws.integers(0, choices.shape[1]))].float()
        return chosen if chosen.shape[1] == length else chosen.repeat(1, length // chosen.shape[1] + 1)[:, :length]
