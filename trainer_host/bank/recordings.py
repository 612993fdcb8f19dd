"""A run's recordings as the trained network hears them: as they are, and played in rooms."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from edge_cl.arrays import Floats
from edge_cl.synth.rooms import log_uniform, loudest_rms
from edge_cl.synth.sounds import random_beeper
from trainer_host.data.acoustics import Acoustics
from trainer_host.data.cache import Recording
from trainer_host.data.corpus import Corpus
from trainer_host.data.draws import Draws
from trainer_host.data.tape import loud_moment
from trainer_host.recipe import Recipe

CLIP_HOPS = 10  # at most this much of a recording is played at a time
GLIMPSE_S = (0.2, 1.0)


@dataclass(frozen=True)
class Heard:
    label: str
    pooled: Floats  # [hops, 2 * latent]
    powers: Floats  # [hops]


class Player:
    """Plays a corpus to a trained network, which gives an `Encoding` of every hop."""

    def __init__(self, network: nn.Module, corpus: Corpus, recipe: Recipe) -> None:
        self.corpus, self.rng = corpus, np.random.default_rng(recipe.seed)
        self._network, self._recipe, self._hop = network.eval(), recipe, recipe.hop_samples
        self._draws = Draws(self.rng, 1, next(network.parameters(), torch.zeros(0)).device)
        self._acoustics = Acoustics(corpus, recipe, self._draws.device)

    def excerpt(self, recording: Recording) -> Floats:
        """Whole hops, around a loud moment if the recording is long."""
        count = min(-(-recording.num_samples // self._hop), CLIP_HOPS) * self._hop
        start = self.loud_moment(recording) - count // 2
        audio = recording.read(max(0, min(start, recording.num_samples - count)), count)
        return audio / np.float32(10 * loudest_rms(audio, self._recipe.sample_rate))

    def glimpse(self, recording: Recording) -> Floats:
        """A second or less from a loud moment, dying away: one bark of many. Silence fills its last hop."""
        rate = self._recipe.sample_rate
        count = int(rate * log_uniform(*GLIMPSE_S, self.rng))
        audio = recording.read(max(0, self.loud_moment(recording) - count // 4), count)
        ramp = np.linspace(0, 1, count, dtype=np.float32)
        audio *= np.minimum(1, np.minimum(40 * ramp, 3 * (1 - ramp))) / np.float32(10 * loudest_rms(audio, rate))
        return np.pad(audio, (0, -count % self._hop))

    def beeper(self) -> Floats:
        rate = self._recipe.sample_rate
        audio = np.resize(random_beeper(self.rng).play(3, rate), (CLIP_HOPS // 2 + 1) * self._hop)
        return np.asarray(audio / np.float32(10 * loudest_rms(audio, rate)))

    def loud_moment(self, recording: Recording) -> int:
        return loud_moment(recording, self.rng)

    def as_is(self, label: str, audio: Floats) -> Heard:
        row = self._draws.tensor(audio[None])
        return self._heard(label, row, self._acoustics.frontend(row))

    def in_a_room(self, label: str, audio: Floats) -> Heard:
        acoustics, draws = self._acoustics, self._draws
        return self._recorded(
            label, acoustics.with_noise(acoustics.in_rooms(draws.tensor(audio[None]), 1, draws), 1, draws)
        )

    def noise(self) -> Heard:
        return self._recorded("", self._acoustics.noise(CLIP_HOPS * self._hop, self._draws))

    def _recorded(self, label: str, row: Tensor) -> Heard:
        return self._heard(label, row, self._acoustics.heard(row, self._draws))

    @torch.no_grad()
    def _heard(self, label: str, audio: Tensor, mel: Tensor) -> Heard:
        powers = audio.reshape(-1, self._hop).var(1, correction=0)
        return Heard(label, self._network(mel).pooled[0].cpu().numpy(), powers.cpu().numpy())
