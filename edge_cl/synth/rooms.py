"""Made-up rooms and noise, and a dry sound as it might be heard there."""

from __future__ import annotations

import numpy as np

from edge_cl.arrays import Floats

ROOMS, TONES, TONE_S = 6, 6, 4
FFT_STEP = 8192  # few sizes, and all of them quick
SNR_DB = (8.0, 24.0)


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


class Rooms:
    """Guessed rooms and levels, over the given noise or else over made-up ones."""

    def __init__(self, sample_rate: int, rng: np.random.Generator, noises: list[Floats] | None = None) -> None:
        self._rate, self._rng = sample_rate, rng
        self._rooms = [room_response(sample_rate, rng) for _ in range(ROOMS)]
        self._noises = noises or [0.005 * room_tone(TONE_S * sample_rate, sample_rate, rng) for _ in range(TONES)]
        self._spectra: dict[tuple[int, int], Floats] = {}

    def __call__(self, sound: Floats) -> Floats:
        rng, size = self._rng, -(-(len(sound) + self._rate) // FFT_STEP) * FFT_STEP
        key = int(rng.integers(ROOMS)), size
        if key not in self._spectra:
            self._spectra[key] = np.fft.rfft(self._rooms[key[0]], size).astype(np.complex64)
        wet = np.fft.irfft(np.fft.rfft(sound, size, norm="ortho") * self._spectra[key], norm="ortho")[: len(sound)]
        noise = self._noises[rng.integers(len(self._noises))]
        noise = np.resize(np.roll(noise - noise.mean(), -rng.integers(max(1, len(noise) - len(sound)))), len(sound))
        gain = rms(noise) * 10 ** (rng.uniform(*SNR_DB) / 20) / loudest_rms(wet, self._rate)
        return np.asarray(noise + wet * np.float32(gain), np.float32)
