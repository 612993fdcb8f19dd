"""Replay for a model that hears audio: recordings to spectrograms, and spectrograms back to recordings."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from edge_cl.synth.vocoder import RANGE_DECADES, Vocoder
from trainer_host.data.cache import Recording, Replayed
from trainer_host.data.corpus import varied_sounds
from trainer_host.data.tape import loud_moment
from trainer_host.data.tasks import Task
from trainer_host.fitting import Fitter
from trainer_host.models.frontend import Frontend, relative_levels
from trainer_host.recipe import Recipe
from trainer_host.replay.memory import Critic, Examples, Memory

CLIPS_PER_LABEL, EXAMPLES_PER_CLIP, EXAMPLES_PER_LABEL = 64, 3, 96
REPLAYS_PER_LABEL = 48
CRITIC_PEAK = 1e-3  # the power of the loudest band of what the critic hears


def examples_of(task: Task, recipe: Recipe) -> Examples:
    """One window each, with a loud moment at the same place, so that a generator need not learn every shift."""
    rng, frontend, span = np.random.default_rng(recipe.seed), Frontend(recipe.mel), recipe.window_samples
    chosen, powers, numbers = varied_sounds(task.training, recipe, CLIPS_PER_LABEL, rng), [], []
    for label in task.labels:
        for recording in ([r for r in chosen if r.clip.label == label] * EXAMPLES_PER_CLIP)[:EXAMPLES_PER_LABEL]:
            powers.append(
                frontend.power(torch.from_numpy(recording.read(loud_moment(recording, rng) - span // 3, span)))
            )
            numbers.append(task.training.labels.index(label))
    return Examples(relative_levels(torch.stack(powers)), torch.tensor(numbers))


def replayed_sounds(memory: Memory, labels: list[str], num_known: int) -> list[Recording]:
    """As audio, so that they pass through rooms and noise like any recording. Generated ones have no label."""
    if not memory.kept:
        return []
    rng, vocoder = np.random.default_rng(memory.recipe.seed), Vocoder(memory.recipe.mel)
    spectrograms, numbers = memory.sample(REPLAYS_PER_LABEL * num_known)
    return [
        Replayed.of(vocoder(one.numpy(), rng), "" if memory.generative else labels[number])
        for one, number in zip(spectrograms, numbers.tolist(), strict=True)
    ]


def listening_critic(embed: Callable[[Tensor], Tensor], originals: Tensor, fit: Fitter) -> Critic:
    """Judges a reconstruction as it sounds once turned into audio, which it cannot fool with inaudible detail."""
    frontend, vocoder = Frontend(fit.run.recipe.mel), Vocoder(fit.run.recipe.mel)

    def direct(spectrograms: Tensor) -> Tensor:
        return frontend.compress(CRITIC_PEAK * 10 ** (RANGE_DECADES * (spectrograms - 1)))

    wanted = torch.cat([embed(direct(part.to(fit.device))) for part in originals.split(64)])

    def distance(reconstructions: Tensor, chosen: Tensor) -> Tensor:
        rng = np.random.default_rng(int(torch.randint(2**31, ())))
        audio = np.stack([vocoder(one, rng) for one in reconstructions.detach().cpu().numpy()])
        power = frontend.power(torch.from_numpy(audio))
        gain = CRITIC_PEAK * 10 ** (2 * torch.rand(len(power), 1, 1) - 1) / power.amax((1, 2), keepdim=True)
        heard, smooth = frontend.compress(power * gain).to(fit.device), direct(reconstructions)
        return 1 - F.cosine_similarity(embed(smooth + (heard - smooth).detach()), wanted[chosen]).mean()

    return distance
