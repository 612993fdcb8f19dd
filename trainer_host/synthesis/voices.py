"""Read speech in a made-up voice, acted or sung. Such voices, unheard in training, pass for a baby or a cat."""

from __future__ import annotations

import numpy as np
from scipy import interpolate, signal

from edge_cl.arrays import Floats
from edge_cl.synth.rooms import log_uniform

FRAME_S, LIFTER_S = 0.032, 0.0018
PITCH_HZ = (100.0, 480.0)
SUNG_CHANCE = 0.35


def revoiced(speech: Floats, rate: int, rng: np.random.Generator) -> Floats:
    """A source-filter vocoder: the speech's own formants, moved and stretched, over a new melody."""
    size, sung, hz = round(FRAME_S * rate), rng.random() < SUNG_CHANCE, log_uniform(*PITCH_HZ, rng)
    framing = {"nperseg": size, "noverlap": size - size // 4}
    envelope = _envelope(np.abs(signal.stft(speech, **framing)[2]), round(LIFTER_S * rate))
    bins, frames = map(np.arange, envelope.shape)
    low = envelope[: len(bins) // 4].sum(0) / envelope.sum(0)
    voicing = np.clip((low - 0.3) / 0.3, 0, 1)
    # Vowels are drawn out, the loud ones most.
    loudness = voicing * np.minimum(envelope.sum(0) / np.percentile(envelope.sum(0), 90), 1)
    lasting = np.cumsum(rng.uniform(0.7, 1.1) + loudness * (rng.uniform(1, 5) if sung else rng.uniform(0, 1.2)))
    moments = np.interp(np.arange(lasting[-1]), lasting, frames)
    tract = (hz / 170) ** rng.uniform(0, 0.3)  # a higher voice comes from a shorter throat
    envelope = interpolate.make_interp_spline(frames, envelope, 1, axis=1)(moments)
    envelope = interpolate.make_interp_spline(bins, envelope, 1)(np.minimum(bins / tract, bins[-1]))
    time = np.arange((len(moments) - 1) * (size // 4)) / rate
    pulses = _pulses(hz * 2 ** _melody(time, sung, rng), rate)
    voiced, breath = (signal.stft(one, **framing)[2] for one in (pulses, rng.standard_normal(len(time))))
    share = np.interp(moments, frames, voicing) * (1 - log_uniform(0.01, 0.25, rng))
    effort = (1 + bins[:, None] / 16) ** rng.uniform(0, 0.9)  # a raised voice is brighter
    return np.asarray(signal.istft(envelope * effort * (share * voiced + (1 - share) * breath), **framing)[1], "f4")


def _envelope(magnitudes: Floats, lifter: int) -> Floats:
    cepstra = np.fft.irfft(np.log(magnitudes + 1e-7), axis=0)
    cepstra[lifter:-lifter] = 0
    return np.asarray(np.exp(np.fft.rfft(cepstra, axis=0).real))


def _melody(time: Floats, sung: bool, rng: np.random.Generator) -> Floats:
    """In octaves: held notes with vibrato, or the glides of lively talk."""
    knots = np.cumsum(rng.uniform(*((0.2, 0.9) if sung else (0.1, 0.5)), int(10 * time[-1]) + 4)) - 1
    heights = rng.normal(0, rng.uniform(0.12, 0.4), len(knots))
    tremor = np.interp(time, np.linspace(0, time[-1], 40 * len(knots)), rng.normal(0, 0.006, 40 * len(knots)))
    if not sung:
        return np.asarray(tremor + interpolate.pchip_interpolate(knots, heights, np.minimum(time, knots[-1])))
    corners = np.stack([knots, knots + 0.07], 1).ravel()[1:]
    notes = np.interp(time, corners, np.repeat(np.round(12 * heights) / 12, 2)[:-1])
    return np.asarray(tremor + notes + rng.uniform(0, 0.05) * np.sin(2 * np.pi * rng.uniform(4.5, 7) * time))


def _pulses(hz: Floats, rate: int) -> Floats:
    """Every harmonic under half the sample rate, at unit level."""
    phase, count = 2 * np.pi * np.cumsum(hz / rate), np.floor(rate / 2 / hz)
    half = np.sin(phase / 2)
    return np.asarray((np.sin((count + 0.5) * phase) / np.where(half, 2 * half, 1) - 0.5) / np.sqrt(count / 2))
