"""What a run keeps of earlier tasks' data. This file holds the interface, and the two methods with no generator."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from trainer_host.fitting import Fitter
from trainer_host.recipe import Recipe

# From reconstructions of spectrograms and the numbers of their originals to a loss: how different a model finds them.
Critic = Callable[[Tensor, Tensor], Tensor]


class Examples(NamedTuple):
    spectrograms: Tensor  # [count, steps, bands], from 0 to 1
    labels: Tensor  # each one's number among the model's labels; -1 for a VAE's samples

    def take(self, chosen: Tensor | slice) -> Examples:
        return Examples(self.spectrograms[chosen], self.labels[chosen])

    def joined(self, other: Examples) -> Examples:
        return Examples(torch.cat([self.spectrograms, other.spectrograms]), torch.cat([self.labels, other.labels]))


class Memory:
    """`replay = "none"`, and the base of the other methods. `kept` is all that outlives a task."""

    generative = False  # if so, the previous classifier gives a sample its target (eq. 2), and not its label (eq. 1)

    def __init__(self, recipe: Recipe, kept: dict[str, Tensor]) -> None:
        self.recipe, self.kept = recipe, kept

    @property
    def size(self) -> int:
        """How many numbers are kept."""
        return sum(tensor.numel() for tensor in self.kept.values())

    def sample(self, count: int) -> Examples:
        raise NotImplementedError

    def learn(self, examples: Examples, earlier_share: float, fit: Fitter, critic: Callable[[Tensor], Critic]) -> None:
        """Take in a task. `earlier_share` of all that is to be remembered comes from the tasks before it."""


class Rehearsal(Memory):
    """A random share of each label's examples."""

    def sample(self, count: int) -> Examples:
        buffer = Examples(**self.kept)
        return buffer.take(torch.randint(len(buffer.labels), (count,)))

    def learn(self, examples: Examples, earlier_share: float, fit: Fitter, critic: Callable[[Tensor], Critic]) -> None:
        chosen = []
        for label in examples.labels.unique():
            own = torch.where(examples.labels == label)[0]
            chosen.append(own[torch.randperm(len(own))[: max(1, round(self.recipe.rehearsal_share * len(own)))]])
        new = examples.take(torch.cat(chosen))
        self.kept = (Examples(**self.kept).joined(new) if self.kept else new)._asdict()
