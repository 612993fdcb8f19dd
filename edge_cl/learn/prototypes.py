"""From a bundle and the records to a bank. Nothing else decides what learning does to recognition."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from edge_cl.arrays import unit
from edge_cl.detect.bank import Bank, Origin, Prototype
from edge_cl.detect.segmenter import ALIKE
from edge_cl.learn.drift import compensate
from edge_cl.learn.records import ANYWHERE, BACKGROUND, Record, merged
from edge_cl.model.bundle import Bundle

PRIOR_CLIPS = 2  # what is known of a class counts as this many examples against new ones


def bank_of(bundle: Bundle, records: list[Record], for_clips: bool = False) -> Bank:
    """Noise alone says too little of a place to start an event, so its drift only helps to choose a clip's label."""
    prototypes = [Prototype("background", "", vector) for vector in bundle.backgrounds]
    prototypes += [Prototype("unknown", "", vector) for vector in bundle.unknowns]
    if not bundle.own_labels:
        for label, vectors in zip(bundle.labels, bundle.prototypes.swapaxes(0, 1), strict=True):
            distinct = {vector.tobytes(): vector for vector in vectors}  # a short row repeats
            prototypes += [Prototype("factory", label, vector) for vector in distinct.values()]
    noises = merged(record for record in records if record.label == BACKGROUND)
    prototypes += [Prototype("place", "", unit(record.total), record.domain) for record in noises]
    ignored = {record.label for record in records if record.kind == "ignored"}
    prototypes += [_prototype("ignored", record) for record in joined(r for r in records if r.kind == "ignored")]
    prototypes += [
        _prototype("onset", r) for r in joined(r for r in records if r.kind == "onset" and r.label in ignored)
    ]
    lessons = joined(record for record in records if record.kind == "heard" and not record.of_place)
    taught = [_prototype("taught", record) for record in lessons]
    means = unit(bundle.prototypes.sum(0)) * (not bundle.own_labels)  # its own scores are no directions
    known = [Prototype("factory", *pair) for pair in zip(bundle.labels, means, strict=True)]
    known += [one for one in taught if one.label not in bundle.labels]
    by_domain: dict[str, list[Record]] = defaultdict(list)
    for record in merged(record for record in records if record.kind in ("heard", "dry", "wet") and record.label):
        by_domain[record.domain].append(record)
    prototypes += [*taught, *_adapted(known, by_domain.pop(ANYWHERE, []))]
    sets = []
    for own in by_domain.values():
        if for_clips or any(record.kind == "heard" for record in own):
            sets.append(_shifted(known, own, bundle))
            prototypes += _adapted(sets[-1], own)
    return Bank(bundle, prototypes, sets)


def joined(lessons: Iterable[Record]) -> list[Record]:
    """Lessons of one name stay apart, like a home's two doorbells, unless they are of the same sound."""
    groups: dict[tuple[str, str, str], list[Record]] = defaultdict(list)
    for lesson in lessons:
        own = groups[lesson.key[:3]]
        at = next((at for at, other in enumerate(own) if other.offset == lesson.offset and alike(other, lesson)), None)
        if at is None:
            own.append(lesson)
        else:
            own[at] = replace(own[at], count=own[at].count + lesson.count, total=own[at].total + lesson.total)
    return [lesson for own in groups.values() for lesson in own]


def alike(one: Record, other: Record) -> bool:
    """Whether their means are about as near as two draws of one sound would be."""
    return float(unit(one.total).dot(unit(other.total))) >= math.sqrt(ALIKE) * centredness(one) * centredness(other)


def likeness(record: Record) -> float:
    """The mean cosine between a record's examples, from |sum|^2 = n + n (n - 1) cosine."""
    count = record.count
    return max(0, float(record.total @ record.total - count) / (count * (count - 1))) if count > 1 else ALIKE


def centredness(record: Record) -> float:
    """The cosine to expect between the mean of its few examples and the sound's true mean."""
    own = min(max(likeness(record), ALIKE / 2), 1)
    return math.sqrt(own / (own + (1 - own) / record.count))


def _prototype(origin: Origin, record: Record) -> Prototype:
    return Prototype(
        origin, record.label, unit(record.total), record.domain, record.count, likeness(record), record.offset
    )


def _adapted(known: list[Prototype], records: list[Record]) -> Iterator[Prototype]:
    """Each factory class of which the user gave examples, moved toward them."""
    priors = {one.label: one.vector for one in known if one.origin == "factory"}
    for record in records:
        if record.kind == "heard" and record.label in priors:
            yield _prototype("adapted", record)._replace(vector=unit(PRIOR_CLIPS * priors[record.label] + record.total))


def _shifted(known: list[Prototype], records: list[Record], bundle: Bundle) -> list[Prototype]:
    """Every sound as a domain changes it: first as replayed sounds moved there, then as labelled ones did.

    Without these, the classes with examples would attract everything in that domain.
    """
    vectors, numbers = np.stack([one.vector for one in known]), {label: n for n, label in enumerate(bundle.labels)}
    present = vectors.any(1, keepdims=True)
    dry, wet = ([unit(record.total) for record in records if record.kind == kind] for kind in ("dry", "wet"))
    if wet:
        vectors = compensate(vectors, np.stack(dry), np.stack(wet))
    if shown := [r for r in records if r.kind == "heard" and r.label in numbers and not bundle.own_labels]:
        # With no drift at all, the mean of a few clips would still lie off its class's.
        old = [vectors[numbers[record.label]] * centredness(record) for record in shown]
        vectors = compensate(vectors, np.stack(old), np.stack([unit(record.total) for record in shown]))
    return [
        one._replace(vector=vector, domain=records[0].domain, by_replay=bool(wet), by_labels=bool(shown))
        for one, vector in zip(known, vectors * present, strict=True)
    ]
