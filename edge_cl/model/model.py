"""A bundle, running."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cached_property

from edge_cl.arrays import Floats
from edge_cl.errors import EdgeError
from edge_cl.learning.summaries import ClipSummary, summarise_clip
from edge_cl.model.bundle import Bundle
from edge_cl.model.encoder import Encoder, Window
from edge_cl.model.graphs import GRAPHS, Graph


class Model:
    def __init__(self, bundle: Bundle, runtime: str) -> None:
        self.bundle, self.runtime = bundle, runtime
        self.sample_rate = bundle.mel.sample_rate
        self.hop_s = bundle.hop_samples / self.sample_rate

    def encoder(self) -> Encoder:
        """A new stream."""
        return Encoder(self._graph, self.bundle.mel, self.bundle.hop_samples)

    def windows(self, blocks: Iterable[Floats], name: str) -> Iterator[Window]:
        """A whole recording. `name` is what to call it in a message."""
        encoder = self.encoder()
        yield from encoder.windows(blocks)
        if not encoder.num_samples:
            raise EdgeError(f"{name} holds no samples")

    def summary(self, windows: Iterable[Window]) -> ClipSummary:
        return summarise_clip(windows, self.bundle.window_hops, self.bundle.backgrounds)

    def embed(self, clip: Floats) -> Floats:
        return self.summary(self._clip_encoder.windows([clip])).embedding

    @cached_property
    def _clip_encoder(self) -> Encoder:
        return self.encoder()

    @cached_property
    def _graph(self) -> Graph:
        return GRAPHS[self.runtime](self.bundle.graphs[self.runtime])
