"""Random beepers, each with a code for its pitch and rhythm that the model must predict."""

from __future__ import annotations

import numpy as np

from edge_cl.arrays import Floats, unit
from edge_cl.audio.synthesis import Beeper

PITCH_HZ = (330.0, 4500.0)
ON_S = (0.05, 1.2)
OFF_S = (0.04, 1.0)
PITCH_BINS, TIME_BINS = 32, 7
CODE_SIZE = PITCH_BINS + 2 * TIME_BINS + 2


def random_beeper(rng: np.random.Generator) -> Beeper:
    def between(limits: tuple[float, float]) -> float:
        return float(np.exp(rng.uniform(*np.log(limits))))

    hz, on_s, struck = between(PITCH_HZ), between(ON_S), rng.random() < 0.35
    tune = [hz * 2 ** (int(rng.integers(-7, 8)) / 12) for _ in range(rng.choice([0, 0, 0, 1, 1, 2]))]
    ratios = rng.uniform(1.5, 6, 3) if struck else np.arange(2, 8, rng.integers(1, 3)) + rng.integers(2)
    brightness = between((0.02, 1))
    return Beeper(
        notes_hz=(hz, *tune),
        on_s=on_s,
        off_s=0.0 if (struck or tune) and rng.random() < 0.6 else between(OFF_S),
        decay_per_s=rng.uniform(1, 5) / on_s if struck else 0.0,
        overtones=tuple((float(ratio), float(brightness * rng.random() * 2 / ratio)) for ratio in ratios),
    )


def code_of(beeper: Beeper) -> Floats:
    """Soft one-hot codes, so that similar beepers get similar targets."""

    def bump(value: float, limits: tuple[float, float], bins: int) -> Floats:
        position = np.interp(np.log(max(value, 1e-6)), np.log(limits), [0, bins - 1])
        return unit(np.exp(-np.square(np.arange(bins) - position)))

    pitch = unit(np.sum([bump(hz, PITCH_HZ, PITCH_BINS) for hz in beeper.notes_hz], axis=0))
    rhythm = [0.8 * bump(beeper.on_s, ON_S, TIME_BINS), 0.6 * bump(beeper.off_s, OFF_S, TIME_BINS)]
    return unit(np.concatenate([pitch, *rhythm, 0.4 * np.eye(2)[int(beeper.decay_per_s > 0)]]))
