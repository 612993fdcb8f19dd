"""Sounds made in memory: every factory class from the bundle's generator, and variations on them."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from edge_cl.arrays import Floats
from edge_cl.audio.convert import converted
from edge_cl.errors import EdgeError
from edge_cl.model.bundle import Bundle
from edge_cl.model.generator import Generator
from edge_cl.synth.rooms import Rooms, loudest_rms, recoloured
from edge_cl.synth.sounds import random_beeper, random_object
from edge_cl.synth.vocoder import Vocoder

SOUND_S = (0.4, 2.0)
SPEED_OCTAVES = 0.8  # either way
BEEPER_CHANCE, REPLAY_CHANCE, MIX_CHANCE, PLACE_CHANCE = 0.15, 0.3, 0.15, 0.3


class Replay:
    def __init__(self, bundle: Bundle, rng: np.random.Generator) -> None:
        self.labels, self.sample_rate = bundle.generator_labels or bundle.labels, bundle.sample_rate
        self._own_rate = bundle.mel.sample_rate
        self._vocoder, self._rng = Vocoder(bundle.mel), rng
        try:
            self._generator = Generator.unpacked(bundle.generator)
        except (ValueError, EOFError, TypeError) as error:
            raise EdgeError(f"the generator of model {bundle.id} is damaged; export it again") from error

    def __call__(self, label: int) -> Floats:
        audio = self._vocoder(self._generator.sample(label, self._rng), self._rng)
        return np.concatenate(list(converted([audio], self._own_rate, self.sample_rate)))


def made_up_sounds(bundles: list[Bundle], sample_rate: int) -> Iterator[Floats]:
    """Endless, and as varied as can be: a user's own sounds are none of the factory's."""
    rng = np.random.default_rng(0)
    replays, places = [Replay(bundle, rng) for bundle in bundles if bundle.generator], Rooms(sample_rate, rng)

    def one(count: int) -> Floats:
        if rng.random() < BEEPER_CHANCE:
            sound = random_beeper(rng).play(4, sample_rate)
        elif replays and rng.random() < REPLAY_CHANCE:
            replay = replays[rng.integers(len(replays))]
            rate = round(replay.sample_rate * 2 ** rng.uniform(-SPEED_OCTAVES, SPEED_OCTAVES))
            sound = np.concatenate(list(converted([replay(int(rng.integers(len(replay.labels))))], rate, sample_rate)))
            sound = sound[len(sound) // 5 :]  # a generated sound's loudest moment comes after a third
        else:
            sound = random_object(count, sample_rate, rng)
        sound = recoloured(np.resize(sound, count), rng, rng.normal(0, 1.5), rng.uniform(0, 4))
        return sound * np.float32(0.1 / loudest_rms(sound, sample_rate))

    while True:
        count = 1024 * round(max(rng.uniform(*SOUND_S, 2)) * sample_rate / 1024)
        sound = one(count) + one(count) if rng.random() < MIX_CHANCE else one(count)
        yield places(sound) if rng.random() < PLACE_CHANCE else sound
