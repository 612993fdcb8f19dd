"""Made-up beepers, and a code for their pitch and rhythm, which the model must predict."""

from __future__ import annotations

from functools import cache

import numpy as np
import torch
from torch import Tensor

from edge_cl.arrays import Floats, unit
from edge_cl.synth.sounds import OFF_S, ON_S, PITCH_HZ, Beeper, random_beeper
from trainer_host.data.draws import Draws
from trainer_host.data.stock import Stock

KINDS = 3000
PITCH_BINS, TIME_BINS = 48, 9
CODE_SIZE = PITCH_BINS + 2 * TIME_BINS + 2


def code_of(beeper: Beeper) -> Floats:
    """Soft one-hot codes, so that similar beepers get similar targets."""

    def bump(value: float, limits: tuple[float, float], bins: int) -> Floats:
        position = np.interp(np.log(max(value, 1e-6)), np.log(limits), [0, bins - 1])
        return unit(np.exp(-np.square(np.arange(bins) - position)))

    pitch = unit(np.sum([bump(hz, PITCH_HZ, PITCH_BINS) for hz in beeper.notes_hz], axis=0))
    rhythm = [0.8 * bump(beeper.on_s, ON_S, TIME_BINS), 0.6 * bump(beeper.off_s, OFF_S, TIME_BINS)]
    return unit(np.concatenate([pitch, *rhythm, 0.4 * np.eye(2)[int(beeper.decay_per_s > 0)]]))


class Beepers:
    def __init__(self, sample_rate: int, longest_crop: int, seed: int, device: torch.device) -> None:
        self._rate, self._length = sample_rate, longest_crop + round((ON_S[1] + OFF_S[1]) * sample_rate)
        self._beeper = cache(lambda number: random_beeper(np.random.default_rng([seed, number, KINDS])))
        self._audio = Stock(self._play, KINDS, self._length, device)
        self._codes = Stock(lambda number: code_of(self._beeper(number)), KINDS, CODE_SIZE, device)

    def __call__(self, num_samples: int, draws: Draws) -> tuple[Tensor, Tensor]:
        """Audio, some of which begins late, and codes. A crop that falls between two beeps has a code of zeros."""
        numbers = draws.integers(0, KINDS)
        begins = draws.column(draws.integers(0, num_samples // 2) * draws.chance(0.3))
        audio = self._audio.stretches(numbers, num_samples, draws)
        audio *= torch.arange(num_samples, device=draws.device) >= begins
        return audio, self._codes.stretches(numbers, CODE_SIZE, draws) * audio.any(1, keepdim=True)

    def _play(self, number: int) -> Floats:
        beeper = self._beeper(number)
        return np.resize(beeper.play(len(beeper.notes_hz), self._rate), self._length)
