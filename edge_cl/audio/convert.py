"""Any source's blocks to clean mono float32 at the model's rate."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator

import numpy as np

from edge_cl.arrays import Floats
from edge_cl.errors import EdgeError

LOWEST_RATE, HIGHEST_RATE = 1_000, 768_000
MOST_CHANNELS = 64
HELD_BACK_S = 0.12  # the resampler's longest delay, which it has at 8 kHz
LARGEST_SAMPLE = 1e6  # far past full scale, yet its power cannot overflow float32


def mono(block: Floats) -> Floats:
    """[samples] or [samples, channels], float or integer PCM -> finite float32 [samples]."""
    if block.ndim not in (1, 2) or block.dtype.kind not in "fi" or not 0 < math.prod(block.shape[1:]) <= MOST_CHANNELS:
        raise EdgeError("audio must be floats or signed integers, shaped [samples] or [samples, 1 to 64 channels]")
    if block.dtype.kind == "i":
        scale, block = 0.5 ** (8 * block.itemsize - 1), block.astype(np.float32)
        block *= scale
    elif not np.abs(block).max(initial=0) <= LARGEST_SAMPLE:
        block = np.where(np.abs(block) <= LARGEST_SAMPLE, block, 0)
    if block.ndim == 2:
        channels = block.shape[1]
        block = block[:, 0] if channels == 1 else sum(block.T[1:], block[:, 0]) / channels
    return block.astype(np.float32, copy=False)


def converted(blocks: Iterable[Floats], from_rate: int, to_rate: int) -> Iterator[Floats]:
    if from_rate == to_rate:
        yield from map(mono, blocks)
        return
    if not LOWEST_RATE <= from_rate <= HIGHEST_RATE:
        raise EdgeError(f"a sample rate of {from_rate} Hz is outside {LOWEST_RATE} to {HIGHEST_RATE} Hz")
    import soxr

    resampler = soxr.ResampleStream(from_rate, to_rate, 1, dtype="float32")
    for block in blocks:
        yield resampler.resample_chunk(np.ascontiguousarray(mono(block)))
    yield resampler.resample_chunk(np.zeros(0, np.float32), last=True)
