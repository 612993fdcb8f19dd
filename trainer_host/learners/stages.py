"""How the edge network is trained on scenes: from nothing, and on from an earlier task."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from edge_cl.arrays import unit
from trainer_host.bank.factory import Factory
from trainer_host.data.scenes import Batch, Scenes
from trainer_host.fitting import Fitter, Losses, Stage
from trainer_host.losses import COSINE_SCALE, Objective, cross_entropy
from trainer_host.models.network import Network
from trainer_host.optimiser import Optimiser

NEW_SOUND_ANCHOR = 0.2  # how firmly the new task's own sounds are held to their earlier embeddings


class _OnScenes(Stage):
    def __init__(self, network: Network, heads: nn.Module, scenes: Scenes, clips: int, fit: Fitter) -> None:
        recipe = scenes.recipe
        self._network, self._scenes, self._recipe, self._fit = network, scenes, recipe, fit
        self.modules = nn.ModuleDict({"network": network, "heads": heads}).to(fit.device)
        self.optimiser = Optimiser(network, heads, recipe, recipe.task_rate(later=fit.task > 0))
        self.epochs, self.steps = recipe.task_epochs(later=fit.task > 0), recipe.epoch_steps(clips)

    def _batches(self, epoch: int, step: int) -> Iterator[Batch]:
        """Each depends only on the seed and its place in the run."""
        recipe, team = self._recipe, self._fit.team
        if not step:
            self._scenes.load(epoch)
        for number in range(recipe.batches_per_step):
            rng = np.random.default_rng([recipe.seed, epoch, step, number, team.rank])
            yield self._scenes.batch(recipe.batch_size // team.size, rng)


class FirstTask(_OnScenes):
    def __init__(self, network: Network, scenes: Scenes, fit: Fitter) -> None:
        corpus = scenes.corpus
        self._objective = Objective(scenes.recipe, corpus, scenes.feature_size)
        super().__init__(network, self._objective, scenes, len(corpus.sounds) + len(corpus.unlabelled), fit)

    def losses(self, epoch: int, step: int) -> Iterator[Losses]:
        for batch in self._batches(epoch, step):
            yield self._objective(self._network(batch.mel), batch, epoch + (step + 0.5) / self.steps)


class LaterTask(_OnScenes):
    """The head is the bank, so the earlier prototypes stay right for as long as the loss is low.

    `previous`, if given, supplies the targets of replayed sounds (eq. 2 of the generative-replay paper). Its outputs
    are both its class probabilities and its embedding. `start` is `earlier` with the new labels added.
    """

    def __init__(
        self, network: Network, previous: Network | None, earlier: Factory, start: Factory, scenes: Scenes, fit: Fitter
    ) -> None:
        classes = torch.from_numpy(unit(start.prototypes.sum(0))).float()
        known = earlier.prototypes.shape[1]
        self._known, self._new = classes[:known].to(fit.device), nn.ParameterList([classes[known:]])
        self._backgrounds = torch.from_numpy(earlier.backgrounds).float().to(fit.device)
        self._embed, self._previous = earlier.layer().to(fit.device).requires_grad_(False), previous
        super().__init__(network, self._new, scenes, len(scenes.corpus.sounds), fit)
        network.eval()  # BatchNorm keeps the statistics of the real, earlier data

    def losses(self, epoch: int, step: int) -> Iterator[Losses]:
        for batch in self._batches(epoch, step):
            embeddings, presence, losses = self._embeddings(self._network, batch), batch.presence, {}
            if self._previous:
                with torch.no_grad():
                    before = self._embeddings(self._previous, batch)
                    logits = self._logits(before)
                    logits[:, len(self._known) : -1] = -math.inf
                presence = presence + batch.unlabelled * logits.softmax(1)
                firmness = torch.where(batch.presence[:, :-1].sum(1) > 0, NEW_SOUND_ANCHOR, 1)
                losses["anchor"] = self._recipe.anchor_weight * (firmness * (1 - (embeddings * before).sum(1))).mean()
            yield losses | {"cross_entropy": cross_entropy(self._logits(embeddings), presence)}

    def _embeddings(self, network: Network, batch: Batch) -> Tensor:
        return F.normalize(self._embed(network(batch.mel).pooled[:, -1]), dim=1)

    def _logits(self, embeddings: Tensor) -> Tensor:
        classes = torch.cat([self._known, F.normalize(self._new[0], dim=1)])
        background = (embeddings @ self._backgrounds.T).amax(1, keepdim=True)
        return COSINE_SCALE * torch.cat([embeddings @ classes.T, background], 1)
