"""A waveform in, one unit embedding of the latest window out for every hop."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Protocol

import numpy as np

from edge_cl.arrays import Floats
from edge_cl.model.frontend import LogMel, MelSettings
from edge_cl.model.runtimes import Graph

HOPS_AT_ONCE = 8  # each stage takes several in a row, while its own data is in the processor's caches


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

    def finish(self) -> list[Window]:
        """The window of a last, incomplete hop, filled up with silence."""
        if not len(rest := self._rest):
            return []
        end = self.num_samples + len(rest)
        (window,) = self.hear(self.hops(np.full(self._hop_samples - len(rest), rest.mean())))
        self.num_samples = end
        return [window._replace(end_sample=end)]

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
