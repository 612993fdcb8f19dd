"""The multi-prototype nearest-class-mean bank (LeJEPa, eq. 20-22), laid out so that a hop costs few calls."""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from edge_cl.arrays import Floats
from edge_cl.learn.prototypes import Prototype, Prototypes
from edge_cl.learn.records import ANYWHERE, BACKGROUND, Record
from edge_cl.model.bundle import Bundle

PLACE_SLACK = 0.15  # a place is recognised even if one of the factory's kinds of noise is nearer by this much
KEPT_OVERLAPS = 512
ABSENT = -2.0  # less than any similarity


class Match(NamedTuple):
    similarities: Floats  # of each class: that of its nearest prototype
    leader: int
    domain: str  # the place that the embedding points to, if any
    # What `Bank.remainders` needs:
    by_row: Floats
    route: int  # whose set of shifted prototypes was scored
    shifted: Floats | None
    nearest: tuple[_Rows, int]  # the leader's nearest prototype


class _Rows:
    """Prototypes as one matrix."""

    def __init__(self, prototypes: list[Prototype]) -> None:
        self.domains = [prototype.domain for prototype in prototypes]
        self.handicaps = np.array([prototype.handicap for prototype in prototypes], np.float32)
        self.matrix = np.array([prototype.gain * prototype.vector for prototype in prototypes], np.float32)


class Bank:
    """Classes are numbered as in `labels`. Then come the background, all ignored sounds, and all their onsets."""

    def __init__(self, bundle: Bundle, records: list[Record]) -> None:
        prototypes = Prototypes(bundle, records)
        self.labels, self.first_taught = prototypes.labels, len(bundle.labels)
        self.own_labels = bundle.own_labels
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
        self._overlaps = lru_cache(KEPT_OVERLAPS)(self._overlaps_of)
        if self._routes:
            # [classes, domains, embedding], which the routes then share, so that it is in memory once.
            self._by_class = np.stack([route.matrix for route in self._routes], 1)
            for number, route in enumerate(self._routes):
                route.matrix = self._by_class[:, number]

    def match(self, embedding: Floats, stands_out: bool = False) -> Match:
        """Of the domains' shifted sets only one is scored: that whose version of the best class is nearest.

        What `stands_out` from the quiet before it cannot be a place's own noise, whatever ran during enrolment.
        """
        rows, route, shifted = self._rows, 0, None
        by_row = rows.matrix.dot(embedding)
        by_row -= rows.handicaps
        if stands_out:
            by_row[self._places] = ABSENT
        similarities, row = np.maximum.reduceat(by_row, self._first_rows), int(by_row[self._may_lead].argmax())
        leader, best = self._class_of[row], by_row.item(row)
        if self._routes:
            sounds = similarities[: self.background]
            route = int(self._by_class[sounds.argmax()].dot(embedding).argmax())
            shifted = self._routes[route].matrix.dot(embedding) - self._routes[route].handicaps
            np.maximum(sounds, shifted, out=sounds)
            if shifted.item(number := int(shifted.argmax())) > best:
                rows, row, leader = self._routes[route], number, number
        domain = rows.domains[row] if rows is self._rows else ANYWHERE
        if leader == self.background and len(places := by_row[self._places]):
            place = int(places.argmax())
            domain = rows.domains[self._places.start + place] if places.item(place) >= best - PLACE_SLACK else domain
        return Match(similarities, leader, domain, by_row, route, shifted, (rows, row))

    def remainders(self, match: Match) -> Floats:
        """The similarities once the direction of the leader's nearest prototype is taken out of the embedding."""
        rows, row = match.nearest
        own = match.by_row if rows is self._rows or match.shifted is None else match.shifted
        lead, (on_rows, on_route) = own.item(row) + rows.handicaps.item(row), self._overlaps(rows, row, match.route)
        remainders: Floats = np.maximum.reduceat(match.by_row - lead * on_rows, self._first_rows)
        if match.shifted is not None:
            sounds = remainders[: self.background]
            np.maximum(sounds, match.shifted - lead * on_route, out=sounds)
        return remainders

    def mistaken_for(self, match: Match) -> str:
        """The factory class that is most like the leader's nearest prototype."""
        on_rows, _ = self._overlaps(*match.nearest, match.route)
        return self.labels[np.maximum.reduceat(on_rows, self._first_rows)[: self.first_taught].argmax()]

    def _overlaps_of(self, rows: _Rows, row: int, route: int) -> tuple[Floats, Floats]:
        """What every similarity owes to a similarity of one with this prototype."""
        share = rows.matrix[row] / (rows.matrix[row].dot(rows.matrix[row]) + np.float32(1e-12))
        return self._rows.matrix.dot(share), self._routes[route].matrix.dot(share) if self._routes else share
