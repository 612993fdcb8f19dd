"""Made-up sounds: beepers, and things that are struck, rattled, rubbed, blown or driven by a motor."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from edge_cl.arrays import Floats
from edge_cl.synth.rooms import log_uniform, recoloured, rms

# The ranges of a random beeper.
PITCH_HZ = (330.0, 4500.0)
ON_S = (0.05, 1.2)
OFF_S = (0.04, 1.0)


@dataclass(frozen=True)
class Beeper:
    """A repeating note or tune, held like a buzzer or struck like a chime."""

    notes_hz: tuple[float, ...]
    on_s: float
    off_s: float
    decay_per_s: float = 0.0
    overtones: tuple[tuple[float, float], ...] = ()  # (frequency ratio, amplitude)

    def play(self, count: int, sample_rate: int) -> Floats:
        time = np.arange(int(self.on_s * sample_rate), dtype=np.float32) / sample_rate
        envelope = np.exp(-self.decay_per_s * time) * np.minimum(1, np.minimum(time, self.on_s - time) / 0.004)
        notes = np.zeros((len(self.notes_hz), len(time) + int(self.off_s * sample_rate)), np.float32)
        for note, hz in zip(notes, self.notes_hz, strict=True):
            for ratio, amplitude in ((1.0, 1.0), *self.overtones):
                if hz * ratio < sample_rate / 2:
                    note[: len(time)] += amplitude * envelope * np.sin(2 * np.pi * hz * ratio * time)
        return notes[np.arange(count) % len(notes)].ravel()


def random_beeper(rng: np.random.Generator) -> Beeper:
    hz, on_s, struck = log_uniform(*PITCH_HZ, rng), log_uniform(*ON_S, rng), rng.random() < 0.35
    tune = [hz * 2 ** (int(rng.integers(-7, 8)) / 12) for _ in range(rng.choice([0, 0, 0, 1, 1, 2]))]
    ratios = rng.uniform(1.5, 6, 3) if struck else np.arange(2, 8, rng.integers(1, 3)) + rng.integers(2)
    brightness = log_uniform(0.02, 1, rng)
    return Beeper(
        notes_hz=(hz, *tune),
        on_s=on_s,
        off_s=0.0 if (struck or tune) and rng.random() < 0.6 else log_uniform(*OFF_S, rng),
        decay_per_s=rng.uniform(1, 5) / on_s if struck else 0.0,
        overtones=tuple((float(ratio), float(brightness * rng.random() * 2 / ratio)) for ratio in ratios),
    )


def random_object(count: int, sample_rate: int, rng: np.random.Generator) -> Floats:
    """Something excites a body, which rings. The level is arbitrary."""
    time = np.arange(count, dtype=np.float32) / sample_rate
    excite = (_strikes, _strikes, _friction, _tone)[rng.integers(4)]
    sound = excite(time, sample_rate, rng)
    body = _body(time[: count // 2], sample_rate, rng, ringing=excite is _strikes)
    size = count + len(body)
    return np.fft.irfft(np.fft.rfft(sound, size) * np.fft.rfft(body, size), size)[:count]


def _curve(time: Floats, knots: Floats) -> Floats:
    return np.asarray(np.interp(time, np.linspace(0, time[-1], len(knots)), knots), np.float32)


def _swell(time: Floats, rng: np.random.Generator) -> Floats:
    return _curve(time, (0.02 + rng.random(round(log_uniform(2, 30, rng)))) ** log_uniform(0.2, 6, rng))


def _strikes(time: Floats, sample_rate: int, rng: np.random.Generator) -> Floats:
    number, pulses = round(log_uniform(1, 150, rng)), np.zeros(len(time), np.float32)
    moments = np.arange(number) / number if rng.random() < 0.3 else rng.random(number) * rng.uniform(0.2, 0.9)
    pulses[(moments * len(time)).astype(int)] = rng.normal(1, rng.uniform(0, 1), number)
    return pulses * _swell(time, rng) if number > 5 else pulses


def _friction(time: Floats, sample_rate: int, rng: np.random.Generator) -> Floats:
    pulsing = 1 + rng.random() ** 2 * np.sin(2 * np.pi * log_uniform(2, 120, rng) * time)
    return np.asarray(rng.standard_normal(len(time), np.float32) * pulsing * _swell(time, rng))


def _tone(time: Floats, sample_rate: int, rng: np.random.Generator) -> Floats:
    octaves = _curve(time, rng.normal(0, log_uniform(0.001, 0.6, rng), round(log_uniform(2, 40, rng))))
    phase = np.cumsum(log_uniform(40, 2500, rng) * 2**octaves / sample_rate, dtype=float) % 1
    wave = phase - 0.5 if rng.random() < 0.7 else np.sin(2 * np.pi * phase)
    return np.asarray((wave + log_uniform(0.001, 0.5, rng) * rng.standard_normal(len(time))) * _swell(time, rng), "f4")


def _body(time: Floats, sample_rate: int, rng: np.random.Generator, ringing: bool) -> Floats:
    """An impulse response: a thud of noise, and a few modes."""
    thud = recoloured(rng.standard_normal(len(time)), rng, rng.normal(-1, 3), rng.uniform(0, 8))
    thud = thud * np.exp(-time / log_uniform(0.001, 0.15 if ringing else 0.01, rng))
    lowest, decay_s = log_uniform(60, 4000, rng), log_uniform(0.005, 1.0 if ringing else 0.03, rng)
    modes = np.zeros_like(time)
    for _ in range(rng.integers(1, 10)):
        hz = log_uniform(lowest, min(8 * lowest, 0.48 * sample_rate), rng)
        modes += rng.random() * np.sin(2 * np.pi * hz * time) * np.exp(-time / (decay_s * log_uniform(0.3, 1, rng)))
    return np.asarray(thud / rms(thud) + log_uniform(0.1, 20, rng) * modes / (rms(modes) + 1e-12), np.float32)
