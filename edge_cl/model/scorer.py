"""The decision layer's fitted weights. The host fits them on simulated episodes of a device's life."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from edge_cl.arrays import Floats

GENERAL = Path(__file__).with_name("scorer.json")
SILENCERS = 3
Cosine = TypeVar("Cosine", float, "Floats")


@dataclass(frozen=True)
class Perceptron:
    """One hidden layer."""

    inner: Floats
    inner_bias: Floats
    outer: Floats
    outer_bias: Floats

    def __iter__(self) -> Iterator[Floats]:
        return iter(vars(self).values())

    def __call__(self, rows: Floats) -> Floats:
        outputs: Floats = np.maximum(rows.dot(self.inner) + self.inner_bias, 0).dot(self.outer) + self.outer_bias
        return outputs


@dataclass(frozen=True)
class Scorer:
    affine: Perceptron  # from a prototype's traits to the terms of `gains_and_biases`
    logit: Perceptron  # from a candidate's evidence to the terms of `log_odds`
    threshold: float  # the operating point: the probability at which an event starts
    likeness: float  # the mean cosine between two clips of one class
    stretch: float = 1.0  # of 1 - cosine, so that a model whose clips lie close together can be scored like any other

    def stretched(self, cosine: Cosine) -> Cosine:
        stretched: Cosine = 1 - self.stretch * (1 - cosine)
        return stretched

    def as_json(self) -> dict[str, Any]:
        weights = {"affine": self.affine, "logit": self.logit}
        return vars(self) | {
            key: [part.astype(float).round(4).tolist() for part in own] for key, own in weights.items()
        }

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> Scorer:
        layers = (Perceptron(*(np.array(part, np.float32) for part in values[key])) for key in ("affine", "logit"))
        return cls(next(layers), next(layers), *(float(values[key]) for key in ("threshold", "likeness", "stretch")))


def gains_and_biases(perceptron: Callable[[Any], Any], traits: Any) -> Any:
    """A gain is added to a scale of one: a lesson may be pickier than a factory class, but never vaguer."""
    roots, biases = perceptron(traits).T
    return roots**2, biases


def log_odds(perceptron: Callable[[Any], Any], evidence: Any) -> Any:
    """That each candidate is right. It takes NumPy's arrays on the device, and PyTorch's while it is fitted.

    The last columns say by how much each silencer leads the candidate: a place's noise, an ignored sound, and one of a
    moment ago. The perceptron never sees them, and only says from how near, and how steeply, they count against it. So
    enrolling noise or ignoring a sound can never raise a score, and leaves those that it is far from as they were.
    """
    outputs = perceptron(evidence[:, :-SILENCERS])
    nearness = (evidence[:, -SILENCERS:] + outputs[:, 1 : 1 + SILENCERS].clip(max=0.5)).clip(0)
    return outputs[:, 0] - (nearness * outputs[:, 1 + SILENCERS :] ** 2).sum(1)


def general_scorer(likeness: float) -> Scorer:
    """For a model that has none of its own. Every fit also starts from it."""
    scorer = Scorer.from_json(json.loads(GENERAL.read_bytes()))
    spread = max((1 - likeness) / (1 - scorer.likeness), 0.5)  # few clips understate how far real sounds stray
    return replace(scorer, likeness=likeness, stretch=round(1 / spread, 4))
