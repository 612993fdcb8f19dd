"""The generative-replay paper's classifier of 220 ms snippets. It is for study, and does not export."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterator
from functools import reduce
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from trainer_host.data.snippets import Grain, snippets, split_at_random
from trainer_host.data.tasks import Task
from trainer_host.fitting import Fitter, History, Losses, Stage, weights_of
from trainer_host.metrics import Answer
from trainer_host.models.convolutions import Convolution
from trainer_host.optimiser import Optimiser
from trainer_host.recipe import Recipe
from trainer_host.replay.memory import Critic, Examples, Memory

FILTERS, HIDDEN = (64, 128), 50


class Classifier(nn.Module):
    """Section 3.2.1 of the paper."""

    def __init__(self, bands: int, num_classes: int) -> None:
        super().__init__()
        self.first, self.second = Convolution(bands, FILTERS[0], 3), Convolution(*FILTERS, 3)
        self.hidden, self.output = nn.Linear(FILTERS[1], HIDDEN), nn.Linear(HIDDEN, num_classes)

    def features(self, x: Tensor) -> Tensor:
        for convolution in (self.first, self.second):
            x = convolution(F.pad(x, (0, 0, 1, 1))).relu()
        return x.mean(1)

    def forward(self, x: Tensor) -> Tensor:
        logits: Tensor = self.output(self.hidden(self.features(x)).relu())
        return logits

    def grown(self, num_classes: int) -> Classifier:
        grown, known = copy.deepcopy(self), self.output.out_features
        grown.output = nn.Linear(HIDDEN, num_classes)
        grown.output.weight.data[:known], grown.output.bias.data[:known] = self.output.weight, self.output.bias
        return grown


class Classifying(Stage):
    """The stage that trains the classifier: eq. 1 with a buffer, eq. 2 with a generator."""

    def __init__(
        self, model: Classifier, previous: Classifier | None, examples: Examples, memory: Memory, fit: Fitter
    ) -> None:
        recipe = fit.run.recipe
        self._model, self._previous, self._examples, self._memory = model, previous, examples, memory
        self._device, self._grain = fit.device, Grain(recipe)
        self.modules = model.to(fit.device)
        self.optimiser = Optimiser(model, nn.Identity(), recipe, recipe.task_rate(later=previous is not None))
        self.epochs = recipe.task_epochs(later=previous is not None)
        self.steps = math.ceil(len(examples.labels) / recipe.batch_size)

    def losses(self, epoch: int, step: int) -> Iterator[Losses]:
        count, replaying = len(self._examples.labels), self._previous is not None and self._memory.kept
        if not step:
            self._batches = torch.randperm(count).tensor_split(self.steps)
            self._replayed = self._memory.sample(count) if replaying else None
        now = self._examples.take(self._batches[step])
        losses = {
            "current": F.cross_entropy(self._model(now.spectrograms.to(self._device)), now.labels.to(self._device))
        }
        if self._previous and self._replayed:
            spectrograms, targets = (part.to(self._device) for part in self._replayed.take(self._batches[step]))
            known, new = self._previous.output.out_features, self._model.output.out_features
            if self._memory.generative:
                with torch.no_grad():
                    spectrograms = self._grain(spectrograms)
                    targets = F.pad(self._previous(spectrograms).softmax(1), (0, new - known))
            # Eq. 1 gives each earlier task the weight of the current one.
            weight = known / len(self._examples.labels.unique())
            losses["replay"] = F.cross_entropy(self._model(spectrograms), targets) * weight
        yield losses


class SnippetLearner:
    def __init__(self, task: Task, earlier: dict[str, Any] | None, fit: Fitter) -> None:
        recipe, self._labels, self._fit = fit.run.recipe, task.training.labels, fit
        self._training, self._scored = _split(task, recipe)
        self._previous = None
        if earlier:
            self._previous = Classifier(recipe.bands, len(earlier["output.bias"]))
            self._previous.load_state_dict(earlier)
        size = len(self._labels)
        self._model = self._previous.grown(size) if self._previous else Classifier(recipe.bands, size)

    def learn(self, memory: Memory) -> History:
        previous = self._previous and self._previous.to(self._fit.device)
        history = self._fit("classifier", Classifying(self._model, previous, self._training, memory, self._fit))
        self._model.requires_grad_(False)
        return history

    def examples(self) -> Examples:
        return self._training

    def critic(self, originals: Tensor) -> Critic:
        grain = Grain(self._fit.run.recipe)

        def distance(reconstructions: Tensor, chosen: Tensor) -> Tensor:
            wanted = self._model.features(originals[chosen].to(self._fit.device))
            return (1 - F.cosine_similarity(self._model.features(grain(reconstructions)), wanted)).mean()

        return distance

    def answers(self) -> list[Answer]:
        """Of snippets, not of clips."""
        parts = self._scored.spectrograms.split(1024)
        said = torch.cat([self._model(part.to(self._fit.device)).argmax(1) for part in parts]).tolist()
        return [
            Answer("", self._labels[a], self._labels[b])
            for a, b in zip(self._scored.labels.tolist(), said, strict=True)
        ]

    def state(self) -> dict[str, Any]:
        return weights_of(self._model)


def _split(task: Task, recipe: Recipe) -> tuple[Examples, Examples]:
    labels = task.training.labels
    if recipe.scored_on != "snippets":
        return snippets(task.training.sounds, labels, recipe), snippets(task.scored.sounds, labels, recipe)
    # Label by label, so that a snippet keeps its side from one task to the next.
    sides = {
        label: split_at_random(snippets([s for s in task.scored.sounds if s.clip.label == label], labels, recipe), 0)
        for label in {sound.clip.label: 0 for sound in task.scored.sounds}
    }
    training = [sides[label][0] for label in task.labels]
    return reduce(Examples.joined, training), reduce(Examples.joined, [scored for _, scored in sides.values()])
