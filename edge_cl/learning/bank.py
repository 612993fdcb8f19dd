"""The multi-prototype nearest-class-mean bank (LeJEPa, eq. 20-21), derived from a bundle and the tallies."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from edge_cl.arrays import Floats, unit
from edge_cl.learning.drift import compensate
from edge_cl.learning.knowledge import ANYWHERE, BACKGROUND, Tally
from edge_cl.model.bundle import Bundle

PRIOR_CLIPS = 3  # what is known of a class counts as this many examples against new ones
LARGEST_GAIN = 1.25
EXPECTED_SHARE = 0.75  # of the likeness among a taught sound's examples; less than that is suspect
LONE_EXAMPLE_LIKENESS = 0.6
PLACE_SLACK = 0.15  # a place is recognised even if one of the factory's kinds of noise is nearer by this much


class Prototype(NamedTuple):
    label: str
    domain: str
    vector: Floats


class Bank:
    """Classes are numbered as in `labels`; the background comes after them."""

    def __init__(self, bundle: Bundle, tallies: list[Tally]) -> None:
        new_labels = sorted({tally.label for tally in tallies} - {BACKGROUND, *bundle.labels})
        self.labels = [*bundle.labels, *new_labels]
        self.background = len(self.labels)
        numbers = {label: number for number, label in enumerate([*self.labels, BACKGROUND])}
        pooled = {label: _pooled(tallies, label) for label in new_labels}
        taught = {label: unit(total) for label, (_, total) in pooled.items()}
        prototypes = sorted(_prototypes(bundle, tallies, taught), key=lambda prototype: numbers[prototype.label])
        gains = {label: _gain(count, bundle.calibration.likeness) for label, (count, _) in pooled.items()}
        self._expected = {numbers[label]: EXPECTED_SHARE * _likeness(*pooled[label]) for label in new_labels}
        self.class_of = [numbers[prototype.label] for prototype in prototypes]
        self._domain_of = [prototype.domain for prototype in prototypes]
        self._units = np.array([prototype.vector for prototype in prototypes], np.float32)
        self._rows = self._units * np.array([[gains.get(prototype.label, 1)] for prototype in prototypes], np.float32)
        self._places = [row for row, one in enumerate(prototypes) if one.label == BACKGROUND and one.domain]
        self._first_rows = np.searchsorted(self.class_of, range(len(numbers)))

    def match(self, embedding: Floats) -> tuple[Floats, int]:
        """Each class's similarity, which is that of its nearest prototype, and the nearest prototype of all."""
        similarities = self._rows.dot(embedding)
        return np.maximum.reduceat(similarities, self._first_rows), int(similarities.argmax())

    def domain(self, embedding: Floats, nearest: int) -> str:
        """The place that an embedding points to, given its nearest prototype; empty if it points to none."""
        if self._places and self.class_of[nearest] == self.background:
            similarities = self._rows[self._places].dot(embedding)
            if similarities.max() >= self._rows[nearest].dot(embedding) - PLACE_SLACK:
                nearest = self._places[similarities.argmax()]
        return self._domain_of[nearest]

    def credible(self, number: int, similarity: float) -> float:
        """A taught sound whose examples were all alike, such as a beeper, gets little credit for a loose match."""
        return similarity - 2 * max(0.0, self._expected.get(number, -1) - similarity)

    def without(self, embedding: Floats, prototype: int) -> Floats:
        """The part of an embedding that a prototype does not explain."""
        vector = self._units[prototype]
        rest: Floats = embedding - vector.dot(embedding) * vector
        return rest


def _prototypes(bundle: Bundle, tallies: list[Tally], taught: dict[str, Floats]) -> Iterator[Prototype]:
    factory = dict(zip(bundle.labels, unit(bundle.prototypes.sum(0)), strict=True))
    for vectors in bundle.prototypes:
        yield from (Prototype(label, ANYWHERE, vector) for label, vector in zip(bundle.labels, vectors, strict=True))
    yield from (Prototype(BACKGROUND, ANYWHERE, vector) for vector in bundle.backgrounds)
    yield from (Prototype(label, ANYWHERE, vector) for label, vector in taught.items())
    examples: dict[str, dict[str, Floats]] = {}
    for tally in tallies:
        if tally.label == BACKGROUND:
            yield Prototype(BACKGROUND, tally.domain, unit(tally.total))
        elif tally.domain != ANYWHERE:
            examples.setdefault(tally.domain, {})[tally.label] = tally.total
        elif tally.label in factory:
            yield Prototype(tally.label, ANYWHERE, unit(PRIOR_CLIPS * factory[tally.label] + tally.total))
    for domain, totals in examples.items():
        yield from _in_domain(domain, totals, factory, taught)


def _in_domain(
    domain: str, totals: dict[str, Floats], factory: dict[str, Floats], taught: dict[str, Floats]
) -> Iterator[Prototype]:
    """Every class as this place changes it. Otherwise the classes with examples would attract everything there."""
    known = factory | taught
    vectors = np.stack(list(known.values()))
    if anchors := [label for label in totals if label in factory]:
        old, new = (np.stack([side[label] for label in anchors]) for side in (factory, totals))
        vectors = compensate(vectors, old, unit(new))
    for label, vector in zip(known, vectors, strict=True):
        if anchors or label in totals:
            yield Prototype(label, domain, unit(PRIOR_CLIPS * vector + totals.get(label, 0)))


def _likeness(count: int, total: Floats) -> float:
    """The mean cosine between a label's examples, from |sum|^2 = n + n (n - 1) cosine."""
    return float(total @ total - count) / (count * (count - 1)) if count > 1 else LONE_EXAMPLE_LIKENESS


def _pooled(tallies: list[Tally], label: str) -> tuple[int, Floats]:
    own = [tally for tally in tallies if tally.label == label]
    return sum(tally.count for tally in own), np.sum([tally.total for tally in own], 0)


def _gain(count: int, likeness: float) -> float:
    """The mean of a few examples misses the class's centre, which lowers every cosine to it by about this factor."""
    return min(math.sqrt(1 + (1 - likeness) / (likeness * count)), LARGEST_GAIN)
