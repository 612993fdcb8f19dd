"""A bundle, running."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np

from edge_cl.arrays import Floats
from edge_cl.errors import EdgeError
from edge_cl.model.bundle import Bundle
from edge_cl.model.encoder import Backbone, ClipSummary, Encoder, Stateful, Window, summarise_clip
from edge_cl.model.imported import Windowed
from edge_cl.model.runtimes import GRAPHS, Graph, choose_runtime
from edge_cl.profiles import Profile


class Model:
    def __init__(self, bundle: Bundle, runtime: str | None = None, profile: Profile | None = None) -> None:
        """`runtime` overrides the profile's, and `profile` the one that the bundle was exported for."""
        self.bundle, self.profile = bundle, profile or bundle.profile
        self.runtime = choose_runtime(runtime or self.profile.runtime, bundle.graphs)
        self.sample_rate = bundle.sample_rate
        self.hop_s = bundle.hop_samples / self.sample_rate
        self.window_s = bundle.window_hops * self.hop_s

    def encoder(self) -> Encoder:
        """A new stream."""
        return Encoder(self._backbone(self._graph), self.bundle.hop_samples, 4 * self.bundle.window_hops)

    def windows(self, blocks: Iterable[Floats], name: str) -> Iterator[Window]:
        """A whole recording. `name` is what to call it in a message."""
        encoder = self.encoder()
        yield from encoder.windows(blocks)
        if not encoder.num_samples:
            raise EdgeError(f"{name} holds no samples")

    def summary(self, windows: Iterable[Window]) -> ClipSummary:
        return summarise_clip(windows, self.bundle.window_hops, self.bundle.backgrounds)

    def embed(self, clip: Floats) -> Floats:
        return self.summary(self.encoder().windows([clip])).embedding

    def _backbone(self, graph: Graph) -> Backbone:
        bundle = self.bundle
        if bundle.imported:
            return Windowed(graph, bundle.imported, bundle.window_hops)
        return Stateful(graph, bundle.mel, bundle.hop_samples)

    @cached_property
    def _graph(self) -> Graph:
        """Tried on silence and a tone, so that a graph that does not fit its bundle fails here, in our own words."""
        bundle = self.bundle
        try:
            shape = bundle.imported.shape if bundle.imported else ()
            graph = GRAPHS[self.runtime](bundle.graphs[self.runtime], self.profile.threads, shape)
            hops = np.sin(np.outer([0, 0.4], np.arange(bundle.hop_samples)), dtype=np.float32) / 4
            silence, tone = self._backbone(graph)(hops)
            if not np.isfinite(bundle.backgrounds.dot(tone)).all():
                raise ValueError("its output is not finite")
            if np.array_equal(silence, tone):
                raise ValueError("it gives the same output for every sound; export it again")
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            raise EdgeError(f"the graph of model {bundle.id} does not run on {self.runtime}: {error}") from error
        return graph
