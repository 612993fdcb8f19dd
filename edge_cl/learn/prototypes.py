"""From a bundle and the records to prototypes. Nothing else decides what learning does to recognition."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from edge_cl.arrays import Floats, unit
from edge_cl.learn.drift import compensate
from edge_cl.learn.records import ANYWHERE, BACKGROUND, IGNORED, Record, merged
from edge_cl.model.bundle import Bundle

PRIOR_CLIPS, PLACE_PRIOR_CLIPS = 3, 1.5  # what is known of a class counts as this many examples against new ones
# One prototype competes with the best of the factory's five, so it gets a gain.
PLACE_GAIN, PLACE_EXAMPLE_GAIN, TAUGHT_GAIN = 1.15, 1.2, 1.15
LARGEST_FEW_SHOT_GAIN = 1.25
LEAST_HANDICAP, HANDICAP_PER_LIKENESS = 0.05, 0.32
LONE_EXAMPLE_LIKENESS = 0.6
# Those gains and handicaps suit a model in which clips of one class lie this far apart, as 1 - cosine, or further.
FULL_SPREAD = 0.69
REPLAY_REACH = 0.5
UNREACHABLE = 3.0  # as a handicap
FEW_CLIPS_COSINE = 0.7  # between the mean of a place's few clips and their class's mean, where nothing has drifted


class Prototype(NamedTuple):
    """Its similarity to an embedding is `gain` times their cosine, less `handicap`."""

    label: str
    domain: str
    vector: Floats
    gain: float = 1.0
    handicap: float = 0.0


class Prototypes:
    def __init__(self, bundle: Bundle, records: list[Record]) -> None:
        self._bundle = bundle
        self._spread = min((1 - bundle.calibration.likeness) / FULL_SPREAD, 1)
        self._place_gain, self._example_gain = self._gain(PLACE_GAIN), self._gain(PLACE_EXAMPLE_GAIN)
        self._factory = dict(zip(bundle.labels, unit(bundle.prototypes.sum(0)), strict=True))
        own = (t for t in records if t.kind == "heard" and t.label not in (BACKGROUND, *self._factory))
        self.taught = [self._few(record) for record in merged(replace(record, domain=ANYWHERE) for record in own)]
        self.ignored, self.onsets = ([self._few(t) for t in records if t.kind == kind] for kind in IGNORED)
        self.labels = [*bundle.labels, *(prototype.label for prototype in self.taught)]
        self._by_domain: dict[str, dict[str, dict[str, Record]]] = defaultdict(lambda: defaultdict(dict))
        for record in records:
            if record.label != BACKGROUND:
                self._by_domain[record.domain][record.kind][record.label] = record
        # A place's examples hold its noise too, and must not outbid it.
        gains = {domain: self._example_gain for domain, kinds in self._by_domain.items() if kinds["heard"]}
        noises = (record for record in records if record.label == BACKGROUND)
        self.noises = [Prototype(BACKGROUND, t.domain, unit(t.total), gains.get(t.domain, 1.0)) for t in noises]

    def everywhere(self) -> Iterator[Prototype]:
        """The sounds' prototypes that are scored wherever the device is."""
        for vectors in self._bundle.prototypes:
            yield from (Prototype(label, ANYWHERE, v) for label, v in zip(self._factory, vectors, strict=True))
        yield from self.taught
        for label, record in self._by_domain[ANYWHERE]["heard"].items():
            if label in self._factory:
                yield Prototype(label, ANYWHERE, unit(PRIOR_CLIPS * self._factory[label] + record.total))
                yield self._few(record)  # examples unlike their class, such as a correction, claim their own repeats

    def places(self) -> Iterator[tuple[str, list[Prototype], list[Prototype]]]:
        """For each domain: every sound as that place changes it, and the sounds of which it gave examples.

        Without the first, the classes with examples would attract everything there.
        """
        unmoved = UNREACHABLE * self._bundle.own_labels  # scores do not drift
        known = [Prototype(label, ANYWHERE, vector, handicap=unmoved) for label, vector in self._factory.items()]
        known += self.taught
        for domain in sorted(self._by_domain.keys() - {ANYWHERE}):
            kinds = self._by_domain[domain]
            vectors = self._shifted(np.stack([prototype.vector for prototype in known]), kinds)
            shifted = [
                one._replace(domain=domain, vector=vector, gain=max(one.gain, self._place_gain))
                for one, vector in zip(known, vectors, strict=True)
            ]
            examples = [
                one._replace(
                    vector=unit(PLACE_PRIOR_CLIPS * one.vector + record.total),
                    gain=max(one.gain, self._example_gain),
                    handicap=0 if one.label in self._factory else one.handicap,
                )
                for one in shifted
                if (record := kinds["heard"].get(one.label))
            ]
            yield domain, shifted, examples

    def _shifted(self, vectors: Floats, kinds: dict[str, dict[str, Record]]) -> Floats:
        """First as the replayed sounds moved, then as the labelled ones moved from there."""
        if replayed := sorted(kinds["wet"]):
            dry, wet = (np.stack([unit(kinds[side][label].total) for label in replayed]) for side in ("dry", "wet"))
            vectors = compensate(vectors, dry, wet, REPLAY_REACH)
        if shown := [number for number, label in enumerate(self._factory) if label in kinds["heard"]]:
            new = np.stack([unit(kinds["heard"][self.labels[number]].total) for number in shown])
            vectors = compensate(vectors, FEW_CLIPS_COSINE * vectors[shown], new)
        return vectors

    def _few(self, record: Record) -> Prototype:
        """The mean of a few examples misses the sound's centre, which lowers every cosine to it: hence the gain.

        A sound whose examples were all alike, such as a beeper, has no claim to loose matches: hence the handicap.
        """
        usual = self._bundle.calibration.likeness
        off_centre = min(math.sqrt(1 + (1 - usual) / (usual * record.count)), LARGEST_FEW_SHOT_GAIN)
        handicap = self._spread * (LEAST_HANDICAP + HANDICAP_PER_LIKENESS * likeness(record))
        return Prototype(
            record.label, record.domain, unit(record.total), self._gain(TAUGHT_GAIN) * off_centre, handicap
        )

    def _gain(self, full: float) -> float:
        return 1 + self._spread * (full - 1)


def likeness(record: Record) -> float:
    """The mean cosine between a record's examples, from |sum|^2 = n + n (n - 1) cosine."""
    count = record.count
    return (
        max(0, float(record.total @ record.total - count) / (count * (count - 1)))
        if count > 1
        else LONE_EXAMPLE_LIKENESS
    )
