"""The generative-replay paper's features (its section 3.1)."""

from __future__ import annotations

import torch
from torch import Tensor

from edge_cl.errors import EdgeError
from trainer_host.data.cache import Recording
from trainer_host.models.frontend import Frontend
from trainer_host.recipe import Recipe
from trainer_host.replay.memory import Examples

LEAST_NORM = 1e-4
GRAIN_FIELDS = 500
RANDOM_SPLIT = (0.7, 0.9)  # where the training snippets end, and where the scored ones begin


def snippets(recordings: list[Recording], labels: list[str], recipe: Recipe) -> Examples:
    """Square roots of mel power, cut without overlap. Each is scaled to a peak of one, and silent ones are dropped."""
    frontend, span = Frontend(recipe.mel), recipe.example_steps * recipe.step_samples
    parts: list[Tensor] = []
    for recording in recordings:
        audio = torch.from_numpy(recording.read(0, max(span, recording.num_samples // span * span)))
        cut = frontend.power(audio).sqrt().unflatten(0, (-1, recipe.example_steps))
        cut = cut[cut.flatten(1).norm(dim=1) >= LEAST_NORM]
        if not len(cut):
            raise EdgeError(f"{recording.clip.path} holds nothing in the recipe's mel range; take it out of the data")
        parts.append(cut / cut.amax((1, 2), keepdim=True))
    numbers = torch.tensor([labels.index(recording.clip.label) for recording in recordings])
    return Examples(torch.cat(parts), numbers.repeat_interleave(torch.tensor([len(part) for part in parts])))


class Grain:
    """A decoder gives a spectrogram's expected shape. Real ones flicker around that, as the spectrogram of noise does.

    Without the flicker, a classifier tells old classes from new by smoothness, and real sounds are never smooth.
    """

    def __init__(self, recipe: Recipe) -> None:
        noise = torch.randn((GRAIN_FIELDS + 1) * recipe.example_steps * recipe.step_samples)
        magnitudes = Frontend(recipe.mel).power(noise).sqrt()[recipe.example_steps :]
        self._fields = (magnitudes / (magnitudes.mean(0) + 1e-12)).unflatten(0, (GRAIN_FIELDS, -1))
        self._strongest = recipe.replay_grain

    def __call__(self, smooth: Tensor) -> Tensor:
        if not self._strongest:
            return smooth
        strength = self._strongest * torch.rand(len(smooth), 1, 1)  # tones flicker less than noise does
        grainy: Tensor = smooth * (self._fields[torch.randint(GRAIN_FIELDS, (len(smooth),))] ** strength).to(
            smooth.device
        )
        return grainy / grainy.amax((1, 2), keepdim=True)


def split_at_random(examples: Examples, seed: int) -> tuple[Examples, Examples]:
    """The paper's split of 7:2:1, as training and scored snippets. It puts one recording on both sides."""
    order = torch.randperm(len(examples.labels), generator=torch.Generator().manual_seed(seed))
    training_end, scored_start = (int(share * len(order)) for share in RANDOM_SPLIT)
    return examples.take(order[:training_end]), examples.take(order[scored_start:])
