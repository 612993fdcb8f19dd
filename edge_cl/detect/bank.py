"""The multi-prototype nearest-class-mean bank (LeJEPa, eq. 20-22), laid out so that a hop costs few calls."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple, get_args

import numpy as np

from edge_cl.arrays import Floats
from edge_cl.detect.segmenter import ALIKE
from edge_cl.model.bundle import Bundle
from edge_cl.model.scorer import gains_and_biases

Origin = Literal[
    "factory",  # a class as the model came with it
    "adapted",  # a class's prototype joined by the user's examples of it
    "taught",  # the user's examples alone
    "ignored",
    "onset",  # how an ignored sound begins, which is when a false alarm is raised
    "place",  # a domain's own noise
    "background",  # the factory's kinds of noise
    "unknown",  # the factory's sounds that have no label
]
ORIGINS = get_args(Origin)
# The hypotheses that follow the labels, counted from the end.
IGNORED, PLACE, BACKGROUND, UNKNOWN = range(-4, 0)
UNLABELLED = {"ignored": IGNORED, "onset": IGNORED, "place": PLACE, "background": BACKGROUND, "unknown": UNKNOWN}
# Under this cosine an ignored sound does not count at all, so that many of them cannot add up to deafness.
IGNORED_FROM = 0.65
NEAREST_CLASS = -2  # among the traits
ABSENT = -1.0  # the similarity of a hypothesis with no prototype


class Prototype(NamedTuple):
    origin: Origin
    label: str
    vector: Floats
    domain: str = ""
    examples: int = 0  # how many of the user's it holds
    likeness: float = 0.0  # the mean cosine between them, if there are several
    offset: float = 0.0  # taken off its similarity
    by_replay: bool = False  # whether SDC has moved it as replayed sounds moved
    by_labels: bool = False  # and as labelled ones did

    @property
    def is_scaled(self) -> bool:
        """The factory's own prototypes are the yardstick, and keep their cosine."""
        return self.origin != "factory" or self.by_replay or self.by_labels


class Match(NamedTuple):
    similarities: Floats  # of each hypothesis: that of its nearest prototype
    by_row: Floats  # of the prototypes that are always scored
    route: int  # the first row of the shifted set that was scored, or 0
    by_shifted: Floats


