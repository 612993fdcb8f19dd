"""A bundle's replay generator: a Gaussian mixture for each label, and a decoder of spectrograms."""

from __future__ import annotations

import io
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from edge_cl.arrays import Floats
from edge_cl.synth.vocoder import overlap_add

LARGEST_BYTES = 2_000_000


class Layer(NamedTuple):
    """A transposed convolution along time."""

    weight: Floats  # [inputs, kernel * outputs]
    bias: Floats
    stride: int


@dataclass(frozen=True)
class Generator:
    shares: Floats  # [labels, components]
    means: Floats  # [labels, components, latent]
    spreads: Floats
    layers: list[Layer]
    steps: int

    def sample(self, label: int, rng: np.random.Generator) -> Floats:
        """A spectrogram [steps, bands] of the bundle's label with this number."""
        component = rng.choice(self.shares.shape[1], p=self.shares[label] / self.shares[label].sum())
        return self.decode(rng.normal(self.means[label, component], self.spreads[label, component]))

    def decode(self, latent: Floats) -> Floats:
        x = latent[None].astype(np.float32)
        for number, (weight, bias, stride) in enumerate(self.layers):
            pieces = (np.maximum(x, 0) if number > 1 else x) @ weight
            x = overlap_add(pieces.reshape(len(x), -1, len(bias)), stride) + bias
        spectrogram: Floats = 0.5 + 0.5 * np.tanh(x[: self.steps] / 2)
        return spectrogram

    def packed(self) -> bytes:
        """NumPy arrays one after another, the weights in half precision."""
        out = io.BytesIO()
        np.save(out, np.array([self.steps, *(layer.stride for layer in self.layers)], "<i4"))
        for array in (self.shares, self.means, self.spreads, *(part for layer in self.layers for part in layer[:2])):
            np.save(out, np.asarray(array, "<f2"))
        return out.getvalue()

    @classmethod
    def unpacked(cls, content: bytes) -> Generator:
        file = io.BytesIO(content)
        steps, *strides = np.load(file).tolist()

        def following() -> Floats:
            return np.asarray(np.load(file), np.float32)

        shares, means, spreads = following(), following(), following()
        return cls(shares, means, spreads, [Layer(following(), following(), stride) for stride in strides], steps)
