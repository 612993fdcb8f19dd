"""Replayed spectrograms as audio. They hold mel power in decibels, from 0 for silence to 1 for the peak."""

from __future__ import annotations

import math

import numpy as np

from edge_cl.arrays import Floats
from edge_cl.model.frontend import MelSettings

RANGE_DECADES = 6.0
PASSES = 2  # one pass leaves every tone sounding like noise; a third adds little
PEAK = 0.3


class Vocoder:
    """Shapes white noise, then corrects each band toward its wanted power."""

    def __init__(self, mel: MelSettings) -> None:
        self._mel, self._taper, self._filters = mel, mel.taper(), mel.filters()
        self._spread = (self._filters / np.maximum(self._filters.sum(1, keepdims=True), 1e-9)).T.copy()
        self._in_range = self._spread.any(0).astype(np.float32)

    def __call__(self, spectrogram: Floats, rng: np.random.Generator) -> Floats:
        """[steps, bands] -> [steps * step_samples]"""
        wanted = np.exp(np.float32(RANGE_DECADES * math.log(10)) * (spectrogram.astype(np.float32) - 1))
        wanted -= 0.99 * 10**-RANGE_DECADES
        audio = rng.standard_normal(len(wanted) * self._mel.step_samples, np.float32)
        for _ in range(PASSES):
            padded = np.concatenate([np.zeros(self._mel.overlap_samples, np.float32), audio])
            frames = np.lib.stride_tricks.sliding_window_view(padded, len(self._taper))[:: self._mel.step_samples]
            spectrum = np.fft.rfft(frames * self._taper, norm="ortho").astype(np.complex64, copy=False)
            power = (np.square(spectrum.real) + np.square(spectrum.imag)) @ self._filters
            gain = np.exp(np.log(wanted / (power + 1e-6 * power.mean(1, keepdims=True) + 1e-30)) / 2 @ self._spread)
            gain *= self._in_range
            spectrum *= gain
            frames = np.fft.irfft(spectrum, len(self._taper), norm="ortho")
            frames *= self._taper
            audio = overlap_add(frames[:, :, None], self._mel.step_samples)[self._mel.overlap_samples :, 0]
            audio *= PEAK / (np.abs(audio).max() + 1e-30)
        return audio


def overlap_add(pieces: Floats, stride: int) -> Floats:
    """[count, length, channels] -> [(count - 1) * stride + length, channels]: each piece starts `stride` later."""
    count, length, channels = pieces.shape
    total = np.zeros((count - 1 - (-length // stride), stride, channels), np.float32)
    for shift, at in enumerate(range(0, length, stride)):
        total[shift : shift + count, : length - at] += pieces[:, at : at + stride]
    return total.reshape(-1, channels)[: (count - 1) * stride + length]