class Bank:
    """A similarity is a cosine under the scale and bias that the scorer gives a prototype for its traits."""

    def __init__(self, bundle: Bundle, prototypes: list[Prototype], shifted: Sequence[list[Prototype]] = ()) -> None:
        """`shifted` has a set for each domain. All sets hold the same labels in one order, each at least once."""
        self.bundle, self.scorer, size = bundle, bundle.scorer, bundle.prototypes.shape[2]
        self.labels = [
            *bundle.labels,
            *sorted({p.label for p in prototypes if p.origin == "taught"} - {*bundle.labels}),
        ]
        self._numbers = {label: number for number, label in enumerate(self.labels)}
        self.companions = [self._numbers[label] for label in bundle.companions]
        count, present = len(self.labels) - IGNORED, set(map(self.number_of, prototypes))
        origins: list[Origin] = ["ignored", "place", "background", "unknown"]
        blanks = [Prototype("factory", label, np.zeros(size)) for label in self.labels]
        blanks += [Prototype(origin, "", np.zeros(size)) for origin in origins]
        rows = sorted([*prototypes, *(blanks[number] for number in set(range(count)) - present)], key=self.number_of)
        sets = [sorted(own, key=self.number_of) for own in shifted]
        self.prototypes = [*rows, *(prototype for own in sets for prototype in own)]
        self.vectors = np.array([prototype.vector for prototype in self.prototypes], np.float32)
        self.traits = self._traits()
        self._starts, self._set_starts = (self._starts_in(own, count) for own in (rows, sets[0] if sets else []))
        scales, biases = self._scales_and_biases()
        self._matrix, self._scales, self._biases = self.vectors * scales[:, None], scales, biases
        self._fixed = self._matrix[: len(rows)], biases[: len(rows)], np.array(self._starts[:-1])
        self._sets = self._matrix[len(rows) :].reshape(len(sets), len(sets[0]) if sets else 0, size)
        start, stop = self._starts[IGNORED - 1 : IGNORED + 1]
        self._ignored = slice(start * bool(self.vectors[start].any()), stop)
        # A move to this model may have widened it. A machine, whose takes are all alike, is known from any room.
        widened = np.array([min(one.offset, 0) - (one.likeness > ALIKE) for one in rows[start:stop]], np.float32)
        self._least = scales[start:stop] * (1 - (1 - IGNORED_FROM) / self.scorer.stretch + widened)

    def number_of(self, prototype: Prototype) -> int:
        """Of its hypothesis."""
        after = UNLABELLED.get(prototype.origin)
        return self._numbers[prototype.label] if after is None else len(self.labels) - IGNORED + after

    def match(self, embedding: Floats) -> Match:
        """Of the domains' shifted sets only one is scored: that whose version of the best class is nearest."""
        matrix, biases, starts = self._fixed
        by_row = matrix.dot(embedding)
        if self._ignored.start:
            own = by_row[self._ignored]
            own[own < self._least] = ABSENT
        by_row += biases
        similarities = np.maximum.reduceat(by_row, starts)
        if not len(self._sets):
            return Match(similarities, by_row, 0, by_row)
        sounds, size = similarities[:IGNORED], self._sets.shape[1]
        domain = int(self._sets[:, self._set_starts[sounds.argmax()]].dot(embedding).argmax())
        route = len(by_row) + domain * size
        by_shifted = self._sets[domain].dot(embedding) + self._biases[route : route + size]
        np.maximum(sounds, np.maximum.reduceat(by_shifted, self._set_starts[: len(sounds)]), out=sounds)
        return Match(similarities, by_row, route, by_shifted)

    def nearest(self, match: Match, number: int) -> int:
        """The row of the prototype that gave a hypothesis its similarity."""
        start, stop = self._starts[number : number + 2]
        row = start + int(match.by_row[start:stop].argmax()) if stop - start > 1 else start
        if match.by_row.item(row) >= match.similarities.item(number):
            return row
        start, stop = self._set_starts[number : number + 2]
        return match.route + start + int(match.by_shifted[start:stop].argmax())

    def cosine(self, row: int, similarity: float) -> float:
        """Back from a prototype's similarity."""
        return self.scorer.stretched(float(similarity - self._biases.item(row)) / float(self._scales.item(row)))

    def _starts_in(self, rows: list[Prototype], count: int) -> list[int]:
        return [int(at) for at in np.searchsorted([self.number_of(one) for one in rows], range(count + 1))]

    def _traits(self) -> Floats:
        """All that the scorer knows of each prototype. It never learns a label's name."""
        bundle, stretched, factory = self.bundle, self.scorer.stretched, set(self.bundle.labels)
        cosines = np.zeros((len(self.vectors), len(factory) + 1), np.float32)  # to each other factory class
        if not bundle.own_labels:
            cosines[:, : len(factory)] = np.max([self.vectors @ own.T for own in bundle.prototypes], 0)
        cosines[range(len(cosines)), [min(self.number_of(one), len(factory)) for one in self.prototypes]] = 0
        nearest_class, nearest_companion = (
            stretched(own.max(1, initial=0)).clip(0).tolist() for own in (cosines, cosines[:, self.companions])
        )
        traits = [
            [
                *(one.origin == origin for origin in ORIGINS),
                one.by_replay,
                one.by_labels,
                bool(one.domain),
                one.origin == "taught" and one.label in factory,
                one.examples and 1 / one.examples,
                one.examples > 1 and max(stretched(one.likeness), 0),
                to_class,
                to_companion,
            ]
            for one, to_class, to_companion in zip(self.prototypes, nearest_class, nearest_companion, strict=True)
        ]
        return np.array(traits, np.float32)

    def _scales_and_biases(self) -> tuple[Floats, Floats]:
        gains, biases = np.array(gains_and_biases(self.scorer.affine, self.traits)) * np.array(
            [one.is_scaled for one in self.prototypes]
        )
        # Whatever the model, a lesson must outbid the nearest class or noise for its own sound.
        noise = self.scorer.stretched((self.vectors @ self.bundle.backgrounds.T).max(1))
        lead = np.maximum(self.traits[:, NEAREST_CLASS], noise) - 1 - gains  # of that rival, with no bias
        lessons = np.array([one.origin in ("taught", "ignored", "onset") for one in self.prototypes])
        biases = np.where(lessons, np.maximum(biases, lead + (1 - ALIKE**2) * np.abs(lead)), biases)
        stretch, offsets = np.float32(self.scorer.stretch), np.array([one.offset for one in self.prototypes], "f4")
        biases = biases + (1 + gains) * (1 - stretch) - offsets
        return (1 + gains) * stretch, np.where(self.vectors.any(1), biases, np.float32(ABSENT))
