"""A waveform in, one unit embedding of the latest window out for every hop, and one for a whole clip."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Protocol

import numpy as np

from edge_cl.arrays import Floats, decibels, unit
from edge_cl.model.frontend import LogMel, MelSettings
from edge_cl.model.runtimes import Graph

HOPS_AT_ONCE = 8  # each stage takes several in a row, while its own data is in the processor's caches
LOUDNESS_EXPONENT = 0.75
SILENT_DB = -85.0


class Window(NamedTuple):
    embedding: Floats
    end_sample: int  # in the stream
    power: float  # the variance of the newest hop


class Backbone(Protocol):
    """The state of one stream, which has a finite memory."""

    def __call__(self, hops: Floats) -> list[Floats]:
        """[hops, samples] -> an embedding for each"""


class Stateful:
    """An exported graph: log-mel frames [1, steps, bands] and a state in; the embedding and the next state out."""

    def __init__(self, graph: Graph, mel: MelSettings, hop_samples: int) -> None:
        self._graph, self._frontend, self._size = graph, LogMel(mel, hop_samples), graph.inputs[1].shape[1]
        self._state = np.zeros((1, self._size), np.float32)

    def __call__(self, hops: Floats) -> list[Floats]:
        embeddings = []
        for mel in [self._frontend.push(hop)[None] for hop in hops]:
            (output,) = self._graph(mel, self._state)
            self._state = output[:, -self._size :]
            embeddings.append(output[0, : -self._size].copy())
        return embeddings


class Encoder:
    """One stream. Every hop takes the same path whatever the size of the blocks, so they cannot change a result."""

    def __init__(self, backbone: Backbone, hop_samples: int, memory_hops: int) -> None:
        self._backbone, self._hop_samples = backbone, hop_samples
        self._averaging = np.full(hop_samples, 1 / hop_samples, np.float32)  # far quicker than mean()
        self._skipped: deque[Floats] = deque(maxlen=memory_hops)
        self._rest, self.num_samples = np.zeros(0, np.float32), 0

    def hops(self, audio: Floats) -> Floats:
        """[hops, samples]: those that `audio` completes. Give each to `hear` or to `skip`, in order."""
        joined = np.concatenate([self._rest, audio], dtype=np.float32)
        whole = len(joined) - len(joined) % self._hop_samples
        self._rest = joined[whole:]
        return joined[:whole].reshape(-1, self._hop_samples)

    def hear(self, hops: Floats) -> list[Window]:
        """Having first caught up on as many skipped hops as the backbone can remember."""
        if self._skipped:
            self._backbone(np.stack(self._skipped))
            self._skipped.clear()
        return [
            Window(embedding, *self._passed(hop)) for embedding, hop in zip(self._backbone(hops), hops, strict=True)
        ]

    def skip(self, hop: Floats) -> tuple[int, float]:
        """Its last sample and its power."""
        self._skipped.append(hop)
        return self._passed(hop)

    def last_hop(self) -> Floats:
        """[0 or 1, samples]: an incomplete hop, filled up with silence."""
        if not len(rest := self._rest):
            return np.zeros((0, self._hop_samples), np.float32)
        return np.append(rest, np.full(self._hop_samples - len(rest), rest.mean()))[None]

    def finish(self) -> list[Window]:
        """The window of the `last_hop`."""
        end, hops = self.num_samples + len(self._rest), self.last_hop()
        windows = [window._replace(end_sample=end) for window in self.hear(hops)] if len(hops) else []
        self.num_samples, self._rest = end, self._rest[:0]
        return windows

    def windows(self, blocks: Iterable[Floats]) -> Iterator[Window]:
        """A whole recording."""
        for hops in map(self.hops, blocks):
            for at in range(0, len(hops), HOPS_AT_ONCE):
                yield from self.hear(hops[at : at + HOPS_AT_ONCE])
        yield from self.finish()

    def _passed(self, hop: Floats) -> tuple[int, float]:
        self.num_samples += len(hop)
        swing = hop - hop.dot(self._averaging)
        return self.num_samples, float(swing.dot(swing)) / len(hop)


class ClipSummary(NamedTuple):
    embedding: Floats
    silent: bool


def summarise_clip(windows: Iterable[Window], window_hops: int, backgrounds: Floats) -> ClipSummary:
    """A mean in which loud, whole windows unlike any background count most, so quiet around a sound changes little."""
    total, loudest = np.zeros(backgrounds.shape[1]), 0.0
    for hops, ((embedding, _, _), power) in enumerate(with_window_power(windows, window_hops), 1):
        filled = min(hops / window_hops, 1)
        unlike_background = 1.001 - max(float(backgrounds.dot(embedding).max()), 0)
        total += (power + 1e-16) ** LOUDNESS_EXPONENT * unlike_background * filled * embedding
        loudest = max(loudest, power)
    return ClipSummary(unit(total * 1e12).astype(np.float32), decibels(loudest) < SILENT_DB)


def with_window_power(windows: Iterable[Window], window_hops: int) -> Iterator[tuple[Window, float]]:
    """Each with the mean power of all its hops."""
    powers: deque[float] = deque(maxlen=window_hops)
    for window in windows:
        powers.append(window.power)
        yield window, sum(powers) / window_hops
