"""Someone else's embedding model, run on sliding windows."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from edge_cl.arrays import Floats, unit
from edge_cl.model.frontend import MelSettings
from edge_cl.model.runtimes import Graph, Shape

SCORE_WEIGHT = 0.02  # of the model's own scores in an embedding: too little to disturb a cosine
OWN_GAIN = 0.85  # the similarity to one of the model's own labels is this times the root of its score
OWN_THRESHOLD, OWN_SLOPE = 0.3, 14.0  # the score that starts an event; and log odds for each unit of its root


@dataclass(frozen=True)
class Patch:
    """A log-mel patch: Hann frames, `gain * ln(mel + offset)` of the spectrum's magnitude to the `exponent`."""

    frame_samples: int
    fft_samples: int
    step_samples: int
    bands: int
    low_hz: float
    high_hz: float
    mel_scale: str = "htk"
    exponent: float = 1.0
    offset: float = 0.001
    gain: float = 1.0
    bands_first: bool = False


@dataclass(frozen=True)
class Imported:
    """The graph takes `window_samples` of audio, or their `patch`. It gives features, and its own scores if wanted.

    An integer input or output stands for `scale * (integer - zero)`.
    """

    sample_rate: int
    window_samples: int
    shape: Shape
    patch: Patch | None = None
    input_scale: float = 1.0
    input_zero: int = 0
    feature_scale: float = 1.0
    feature_zero: int = 0
    score_scale: float = 1.0
    score_zero: int = 0
    score_logits: bool = False
    root_features: bool = False
    own_labels: bool = False  # if so, the factory's prototypes pick out the scores, and are no directions
    # [features + 1, embedding]: the last row is subtracted.
    projection: Floats = field(default_factory=lambda: np.zeros((0, 0), np.float32), compare=False)

    def model_input(self, audio: Floats) -> Floats:
        if not (patch := self.patch):
            return audio
        frames = np.lib.stride_tricks.sliding_window_view(audio, patch.frame_samples)[:: patch.step_samples]
        taper, filters = self._analysis
        spectrum = np.abs(np.fft.rfft(frames * taper, patch.fft_samples)) ** patch.exponent
        mel: Floats = patch.gain * np.log(spectrum @ filters + patch.offset)
        return mel.T if patch.bands_first else mel

    def feature_part(self, features: Floats) -> Floats:
        values = (features - self.feature_zero) * np.float32(self.feature_scale)
        return np.asarray(np.copysign(np.sqrt(np.abs(values)), values) if self.root_features else values)

    def score_part(self, scores: Floats) -> Floats:
        scores = (scores - self.score_zero) * np.float32(self.score_scale)
        return np.asarray(
            SCORE_WEIGHT * np.sqrt(np.clip(0.5 + 0.5 * np.tanh(scores / 2) if self.score_logits else scores, 0, 1))
        )

    @cached_property
    def _analysis(self) -> tuple[Floats, Floats]:
        patch = self.patch
        assert patch
        framing = self.sample_rate, patch.fft_samples, patch.step_samples
        mel = MelSettings(*framing, patch.bands, patch.low_hz, patch.high_hz, scale=patch.mel_scale)
        return np.hanning(patch.frame_samples + 1)[:-1].astype(np.float32), mel.filters()


class Windowed:
    """An embedding is the mean of the features of the last few windows, projected; then the newest scores."""

    def __init__(self, graph: Graph, imported: Imported, window_hops: int) -> None:
        self._graph, self._imported, self._dtype = graph, imported, np.dtype(graph.inputs[0].dtype)
        self._features: deque[Floats] = deque(maxlen=window_hops)
        self.reset()

    def reset(self) -> None:
        self._audio = np.zeros(self._imported.window_samples, np.float32)
        self._features.clear()

    def __call__(self, hops: Floats) -> list[Floats]:
        projection, embeddings = self._imported.projection, []
        for features, *scores in self.pooled(hops):
            embedding = unit(features @ projection[:-1] - projection[-1])
            embeddings.append(np.concatenate([embedding, *map(self._imported.score_part, scores)]))
        return embeddings

    def pooled(self, hops: Floats) -> list[list[Floats]]:
        """For each hop, the mean features and then any scores. An output of several frames is averaged."""
        imported, outputs = self._imported, []
        for hop in hops:
            self._audio = np.concatenate([self._audio, hop], dtype=np.float32)[-imported.window_samples :]
            given = imported.model_input(self._audio).reshape(imported.shape)
            if self._dtype.kind in "iu":
                limits = np.iinfo(self._dtype)
                given = np.clip(np.rint(given / imported.input_scale + imported.input_zero), limits.min, limits.max)
            results = self._graph(given.astype(self._dtype, copy=False))
            features, *scores = (np.atleast_2d(one.squeeze()).mean(0, np.float32).ravel() for one in results)
            self._features.append(imported.feature_part(features))
            outputs.append([np.add.reduce(self._features) / len(self._features), *scores])
        return outputs
