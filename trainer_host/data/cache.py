"""Decoded audio on disk, named by content, so that training needs no decoder and little memory."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edge_cl.arrays import Floats
from edge_cl.audio.files import read_file
from edge_cl.disk import write_whole
from trainer_host.data.manifest import Clip

FULL_SCALE = 32_767
HEADER_BYTES = 4  # the peak, as float32


@dataclass(frozen=True)
class Recording:
    """A clip as 16-bit samples, scaled to full range, without the digital silence at its ends."""

    clip: Clip
    file: Path
    num_samples: int
    peak: float  # what full range was in the clip

    def read(self, start: int = 0, count: int | None = None) -> Floats:
        """`count` samples from `start`, with zeros wherever that lies outside the recording."""
        count = self.num_samples if count is None else count
        audio = np.zeros(count, np.float32)
        first, last = max(start, 0), min(start + count, self.num_samples)
        if last > first:
            audio[first - start : last - start] = self._samples(first, last)
        audio /= FULL_SCALE
        return audio

    def _samples(self, first: int, last: int) -> Floats:
        return np.fromfile(self.file, "<i2", last - first, offset=HEADER_BYTES + 2 * first)


@dataclass(frozen=True, eq=False)
class Replayed(Recording):
    """A recording that exists only in memory."""

    samples: Floats

    __eq__, __hash__ = object.__eq__, object.__hash__

    @classmethod
    def of(cls, audio: Floats, label: str) -> Replayed:
        return cls(Clip(Path(), label, ""), Path(), len(audio), float(np.abs(audio).max()), _full_range(audio))

    def _samples(self, first: int, last: int) -> Floats:
        return self.samples[first:last]


def _full_range(audio: Floats) -> Floats:
    return np.asarray(np.round(audio * (FULL_SCALE / (float(np.abs(audio).max()) or 1))), "<i2")


def cached(clip: Clip, sample_rate: int, folder: Path) -> Recording:
    """A silent clip has no samples."""
    file = folder / f"{hashlib.sha256(clip.path.read_bytes()).hexdigest()[:24]}-{sample_rate}.s16"
    if not file.exists():
        audio = read_file(clip.path, sample_rate)
        write_whole(file, np.abs(audio).max().astype("<f4").tobytes() + np.trim_zeros(_full_range(audio)).tobytes())
    return Recording(clip, file, (file.stat().st_size - HEADER_BYTES) // 2, float(np.fromfile(file, "<f4", 1)[0]))
