"""Waveform to log-mel frames. The trainer builds its PyTorch twin from the same settings."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import numpy as np

from edge_cl.arrays import Floats

# Features are ln(power) shifted and scaled so that everyday sound lies near -2..2.
LOG_OFFSET = 12.0
LOG_SCALE = 0.25


@dataclass(frozen=True)
class MelSettings:
    sample_rate: int = 16_000
    frame_samples: int = 512
    step_samples: int = 160
    bands: int = 64
    low_hz: float = 50.0
    high_hz: float = 7800.0
    floor_db: float = -110.0  # added to every band, so digital silence looks like a very quiet room
    scale: str = "htk"  # or "slaney"

    @property
    def overlap_samples(self) -> int:
        return self.frame_samples - self.step_samples

    @property
    def floor(self) -> float:
        return float(10 ** (self.floor_db / 10))

    def taper(self) -> Floats:
        """A periodic Hann window, scaled so that a sine's bin has the sine's power."""
        hann = np.hanning(self.frame_samples + 1)[:-1]
        return np.asarray(hann * np.sqrt(2) / hann.sum(), np.float32)

    def filters(self) -> Floats:
        """[FFT bins, bands]"""
        bins_hz = np.fft.rfftfreq(self.frame_samples, 1 / self.sample_rate)
        return np.asarray(self._htk(bins_hz) if self.scale == "htk" else self._slaney(bins_hz), np.float32)

    def _htk(self, bins_hz: Floats) -> Floats:
        """Triangles of height one. The two bins that DC reaches get no weight."""
        bins = np.log1p(bins_hz / 700)
        edges = np.linspace(np.log1p(self.low_hz / 700), np.log1p(self.high_hz / 700), self.bands + 2)
        weights = np.maximum(0, 1 - np.abs(bins[:, None] - edges[1:-1]) / (edges[1] - edges[0]))
        weights[:2] = 0
        return np.asarray(weights)

    def _slaney(self, bins_hz: Floats) -> Floats:
        """librosa's triangles: evenly spaced up to 1 kHz, logarithmically above, each of unit area."""
        log_step, ends = np.log(6.4) / 27, np.array([self.low_hz, self.high_hz])
        low, high = np.minimum(ends, 1000) * 3 / 200 + np.log(np.maximum(ends, 1000) / 1000) / log_step
        mels = np.linspace(low, high, self.bands + 2)
        edges = np.where(mels < 15, mels * 200 / 3, 1000 * np.exp(log_step * (mels - 15)))
        corners = (edges[band : band + 3] for band in range(self.bands))
        return np.stack([np.interp(bins_hz, hz, [0, 2 / (hz[2] - hz[0]), 0]) for hz in corners], 1)


def band_powers(tapered: Floats, filters: Floats) -> Floats:
    """[..., samples] -> [..., bands], scaled by 1 / samples^2: only a normalised FFT stays in float32 in NumPy."""
    parts = np.fft.rfft(tapered, norm="forward").astype(np.complex64, copy=False).view(np.float32)
    parts *= parts
    powers: Floats = (parts[..., ::2] + parts[..., 1::2]) @ filters
    return powers


@cache
def tables(settings: MelSettings) -> tuple[Floats, Floats]:
    """The taper and the filters for `band_powers`."""
    return settings.taper() * settings.frame_samples, settings.filters()


class LogMel:
    """Turns each hop of a stream into frames. A frame ends at its step, so nothing looks ahead."""

    def __init__(self, settings: MelSettings, hop_samples: int) -> None:
        self._overlap, self._floor = settings.overlap_samples, np.float32(settings.floor)
        self._taper, self._filters = tables(settings)
        self._audio = np.zeros(self._overlap + hop_samples, np.float32)
        every_frame = np.lib.stride_tricks.sliding_window_view(self._audio, settings.frame_samples)
        self._frames = every_frame[:: settings.step_samples]
        self._fresh = True

    def push(self, hop: Floats) -> Floats:
        """[hop samples] -> [steps, bands]"""
        # A stream's past is its first sample, not zero, or a DC offset would begin with a click.
        self._audio[: self._overlap] = hop[0] if self._fresh else self._audio[-self._overlap :]
        self._fresh = False
        self._audio[self._overlap :] = hop
        mel = band_powers(self._frames * self._taper, self._filters)
        mel += self._floor
        np.log(mel, out=mel)
        mel += LOG_OFFSET
        mel *= LOG_SCALE
        return mel
