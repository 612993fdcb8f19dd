"""All that a device learns: counts and sums of embeddings, by kind, domain, label and lesson."""

from __future__ import annotations

import os
import time
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from edge_cl.arrays import Floats
from edge_cl.errors import EdgeError

ANYWHERE = ""  # the domain of a taught sound
BACKGROUND = ""  # the label of a place's own noise
LONGEST_NAME = 100
RANDOM_BITS = 28  # of a lesson's number; those above them count seconds

Kind = Literal[
    "heard",  # examples of a sound, or a place's noise
    "opening",  # a place's noise in the first windows of a stream, which are not yet full
    "ignored",  # examples of a sound that must raise no event
    "onset",  # how the examples of an ignored sound begin
    "dry",  # a drift anchor: a label's replayed sounds as they are
    "wet",  # and the same sounds over the place's noise
]
ANCHORS = ("dry", "wet")


@dataclass(frozen=True)
class Record:
    domain: str
    label: str
    count: int
    total: Floats  # the sum of `count` unit embeddings
    kind: Kind = "heard"
    lesson: int = 0  # the call that made it; a later one has a larger number
    offset: float = 0.0  # a threshold offset, which narrows the lesson

    @classmethod
    def of(cls, domain: str, label: str, embeddings: Sequence[Floats], kind: Kind = "heard") -> Record:
        return cls(domain, label, len(embeddings), np.asarray(np.sum(embeddings, 0), np.float32), kind)

    @property
    def key(self) -> tuple[str, str, str, int]:
        return self.kind, self.domain, self.label, self.lesson

    @property
    def of_place(self) -> bool:
        """A place's noise or drift anchor. An anchor belongs to its place, whatever label it was replayed from."""
        return self.label == BACKGROUND or self.kind in ANCHORS

    @property
    def name(self) -> str:
        """Of the place or the sound that it describes."""
        return self.domain if self.of_place else self.label


def summed(records: Iterable[Record]) -> list[Record]:
    """One record for each key, in the keys' order."""
    by_key: dict[tuple[str, str, str, int], Record] = {}
    for record in records:
        old = by_key.get(record.key)
        by_key[record.key] = (
            replace(old, count=old.count + record.count, total=old.total + record.total) if old else record
        )
    return [by_key[key] for key in sorted(by_key)]


def merged(records: Iterable[Record]) -> list[Record]:
    """One record for each kind, domain and label, across lessons."""
    return summed(replace(record, lesson=0) for record in records)


def next_lesson(records: Iterable[Record]) -> int:
    """Larger than any in `records`, even if the clock was set back, and unlike any other device's."""
    newest = max((record.lesson for record in records), default=0)
    seconds = max(int(time.time()), (newest >> RANDOM_BITS) + 1)
    return seconds << RANDOM_BITS | int.from_bytes(os.urandom(8)) % (1 << RANDOM_BITS)


def with_lesson(records: list[Record], learned: list[Record], factory_labels: Collection[str]) -> list[Record]:
    """Adds `learned` as one new lesson. A place's noise and anchors join its earlier ones, to keep the state small."""
    lesson = next_lesson(records)
    together = respelled([*records, *(replace(record, lesson=lesson) for record in learned)], factory_labels)
    first = {record.key[:3]: record.lesson for record in reversed(together) if record.of_place}
    return summed(replace(record, lesson=first.get(record.key[:3], record.lesson)) for record in together)


def without(records: list[Record], name: str, factory_labels: Collection[str]) -> list[Record]:
    """A sound that was new when it was enrolled in a place outlives that place, as a taught sound."""
    name, factory, first = folded(name), set(map(folded, factory_labels)), dict[str, int]()
    sounds = [record for record in records if not record.of_place and folded(record.label) != name]
    for record in sorted(sounds, key=lambda record: record.lesson):
        first.setdefault(folded(record.label), record.lesson)
    there = [record for record in sounds if folded(record.domain) == name]
    new = {folded(one.label) for one in there if one.lesson == first[folded(one.label)]} - factory
    elsewhere = [record for record in records if name not in (folded(record.domain), folded(record.name))]
    return summed([*elsewhere, *(replace(one, domain=ANYWHERE) for one in there if folded(one.label) in new)])


