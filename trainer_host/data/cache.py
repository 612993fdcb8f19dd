"""Decoded audio on disk, named by content, so that training needs no decoder and little memory."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edge_cl.arrays import Floats
from edge_cl.audio.files import read_file, stream_file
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
    return np.asarray(np.round(audio * (FULL_SCALE / np.abs(audio).max())), "<i2")


class Cache:
    """Given a long recording's spans in their order, it reads that recording once."""

    def __init__(self, folder: Path, sample_rate: int) -> None:
        self._folder, self._rate, self._path = folder, sample_rate, Path()

    def __call__(self, clip: Clip) -> Recording:
        """A silent clip has no samples."""
        if clip.path != self._path:
            with open(clip.path, "rb") as source:
                self._path, self._digest = clip.path, hashlib.file_digest(source, "sha256").hexdigest()[:24]
            self._rewind()
        span = [round(seconds * self._rate) for seconds in clip.span or ()]
        file = self._folder / ("-".join(map(str, [self._digest, self._rate, *span])) + ".s16")
        if not file.exists():
            audio = self._cut(*span) if span else read_file(clip.path, self._rate)
            peak = np.abs(audio).max(initial=0)
            write_whole(
                file, peak.astype("<f4").tobytes() + (np.trim_zeros(_full_range(audio)).tobytes() if peak else b"")
            )
        return Recording(clip, file, (file.stat().st_size - HEADER_BYTES) // 2, float(np.fromfile(file, "<f4", 1)[0]))

    def _rewind(self) -> None:
        self._blocks, self._held, self._held_from = stream_file(self._path, self._rate), np.zeros(0, np.float32), 0

    def _cut(self, start: int, end: int) -> Floats:
        if start < self._held_from:
            self._rewind()
        while True:
            passed = min(start - self._held_from, len(self._held))
            self._held, self._held_from = self._held[passed:], self._held_from + passed
            if self._held_from + len(self._held) >= end or (block := next(self._blocks, None)) is None:
                return self._held[: end - start]
            self._held = np.concatenate([self._held, block])
