"""LeJEPa, domain by domain. With other settings it is also the baselines: fine-tuning, and routing by entropy."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np
from torch import Tensor

from trainer_host.bank.domains import DomainBank, audio_of, classified
from trainer_host.bank.likeness import outcomes_of
from trainer_host.bank.recordings import Player
from trainer_host.bank.sets import streaming
from trainer_host.data.tasks import Task
from trainer_host.fitting import Fitter, History, weights_of
from trainer_host.learners.domain_stage import DomainStage
from trainer_host.metrics import Answer
from trainer_host.models.lejepa import LeJepa
from trainer_host.replay.memory import Critic, Examples, Memory
from trainer_host.replay.sounds import examples_of, listening_critic, replayed_sounds

DRIFT_CLIPS = 1000  # of the new domain, and as many replayed


class LeJepaLearner:
    def __init__(self, task: Task, earlier: dict[str, Any] | None, fit: Fitter) -> None:
        self._task, self._earlier, self._fit, self._recipe = task, earlier, fit, fit.run.recipe
        num_labels = len(task.training.labels)
        if earlier:
            network = LeJepa.from_state(earlier, self._recipe, fit.task).grown(num_labels)
        else:
            network = LeJepa(self._recipe, num_labels, 1)
        self._network = network.to(fit.device)
        self._bank = DomainBank(**earlier["bank"]) if earlier else DomainBank.empty()

    def learn(self, memory: Memory) -> History:
        """The teacher is progressive: a frozen copy of the network as it enters this domain."""
        corpus, network, rng = self._task.training, self._network, np.random.default_rng(self._recipe.seed)
        teacher = copy.deepcopy(network).eval().requires_grad_(False) if self._earlier else None
        replayed = replayed_sounds(memory, corpus.labels, len(self._bank.labels.unique()))
        history = self._fit("classifier", DomainStage(network, teacher, self._bank, replayed, self._task, self._fit))
        network.eval().requires_grad_(False)
        if teacher and self._recipe.sdc:
            anchors = [own[i] for own in (corpus.sounds, replayed) for i in rng.permutation(len(own))[:DRIFT_CLIPS]]
            self._bank = self._bank.compensated(teacher, network, anchors)
        self._bank = self._bank.extended(network, corpus.sounds, corpus.labels, self._fit.task)
        return history

    def examples(self) -> Examples:
        return examples_of(self._task, self._recipe)

    def critic(self, originals: Tensor) -> Critic:
        return listening_critic(lambda mel: self._network(mel, self._fit.task).pooled, originals, self._fit)

    def answers(self) -> list[Answer]:
        scored = self._task.scored
        said = classified(self._network, self._bank, audio_of(self._fit.track(scored.sounds, "Scoring")))
        return [Answer(r.clip.domain, r.clip.label, scored.labels[n]) for r, n in zip(scored.sounds, said, strict=True)]

    def state(self) -> dict[str, Any]:
        """With all that export needs of the data."""
        network, factory = streaming(self._network, self._bank)
        player = Player(network, self._task.validation, self._recipe)
        factory = factory.with_backgrounds(player, self._recipe)
        return {
            "network": weights_of(self._network),
            "given": self._network.given,
            "bank": vars(self._bank),
            "backgrounds": factory.state()["backgrounds"],
            "outcomes": outcomes_of(player, factory, self._recipe, self._earlier),
        }
