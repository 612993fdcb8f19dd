"""Any source's blocks to clean mono float32 at the model's rate."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np

from edge_cl.arrays import Floats
from edge_cl.audio.channels import Mixer
from edge_cl.errors import EdgeError

LOWEST_RATE, HIGHEST_RATE = 1_000, 768_000
MOST_CHANNELS = 64
HELD_BACK_S = 0.12  # the resampler's longest delay, which it has at 8 kHz
LARGEST_SAMPLE = 1e6  # far past full scale, yet its power cannot overflow float32


class Piece(NamedTuple):
    """A block as its source has it. The rate and the channels may change within a stream."""

    samples: Floats  # [samples] or [samples, channels], floats or signed integers
    sample_rate: int

    @property
    def seconds(self) -> float:
        return len(self.samples) / self.sample_rate


def converted(blocks: Iterable[Floats], from_rate: int, to_rate: int, channel: int | None = None) -> Iterator[Floats]:
    return mono((Piece(block, from_rate) for block in blocks), to_rate, channel)


def mono(pieces: Iterable[Piece], sample_rate: int, channel: int | None = None) -> Iterator[Floats]:
    mixer = Mixer(sample_rate, channel)
    yield from map(mixer.push, resampled(pieces, sample_rate))
    if len(rest := mixer.finish()):
        yield rest


def resampled(pieces: Iterable[Piece], to_rate: int) -> Iterator[Floats]:
    """Finite float32 [samples, channels]."""
    cleaned = (Piece(_cleaned(samples), rate) for samples, rate in pieces)
    for (from_rate, channels), run in groupby(cleaned, lambda piece: (piece.sample_rate, piece.samples.shape[1])):
        if from_rate == to_rate:
            yield from (piece.samples for piece in run)
            continue
        check_rate(from_rate)
        import soxr

        resampler = soxr.ResampleStream(from_rate, to_rate, channels, dtype="float32")
        for piece in run:
            yield resampler.resample_chunk(np.ascontiguousarray(piece.samples))
        yield resampler.resample_chunk(np.zeros((0, channels), np.float32), last=True)


def check_rate(sample_rate: int) -> None:
    if not LOWEST_RATE <= sample_rate <= HIGHEST_RATE:
        raise EdgeError(f"a sample rate of {sample_rate} Hz is outside {LOWEST_RATE} to {HIGHEST_RATE} Hz")


def _cleaned(block: Floats) -> Floats:
    if block.ndim not in (1, 2) or block.dtype.kind not in "fi" or not 0 < math.prod(block.shape[1:]) <= MOST_CHANNELS:
        raise EdgeError("audio must be floats or signed integers, shaped [samples] or [samples, 1 to 64 channels]")
    if block.dtype.kind == "i":
        scale, block = 0.5 ** (8 * block.itemsize - 1), block.astype(np.float32)
        block *= scale
    elif not np.abs(block).max(initial=0) <= LARGEST_SAMPLE:
        block = np.where(np.abs(block) <= LARGEST_SAMPLE, block, 0)
    return (block[:, None] if block.ndim == 1 else block).astype(np.float32, copy=False)
