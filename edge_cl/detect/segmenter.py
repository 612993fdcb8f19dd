"""Where sounds begin and end: the one judge of what is louder than the room."""

from __future__ import annotations

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from edge_cl.arrays import Floats, decibels, unit
from edge_cl.model.encoder import SILENT_DB
from edge_cl.model.frontend import MelSettings, band_powers

FRAME_S, BANDS = 0.08, 24
EDGE_SHARE = 0.06  # of a frame, at each end. The frames do not overlap, so the taper must hide little
MEMORY_S = 15.0  # what has been going on for this long is the room
RISE_DB = 8.0  # in any band, over the room or over the frames just before
GAP_S = 1.5  # the longest pause within one sound or one event
ALIKE = 0.85  # the cosine from which two bursts, or two lessons, are of one sound


class Sound(NamedTuple):
    onset: float  # in seconds
    offset: float
    rise_db: float  # over the room


class Segmenter:
    """Give it each hop's `levels`. Sounds are worked out only when asked for, so a hop costs little."""

    def __init__(self, sample_rate: int, hop_samples: int, memory_s: float = MEMORY_S, time: float = 0) -> None:
        self._rate, self._hop_s, self._start_s = sample_rate, hop_samples / sample_rate, time
        self._frames = max(1, round(self._hop_s / FRAME_S))
        size, kept = hop_samples // self._frames, math.ceil(memory_s / self._hop_s)
        mel = MelSettings(sample_rate, size, size, BANDS, 50, sample_rate / 2)
        edge = np.minimum(np.arange(size) + 0.5, size - 0.5 - np.arange(size)) / size
        self._taper = np.sin(np.pi / 2 * np.minimum(edge / EDGE_SHARE, 1), dtype=np.float32) ** 2
        self._filters, self._silence = mel.filters(), np.float32(mel.floor)
        self._averaging = np.full(self._frames, 1 / self._frames, np.float32)
        self._levels: deque[Floats] = deque(maxlen=kept)
        self._means, self._count = np.full((kept, BANDS), np.inf, np.float32), 0

    @classmethod
    def of(cls, audio: Floats, sample_rate: int) -> Segmenter:
        """Having heard a whole recording."""
        size = 6 * round(FRAME_S * sample_rate)
        segmenter = cls(sample_rate, size, (len(audio) + size) / sample_rate)
        for levels in segmenter.levels(audio[: len(audio) // size * size].reshape(-1, size)):
            segmenter.push(levels)
        return segmenter

    def levels(self, hops: Floats) -> Floats:
        """[hops, samples] -> band powers [hops, frames, bands]"""
        frames = hops[:, : self._frames * len(self._taper)].reshape(len(hops), self._frames, len(self._taper))
        levels: Floats = band_powers(frames * self._taper, self._filters) + self._silence
        return levels

    def push(self, levels: Floats) -> None:
        mean = self._averaging.dot(levels)
        audible = decibels(sum(mean.tolist())) > SILENT_DB  # digital silence is no room
        self._means[self._count % len(self._means)] = mean if audible else np.inf
        self._levels.append(levels)
        self._count += 1

    @property
    def room(self) -> Floats:
        """The quietest that each band has been."""
        least: Floats = np.minimum.reduce(self._means)
        return least if least.item(0) < math.inf else np.full(BANDS, self._silence)

    def rise_db(self) -> float:
        """Of the newest hop."""
        return decibels((self._levels[-1] / self.room).max().item())

    def rises_db(self) -> Floats:
        """Of every hop that is remembered."""
        return np.asarray(10 * np.log10((np.array(self._levels) / self.room).max((1, 2))))

    def sounds(self, since: float = 0) -> list[Sound]:
        """A burst begins where any band leaps. It carries on the sound before it if that was alike and just ended,
        or is still ringing and about as loud, like a chime's first note.
        """
        hops = list(self._levels)[-math.ceil((self._start_s + self._count * self._hop_s - since) / self._hop_s) :]
        if not hops:
            return []
        first_s, frame_s = self._start_s + (self._count - len(hops)) * self._hop_s, self._hop_s / self._frames
        excess, rise = np.concatenate(hops) / self.room, 10 ** (RISE_DB / 10)
        earlier = np.pad(excess, ((2, 0), (0, 0)), constant_values=1)
        leaps = (excess > rise * np.maximum(np.maximum(earlier[:-2], earlier[1:-1]), 1)).any(1)
        peaks = excess.max(1)
        loud = peaks > rise
        begins = loud & (~np.append(False, loud[:-1]) | leaps & ~np.append(False, leaps[:-1]))
        stops = np.append(np.flatnonzero(begins | ~loud), len(loud))
        sounds: list[Sound] = []
        timbre, strongest, last = np.zeros(BANDS), 0.0, 0.0  # of the burst before
        for start in np.flatnonzero(begins).tolist():
            stop = int(stops[np.searchsorted(stops, start, "right")])
            own, peak = unit(np.sqrt((excess[start:stop].mean(0) - 1).clip(0))), float(peaks[start:stop].max())
            sound = Sound(first_s + start * frame_s, first_s + stop * frame_s, decibels(peak))
            pause_s = sound.onset - sounds[-1].offset if sounds else math.inf
            next_note = pause_s < frame_s / 2 and last * rise**2 >= strongest >= peak / rise
            if next_note or (pause_s <= GAP_S and own.dot(timbre) >= ALIKE):
                before = sounds.pop()
                sound = Sound(before.onset, sound.offset, max(before.rise_db, sound.rise_db))
            sounds.append(sound)
            timbre, strongest, last = own, peak, float(peaks[stop - 1])
        return sounds

    def alone(self, sound: Sound, hops: deque[Floats], tail_s: float) -> Floats:
        """The sound between stretches of the room, with none of its neighbours. `hops` are the newest ones' audio."""
        audio, levels = np.concatenate(hops), list(self._levels)[-len(hops) :]
        quiet = hops[int(np.argmin([(own / self.room).max() for own in levels]))]
        first_s = self._start_s + (self._count - len(hops)) * self._hop_s
        start, stop = (max(0, round((time - first_s) * self._rate)) for time in sound[:2])
        room = np.resize(np.concatenate([quiet, quiet[::-1]]), round(tail_s * self._rate))
        return np.concatenate([quiet[len(quiet) // 2 :], audio[start:stop], room])
