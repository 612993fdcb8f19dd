"""All that a device learns: counts and sums of embeddings, by kind, domain and label."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from edge_cl.arrays import Floats
from edge_cl.errors import EdgeError

ANYWHERE = ""  # the domain of a taught sound
BACKGROUND = ""  # the label of a place's own noise
LONGEST_NAME = 100

Kind = Literal[
    "heard",  # examples of a sound, or a place's noise
    "opening",  # a place's noise in the first windows of a stream, which are not yet full
    "ignored",  # examples of a sound that must raise no event
    "onset",  # and how they begin, which is when a false alarm is raised
    "dry",  # a drift anchor: a label's replayed sounds as they are
    "wet",  # and the same sounds over the place's noise
]
ANCHORS, IGNORED = ("dry", "wet"), ("ignored", "onset")


@dataclass(frozen=True)
class Record:
    domain: str
    label: str
    count: int
    total: Floats  # the sum of `count` unit embeddings
    kind: Kind = "heard"

    @classmethod
    def of(cls, domain: str, label: str, embeddings: Sequence[Floats], kind: Kind = "heard") -> Record:
        return cls(domain, label, len(embeddings), np.asarray(np.sum(embeddings, 0), np.float32), kind)

    @property
    def key(self) -> tuple[str, str, str]:
        return self.kind, self.domain, self.label


def merged(records: Iterable[Record]) -> list[Record]:
    """One record for each key, in the keys' order."""
    by_key: dict[tuple[str, str, str], Record] = {}
    for record in records:
        old = by_key.get(record.key)
        by_key[record.key] = (
            replace(old, count=old.count + record.count, total=old.total + record.total) if old else record
        )
    return [by_key[key] for key in sorted(by_key)]


def without(records: list[Record], name: str) -> list[Record]:
    """An anchor belongs to its place, whatever label it was replayed from."""
    return [one for one in records if one.domain != name and (one.label != name or one.kind in ANCHORS)]


def overview(records: list[Record], hop_s: float) -> dict[str, Any]:
    """What was learned, by name, as `status` shows it."""
    domains: dict[str, dict[str, Any]] = {}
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


def clean_name(name: str) -> str:
    """The stored form of a sound's or a domain's name. macOS spells folder names in another Unicode form."""
    cleaned = unicodedata.normalize("NFC", name).strip()
    unprintable = any(unicodedata.category(letter) in ("Cc", "Cs", "Zl", "Zp") for letter in cleaned)
    if unprintable or not 0 < len(cleaned) <= LONGEST_NAME:
        raise EdgeError(f"{name[:LONGEST_NAME]!r} cannot be a name; use 1 to {LONGEST_NAME} printable characters")
    return cleaned


def check_namespace(records: list[Record], factory_labels: list[str]) -> None:
    """Domains, sounds and ignored sounds share one namespace."""
    domains = {one.domain for one in records} - {ANYWHERE}
    ignored = {one.label for one in records if one.kind in IGNORED}
    sounds = {*factory_labels, *(one.label for one in records if one.kind == "heard")}
    clashes = {
        "a sound and a domain": sounds & domains,
        "a sound and an ignored sound": sounds & ignored,
        "an ignored sound and a domain": ignored & domains,
    }
    for both, names in clashes.items():
        if names:
            raise EdgeError(f"'{min(names)}' cannot name both {both}; choose another name")