def complete(records: list[Record]) -> list[Record]:
    """Without those that mean nothing alone: one half of a drift anchor, or the onset of no sound."""
    partners = {"dry": ("wet",), "wet": ("dry",), "onset": ("ignored",)}
    keys = {record.key for record in records}
    return [one for one in records if any((kind, *one.key[1:]) in keys for kind in partners.get(one.kind, [one.kind]))]


def overview(records: list[Record], hop_s: float) -> dict[str, Any]:
    """What was learned, by name, as `status` shows it."""
    domains: dict[str, dict[str, Any]] = {}
    records = merged(records)
    for record in (record for record in records if record.kind == "heard"):
        domain = domains.setdefault(record.domain, {"background_s": 0.0, "examples": {}})
        if record.label == BACKGROUND:
            domain["background_s"] = round(record.count * hop_s, 2)
        else:
            domain["examples"][record.label] = record.count
    return {
        "taught": domains.pop(ANYWHERE, {}).get("examples", {}),
        "ignored": {record.label: record.count for record in records if record.kind == "ignored"},
        "domains": domains,
    }


def taught_labels(records: list[Record], factory_labels: Collection[str]) -> set[str]:
    """The sounds that were taught, and those that were new in a place."""
    heard = (record for record in records if record.kind == "heard" and not record.of_place)
    return {one.label for one in heard if one.domain == ANYWHERE or one.label not in factory_labels}


def clean_name(name: str) -> str:
    """The stored form of a sound's or a domain's name. macOS spells folder names in another Unicode form."""
    cleaned = unicodedata.normalize("NFC", name).strip()
    unprintable = any(unicodedata.category(letter) in ("Cc", "Cs", "Zl", "Zp") for letter in cleaned)
    if unprintable or not 0 < len(cleaned) <= LONGEST_NAME:
        raise EdgeError(f"{name[:LONGEST_NAME]!r} cannot be a name; use 1 to {LONGEST_NAME} printable characters")
    return cleaned


def folded(name: str) -> str:
    """What all spellings of a name share: Unicode's caseless form."""
    return unicodedata.normalize("NFD", unicodedata.normalize("NFD", name).casefold())


def spelling(name: str, known: Collection[str]) -> str:
    """As `known` has it, if it has."""
    wanted = folded(name)
    return name if name in known else next((other for other in known if folded(other) == wanted), name)


def respelled(records: list[Record], factory_labels: Collection[str]) -> list[Record]:
    """With one spelling for each name: the factory's, or else that of its first lesson."""
    labels, domains = {folded(label): label for label in factory_labels}, dict[str, str]()

    def spelled(record: Record) -> Record:
        domain, label = domains.setdefault(folded(record.domain), record.domain), record.label
        if not record.of_place and label not in factory_labels:
            label = labels.setdefault(folded(label), label)
        return record if (domain, label) == record.key[1:3] else replace(record, domain=domain, label=label)

    return summed(map(spelled, sorted(records, key=lambda record: record.lesson)))


def check_namespace(records: list[Record], learned: list[Record]) -> None:
    """The user's domains, sounds and ignored sounds share one namespace. A model's labels come and go, so are free."""
    earlier = _clashes(records)
    if new := sorted(_clashes([*records, *learned]) - earlier):
        name, both = new[0]
        typed = spelling(name, [name for record in learned for name in (record.domain, record.label)])
        raise EdgeError(f"'{typed}' cannot name both {both}; choose another name")


def _clashes(records: list[Record]) -> set[tuple[str, str]]:
    domains = {folded(one.domain) for one in records} - {ANYWHERE}
    sounds, ignored = ({folded(one.label) for one in records if one.kind == kind} for kind in ("heard", "ignored"))
    clashes = {
        "a sound and a domain": sounds & domains,
        "a sound and an ignored sound": sounds & ignored,
        "an ignored sound and a domain": ignored & domains,
    }
    return {(name, both) for both, names in clashes.items() for name in names}
