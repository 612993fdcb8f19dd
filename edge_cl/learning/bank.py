"""The multi-prototype nearest-class-mean bank (LeJEPa, eq. 20-22), laid out so that a hop costs few calls."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from edge_cl.arrays import Floats
from edge_cl.learning.knowledge import ANYWHERE, BACKGROUND, Tally
from edge_cl.learning.prototypes import Prototype, Prototypes
from edge_cl.model.bundle import Bundle

PLACE_SLACK = 0.15  # a place is recognised even if one of the factory's kinds of noise is nearer by this much
ABSENT = -2.0  # less than any similarity


class Match(NamedTuple):
    similarities: Floats  # of each class: that of its nearest prototype
    leader: int
    nearest: Floats  # the direction of the leader's nearest prototype
    domain: str  # the place that the embedding points to, if any
    route: int  # whose set of shifted prototypes was scored


class _Rows:
    """Prototypes as one matrix."""

    def __init__(self, prototypes: list[Prototype]) -> None:
        self.domains = [prototype.domain for prototype in prototypes]
        self.handicaps = np.array([prototype.handicap for prototype in prototypes], np.float32)
        self.matrix = np.array([prototype.gain * prototype.vector for prototype in prototypes], np.float32)
        self.lengths = np.linalg.norm(self.matrix, axis=1) + 1e-12


class Bank:
    """Classes are numbered as in `labels`. Then come the background, all ignored sounds, and all their onsets."""

    def __init__(self, bundle: Bundle, tallies: list[Tally]) -> None:
        prototypes = Prototypes(bundle, tallies)
        self.labels, self.first_taught = prototypes.labels, len(bundle.labels)
        self.background, self.ignored, self.onset = range(len(self.labels), len(self.labels) + 3)
        numbers: Mapping[str, int] = {label: number for number, label in enumerate(self.labels)}
        sounds, self._routes = list(prototypes.everywhere()), []
        for _, shifted, examples in prototypes.places():
            self._routes.append(_Rows(shifted))
            sounds += examples
        sounds.sort(key=lambda prototype: numbers[prototype.label])
        noises = [Prototype(BACKGROUND, ANYWHERE, vector) for vector in bundle.backgrounds]
        none = [Prototype("", ANYWHERE, 0 * noises[0].vector, handicap=-ABSENT)]
        rest = [noises + prototypes.noises, prototypes.ignored or none, prototypes.onsets or none]
        self._rows = _Rows([*sounds, *(prototype for group in rest for prototype in group)])
        self._may_lead = slice(-len(rest[-1]))
        sizes = [*np.bincount([numbers[p.label] for p in sounds]), *map(len, rest)]
        self._first_rows = np.cumsum([0, *sizes[:-1]])
        self._class_of = np.repeat(range(len(sizes)), sizes).tolist()
        self._places = slice(len(sounds) + len(noises), len(sounds) + len(noises) + len(prototypes.noises))
        if self._routes:
            # [classes, domains, embedding], which the routes then share, so that it is in memory once.
            self._by_class = np.stack([route.matrix for route in self._routes], 1)
            for number, route in enumerate(self._routes):
                route.matrix = self._by_class[:, number]

    def match(self, embedding: Floats, stands_out: bool = False, route: int | None = None) -> Match:
        """Of the domains' shifted sets only one is scored: that whose version of the best class is nearest.

        What `stands_out` from the quiet before it cannot be a place's own noise, whatever ran during enrolment.
        """
        rows = self._rows
        by_row = rows.matrix.dot(embedding) - rows.handicaps
        if stands_out:
            by_row[self._places] = ABSENT
        similarities, row = np.maximum.reduceat(by_row, self._first_rows), int(by_row[self._may_lead].argmax())
        leader, best = self._class_of[row], by_row.item(row)
        if self._routes:
            if route is None:
                route = int(self._by_class[similarities[: self.background].argmax()].dot(embedding).argmax())
            shifted = self._routes[route].matrix.dot(embedding) - self._routes[route].handicaps
            np.maximum(similarities[: self.background], shifted, out=similarities[: self.background])
            if shifted.item(number := int(shifted.argmax())) > best:
                rows, row, leader = self._routes[route], number, number
        domain = rows.domains[row] if rows is self._rows else ANYWHERE
        if leader == self.background and len(places := by_row[self._places]) and places.max() >= best - PLACE_SLACK:
            domain = rows.domains[self._places.start + places.argmax()]
        return Match(similarities, leader, rows.matrix[row] / rows.lengths.item(row), domain, route or 0)
