"""A waveform in, one unit embedding of the latest window out for every hop."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from edge_cl.arrays import Floats
from edge_cl.model.frontend import LogMel, MelSettings
from edge_cl.model.graphs import Graph


class Window(NamedTuple):
    embedding: Floats
    end_sample: int  # in the stream
    power: float  # the variance of the newest hop


class Encoder:
    """One stream. Every hop takes the same path whatever the size of the blocks, so they cannot change a result."""

    def __init__(self, graph: Graph, mel: MelSettings, hop_samples: int) -> None:
        self._graph = graph
        self._frontend = LogMel(mel, hop_samples)
        self._hop = np.zeros(hop_samples, np.float32)
        self._averaging = np.full(hop_samples, 1 / hop_samples, np.float32)  # far quicker than mean()
        self.reset()

    def reset(self) -> None:
        self._frontend.reset()
        self._state = np.zeros((1, self._graph.state_size), np.float32)
        self._filled = self.num_samples = 0

    def push(self, audio: Floats) -> list[Window]:
        windows = []
        while len(audio):
            count = min(len(audio), len(self._hop) - self._filled)
            self._hop[self._filled : self._filled + count] = audio[:count]
            audio = audio[count:]
            self._filled += count
            self.num_samples += count
            if self._filled == len(self._hop):
                windows.append(self._step())
        return windows

    def finish(self) -> list[Window]:
        """The window of a last, incomplete hop, filled up with silence."""
        if not self._filled:
            return []
        self._hop[self._filled :] = self._hop[: self._filled].mean()
        return [self._step()]

    def windows(self, blocks: Iterable[Floats]) -> Iterator[Window]:
        """A whole recording, as a new stream."""
        self.reset()
        for block in blocks:
            yield from self.push(block)
        yield from self.finish()

    def _step(self) -> Window:
        self._filled = 0
        output = self._graph(self._frontend.push(self._hop)[None], self._state)
        self._state = output[:, -self._graph.state_size :]
        embedding = output[0, : -self._graph.state_size].copy()
        swing = self._hop - self._hop.dot(self._averaging)
        return Window(embedding, self.num_samples, float(swing.dot(swing)) / len(swing))
