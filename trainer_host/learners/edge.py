"""The model that runs on the device: a network, and the prototype bank fitted to it."""

from __future__ import annotations

import copy
from dataclasses import replace
from pathlib import Path
from typing import Any

from torch import Tensor

from edge_cl.errors import EdgeError
from edge_cl.model.bundle import bundle_path
from trainer_host.bank.factory import Factory, build_factory, extend_factory
from trainer_host.bank.likeness import outcomes_of
from trainer_host.bank.recordings import Player
from trainer_host.data.scenes import Scenes
from trainer_host.data.tasks import Task
from trainer_host.export.weights import learned_in
from trainer_host.fitting import Fitter, History, weights_of
from trainer_host.learners.stages import FirstTask, LaterTask
from trainer_host.metrics import Answer
from trainer_host.models.network import Network
from trainer_host.replay.memory import Critic, Examples, Memory
from trainer_host.replay.sounds import examples_of, listening_critic, replayed_sounds
from trainer_host.teacher import Teacher


class EdgeLearner:
    def __init__(self, task: Task, earlier: dict[str, Any] | None, fit: Fitter) -> None:
        self._task, self._earlier, self._fit, self._recipe = task, earlier, fit, fit.run.recipe
        self._network = Network(self._recipe).to(fit.device)

    def learn(self, memory: Memory) -> History:
        history = self._continue(self._earlier, memory) if self._earlier else self._begin()
        self._network.eval().requires_grad_(False)
        return history

    def _begin(self) -> History:
        recipe, corpus, fit, teacher = self._recipe, self._task.training, self._fit, None
        if recipe.start_from:
            self._start_from(bundle_path(recipe.start_from))
        if recipe.teacher:
            teacher = Teacher(corpus, recipe, fit.device, fit.track)
        heard = corpus if teacher else replace(corpus, unlabelled=[])
        scenes = Scenes(heard, recipe, fit.device, teacher, recipe.unlabelled_share)
        history = fit("classifier", FirstTask(self._network, scenes, fit))
        self._factory = build_factory(Player(self._network, corpus, recipe), recipe, fit.track)
        return history

    def _start_from(self, file: Path) -> None:
        try:
            self._network.load_state_dict((learned_in(file)[0].model or {})["network"])
        except RuntimeError as error:
            raise EdgeError(f"the network of {file} has another shape than the recipe's; change start_from") from error

    def _continue(self, earlier: dict[str, Any], memory: Memory) -> History:
        recipe, corpus, fit = self._recipe, self._task.training, self._fit
        self._network.load_state_dict(earlier["network"])
        factory, history = Factory.from_state(earlier["factory"]), []
        if not recipe.frozen_backbone:
            previous = copy.deepcopy(self._network)
            replayed = replayed_sounds(memory, corpus.labels, factory.prototypes.shape[1])
            start = extend_factory(factory, Player(previous, corpus, recipe), recipe, fit.track)
            scenes = Scenes(replace(corpus, unlabelled=replayed), recipe, fit.device, None, recipe.replay_share)
            guide = previous if memory.generative else None
            history = fit("classifier", LaterTask(self._network, guide, factory, start, scenes, fit))
            players = [Player(network, corpus, recipe) for network in (previous, self._network)]
            factory = factory.carried(players[0], players[1], replayed or corpus.sounds, fit.track)
        self._factory = extend_factory(factory, Player(self._network, corpus, recipe), recipe, fit.track)
        return history

    def examples(self) -> Examples:
        return examples_of(self._task, self._recipe)

    def critic(self, originals: Tensor) -> Critic:
        embed = self._factory.layer().to(self._fit.device).requires_grad_(False)
        return listening_critic(lambda mel: embed(self._network(mel).pooled[:, -1]), originals, self._fit)

    def answers(self) -> list[Answer]:
        scored = self._task.scored
        player, answers = Player(self._network, scored, self._recipe), []
        for recording in scored.sounds:
            heard = player.as_is("", player.excerpt(recording))
            similarities = self._factory.prototypes @ self._factory.clip_embedding(heard, self._recipe.window_hops)
            answers.append(
                Answer(recording.clip.domain, recording.clip.label, scored.labels[similarities.max(0).argmax()])
            )
        return answers

    def state(self) -> dict[str, Any]:
        player = Player(self._network, self._task.validation, self._recipe)
        outcomes = outcomes_of(player, self._factory, self._recipe, self._earlier)
        return {"network": weights_of(self._network), "factory": self._factory.state(), "outcomes": outcomes}
