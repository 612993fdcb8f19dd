"""What lies between a sound and the model: a room, noise and a microphone."""

from __future__ import annotations

import numpy as np
from scipy import fft

from edge_cl.arrays import Floats
from edge_cl.audio.synthesis import loudest_rms, recoloured, room_response, room_tone
from edge_cl.model.frontend import MelSettings
from trainer_host.data.corpus import Corpus

NOISE_TAKES, NOISE_SECONDS = 240, 6
MADE_UP_ROOMS = 40
SNR_DB = (3.0, 30.0)


class Acoustics:
    """The corpus's rooms and noise, widened with made-up ones."""

    def __init__(self, corpus: Corpus, mel: MelSettings, seed: int) -> None:
        rng, self._rate = np.random.default_rng(seed), mel.sample_rate
        measured = [room.read() for room in corpus.rooms]
        rooms = [room[max(0, int(np.argmax(np.abs(room) > 0.1)) - 16) :] for room in measured]
        self._rooms = rooms + [room_response(self._rate, rng) for _ in range(MADE_UP_ROOMS)]
        self._room_spectra: dict[tuple[int, int], Floats] = {}
        self._corpus, self._seed = corpus, seed
        self._takes: dict[int, Floats] = {}
        self._band_hz = np.fft.rfftfreq(mel.frame_samples, 1 / self._rate)[mel.filters().argmax(0)].clip(min=1)

    def room(self, size: int, longest: int, rng: np.random.Generator) -> Floats:
        """A random room's first `longest` samples, as a spectrum for an FFT of `size`."""
        key = (int(rng.integers(len(self._rooms))), size)
        if key not in self._room_spectra:
            self._room_spectra[key] = fft.rfft(self._rooms[key[0]][:longest], size)
        return self._room_spectra[key]

    def noise(self, num_samples: int, rng: np.random.Generator) -> Floats:
        """At about unit level."""
        take = self._take(int(rng.integers(NOISE_TAKES)))
        start = rng.integers(max(1, len(take) - num_samples))
        return np.resize(take[start : start + num_samples], num_samples)

    def with_noise(self, audio: Floats, rng: np.random.Generator) -> Floats:
        level = loudest_rms(audio, self._rate) * 10 ** (-rng.uniform(*SNR_DB) / 20)
        return audio + self.noise(len(audio), rng) * np.float32(level)

    def microphone(self, rng: np.random.Generator) -> Floats:
        """A gain in power for each mel band: an uneven response, often with the ends cut off."""
        bands, knots = np.arange(len(self._band_hz)), int(rng.integers(3, 9))
        decibels = np.interp(bands, np.linspace(0, bands[-1], knots), rng.normal(0, rng.uniform(0, 5), knots))
        gain = 10 ** (decibels / 10)
        if rng.random() < 0.45:
            gain /= 1 + (np.exp(rng.uniform(np.log(50), np.log(450))) / self._band_hz) ** (2 * rng.integers(1, 5))
        if rng.random() < 0.4:
            # A digital Butterworth filter, which falls to nothing at half the sample rate.
            warped = np.tan(np.pi * np.minimum(self._band_hz / self._rate, 0.499))
            gain /= 1 + (warped / np.tan(np.pi * rng.uniform(0.17, 0.48))) ** (2 * rng.integers(2, 7))
        return np.asarray(gain, np.float32)

    def _take(self, index: int) -> Floats:
        if index not in self._takes:
            rng, size = np.random.default_rng([self._seed, index]), NOISE_SECONDS * self._rate
            take = room_tone(size, self._rate, rng)
            if self._corpus.noise and rng.random() < 0.65:
                source = self._corpus.noise[rng.integers(len(self._corpus.noise))].read()
                length = fft.next_fast_len(int(size * np.exp(rng.uniform(-0.4, 0.4))), real=True)
                piece = np.resize(np.roll(source, rng.integers(len(source))), length)
                recorded = recoloured(fft.irfft(fft.rfft(piece), size), rng, rng.normal(0, 1.2), rng.uniform(0, 4))
                take = recorded + take * np.float32(10 ** rng.uniform(-2, -0.3))
            self._takes[index] = take
        return self._takes[index]
