"""A dry sound as it might be heard somewhere."""

from __future__ import annotations

import numpy as np

from edge_cl.arrays import Floats
from edge_cl.audio.synthesis import loudest_rms, rms, room_response, room_tone

ROOMS, TONES, TONE_S = 6, 6, 4
FFT_STEP = 8192  # few sizes, and all of them quick
SNR_DB = (8.0, 24.0)


class Places:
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
