"""The model that runs on the device: a network, and the prototype bank fitted to it."""

from __future__ import annotations

import copy
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from edge_cl.audio.spectrograms import RANGE_DECADES, Vocoder
from trainer_host.bank.factory import Factory, build_factory, chosen_recordings, extend_factory
from trainer_host.bank.outcomes import gather_outcomes
from trainer_host.bank.recordings import Player
from trainer_host.data.cache import Recording, Replayed
from trainer_host.data.scenes import Scenes
from trainer_host.data.tasks import Task
from trainer_host.fitting import Fitter, History
from trainer_host.learners.stages import FirstTask, LaterTask
from trainer_host.metrics import class_recalls
from trainer_host.models.frontend import Frontend, relative_levels
from trainer_host.models.network import Network
from trainer_host.replay.memory import Critic, Examples, Memory
from trainer_host.teacher import Teacher
from trainer_host.teacher_features import TeacherFeatures

EXAMPLES_PER_CLIP, EXAMPLES_PER_LABEL = 3, 96
REPLAYS_PER_LABEL = 48
CRITIC_PEAK = 1e-3  # the power of the loudest band of what the critic hears


class EdgeLearner:
    def __init__(self, task: Task, earlier: dict[str, Any] | None, fit: Fitter) -> None:
        self._task, self._earlier, self._fit, self._recipe = task, earlier, fit, fit.run.recipe
        self._network = Network(self._recipe).to(fit.device)
        self._frontend, self._vocoder = Frontend(self._recipe.mel), Vocoder(self._recipe.mel)

    def learn(self, memory: Memory) -> History:
        history = self._continue(self._earlier, memory) if self._earlier else self._begin()
        self._network.eval().requires_grad_(False)
        return history

    def _begin(self) -> History:
        recipe, corpus, fit, teacher = self._recipe, self._task.training, self._fit, None
        if recipe.teacher:
            teacher = Teacher(corpus, TeacherFeatures(recipe.teacher, recipe.teacher_layers, fit.device), fit.track)
        scenes = Scenes(corpus, recipe, teacher, recipe.unlabelled_share if teacher else 0)
        history = fit("classifier", FirstTask(self._network, scenes, fit))
        self._factory = build_factory(Player(self._network, corpus, recipe), recipe, fit.track)
        return history

    def _continue(self, earlier: dict[str, Any], memory: Memory) -> History:
        recipe, corpus, fit = self._recipe, self._task.training, self._fit
        self._network.load_state_dict(earlier["network"])
        factory, history = Factory.from_state(earlier["factory"]), []
        if not recipe.frozen_backbone:
            previous = copy.deepcopy(self._network)
            replayed = self._replayed(memory, factory.prototypes.shape[1]) if memory.kept else []
            start = extend_factory(factory, Player(previous, corpus, recipe), recipe, fit.track)
            scenes = Scenes(replace(corpus, unlabelled=replayed), recipe, None, recipe.replay_share)
            guide = previous if memory.generative else None
            history = fit("classifier", LaterTask(self._network, guide, factory, start, scenes, fit))
            players = [Player(network, corpus, recipe) for network in (previous, self._network)]
            factory = factory.carried(players[0], players[1], replayed or corpus.sounds, fit.track)
        self._factory = extend_factory(factory, Player(self._network, corpus, recipe), recipe, fit.track)
        return history

    def _replayed(self, memory: Memory, num_known: int) -> list[Recording]:
        """As audio, so that they pass through rooms and noise like any recording."""
        rng, labels = np.random.default_rng(self._recipe.seed), self._task.training.labels
        spectrograms, numbers = memory.sample(REPLAYS_PER_LABEL * num_known)
        return [
            Replayed.of(self._vocoder(one.numpy(), rng), "" if memory.generative else labels[n])
            for one, n in zip(spectrograms, numbers.tolist(), strict=True)
        ]

    def examples(self) -> Examples:
        """One window each, with a loud moment at the same place, so that a generator need not learn every shift."""
        corpus, span = self._task.training, self._recipe.window_hops * self._recipe.hop_samples
        player = Player(self._network, corpus, self._recipe)
        chosen, powers, numbers = chosen_recordings(player, self._recipe), [], []
        for label in self._task.labels:
            for recording in ([r for r in chosen if r.clip.label == label] * EXAMPLES_PER_CLIP)[:EXAMPLES_PER_LABEL]:
                audio = recording.read(player.loud_moment(recording) - span // 3, span)
                powers.append(self._frontend.power(torch.from_numpy(audio)))
                numbers.append(corpus.labels.index(label))
        return Examples(relative_levels(torch.stack(powers)), torch.tensor(numbers))

    def critic(self, originals: Tensor) -> Critic:
        """Judges a reconstruction as it sounds once turned into audio, which it cannot fool with inaudible detail."""
        device = self._fit.device
        embed = self._factory.layer().to(device).requires_grad_(False)

        def embedded(mel: Tensor) -> Tensor:
            return torch.nn.functional.normalize(embed(self._network(mel).pooled[:, -1]), dim=1)

        def direct(spectrograms: Tensor) -> Tensor:
            return self._frontend.compress(CRITIC_PEAK * 10 ** (RANGE_DECADES * (spectrograms - 1)))

        wanted = torch.cat([embedded(direct(part.to(device))) for part in originals.split(64)])

        def distance(reconstructions: Tensor, chosen: Tensor) -> Tensor:
            rng = np.random.default_rng(int(torch.randint(2**31, ())))
            audio = np.stack([self._vocoder(one, rng) for one in reconstructions.detach().cpu().numpy()])
            power = self._frontend.power(torch.from_numpy(audio))
            gain = CRITIC_PEAK * 10 ** (2 * torch.rand(len(power), 1, 1) - 1) / power.amax((1, 2), keepdim=True)
            heard, smooth = self._frontend.compress(power * gain).to(device), direct(reconstructions)
            return 1 - (embedded(smooth + (heard - smooth).detach()) * wanted[chosen]).sum(1).mean()

        return distance

    def recalls(self) -> dict[str, float]:
        scored = self._task.scored
        player, said = Player(self._network, scored, self._recipe), []
        for recording in scored.sounds:
            heard = player.as_is("", player.excerpt(recording))
            similarities = self._factory.prototypes @ self._factory.clip_embedding(heard, self._recipe.window_hops)
            said.append(scored.labels[similarities.max(0).argmax()])
        return class_recalls([recording.clip.label for recording in scored.sounds], said)

    def state(self) -> dict[str, Any]:
        """The outcomes of validation are kept, so that a later run can be calibrated when these clips are gone."""
        player = Player(self._network, self._task.scored, self._recipe)
        outcomes = gather_outcomes(player, self._factory, self._recipe, self._fit.track)
        if self._earlier:
            outcomes = {key: torch.cat([self._earlier["outcomes"][key], new]) for key, new in outcomes.items()}
        return {"network": self._network.state_dict(), "factory": self._factory.state(), "outcomes": outcomes}
