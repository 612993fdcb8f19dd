"""Made-up rooms, noise and beepers, for training, replay and the demo."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from edge_cl.arrays import Floats

# The ranges of a random beeper.
PITCH_HZ = (330.0, 4500.0)
ON_S = (0.05, 1.2)
OFF_S = (0.04, 1.0)


def log_uniform(low: float, high: float, rng: np.random.Generator) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def rms(audio: Floats) -> float:
    return float(np.sqrt(np.dot(audio, audio) / max(len(audio), 1)))


def loudest_rms(audio: Floats, sample_rate: int) -> float:
    """The level of the loudest half second."""
    block = min(sample_rate // 20, len(audio))
    blocks = audio[: len(audio) // block * block].reshape(-1, block)
    power = np.einsum("ij,ij->i", blocks, blocks) / block
    return float(np.sqrt(np.convolve(power, np.full(10, 0.1)).max())) + 1e-9


def recoloured(audio: Floats, rng: np.random.Generator, tilt_db: float, ripple_db: float) -> Floats:
    """`audio` through a random smooth filter that slopes by `tilt_db` an octave, at unit level."""
    spectrum = np.fft.rfft(audio)
    octaves = np.log2(np.maximum(np.linspace(0, 1, len(spectrum)), 2**-8))
    knots = np.linspace(-8, 0, 13)
    decibels = np.interp(octaves, knots, tilt_db * knots + rng.normal(0, ripple_db, len(knots)))
    filtered = np.fft.irfft(spectrum * 10 ** (decibels / 20), len(audio))
    return (filtered / (rms(filtered) + 1e-12)).astype(np.float32)


def room_tone(num_samples: int, sample_rate: int, rng: np.random.Generator) -> Floats:
    """Coloured noise at unit level, sometimes swelling, sometimes under mains hum."""
    time = np.arange(num_samples) / sample_rate
    noise = recoloured(rng.standard_normal(num_samples), rng, rng.uniform(-7, 1), rng.uniform(0, 5))
    if rng.random() < 0.3:
        noise = noise * (1 + rng.uniform(0, 0.4) * np.sin(2 * np.pi * rng.uniform(0.1, 2) * time))
    if rng.random() < 0.35:
        mains, slope = rng.choice([50, 60, 100, 120]), rng.uniform(0.3, 2.5)
        harmonics = range(1, int(rng.integers(2, 20)))
        hum = sum(rng.random() * n**-slope * np.sin(2 * np.pi * (mains * n * time + rng.random())) for n in harmonics)
        noise = noise + hum * 10 ** rng.uniform(-0.5, 2.5)
    return (noise / rms(noise)).astype(np.float32)


def room_response(sample_rate: int, rng: np.random.Generator) -> Floats:
    """An impulse response: the direct sound, then a tail whose treble dies first."""
    time = np.arange(sample_rate) / sample_rate
    decay_s = log_uniform(0.15, 1.2, rng)
    bass, treble = (recoloured(rng.standard_normal(sample_rate), rng, tilt, 2) for tilt in (-4, 0))
    tail = bass * 1000 ** (-time / decay_s) + treble * 1000 ** (-time / (decay_s * rng.uniform(0.4, 1)))
    tail[: int(rng.uniform(0.001, 0.01) * sample_rate)] = 0
    tail *= 10 ** rng.uniform(-0.3, 0.7) / np.linalg.norm(tail)
    tail[0] = 1
    return np.asarray(tail / np.linalg.norm(tail), np.float32)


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
