"""A code for a beeper's pitch and rhythm, which the model must predict."""

from __future__ import annotations

import numpy as np

from edge_cl.arrays import Floats, unit
from edge_cl.audio.synthesis import OFF_S, ON_S, PITCH_HZ, Beeper

PITCH_BINS, TIME_BINS = 32, 7
CODE_SIZE = PITCH_BINS + 2 * TIME_BINS + 2


def code_of(beeper: Beeper) -> Floats:
    """Soft one-hot codes, so that similar beepers get similar targets."""

    def bump(value: float, limits: tuple[float, float], bins: int) -> Floats:
        position = np.interp(np.log(max(value, 1e-6)), np.log(limits), [0, bins - 1])
        return unit(np.exp(-np.square(np.arange(bins) - position)))

    pitch = unit(np.sum([bump(hz, PITCH_HZ, PITCH_BINS) for hz in beeper.notes_hz], axis=0))
    rhythm = [0.8 * bump(beeper.on_s, ON_S, TIME_BINS), 0.6 * bump(beeper.off_s, OFF_S, TIME_BINS)]
    return unit(np.concatenate([pitch, *rhythm, 0.4 * np.eye(2)[int(beeper.decay_per_s > 0)]]))
