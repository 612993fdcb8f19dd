"""Made-up sounds of things: struck, rattled, rubbed, blown or driven by a motor."""

from __future__ import annotations

import numpy as np

from edge_cl.arrays import Floats
from edge_cl.audio.synthesis import log_uniform, recoloured, rms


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
