"""All that a device learns: counts and sums of embeddings, by domain and label."""

from __future__ import annotations

import unicodedata
from dataclasses import dataclass

from edge_cl.arrays import Floats
from edge_cl.errors import EdgeError

ANYWHERE = ""  # the domain of a taught sound
BACKGROUND = ""  # the label of a place's own noise
LONGEST_NAME = 100


@dataclass(frozen=True)
class Tally:
    domain: str
    label: str
    count: int
    total: Floats  # the sum of `count` unit embeddings


def clean_name(name: str) -> str:
    """The stored form of a sound's or a domain's name. macOS spells folder names in another Unicode form."""
    cleaned = unicodedata.normalize("NFC", name).strip()
    unprintable = any(unicodedata.category(letter) in ("Cc", "Cs", "Zl", "Zp") for letter in cleaned)
    if unprintable or not 0 < len(cleaned) <= LONGEST_NAME:
        raise EdgeError(f"{name[:LONGEST_NAME]!r} cannot be a name; use 1 to {LONGEST_NAME} printable characters")
    return cleaned


def check_namespace(tallies: list[Tally], factory_labels: list[str]) -> None:
    """Domains and sounds share one namespace."""
    domains = {tally.domain for tally in tallies} - {ANYWHERE}
    if clashes := domains & {*factory_labels, *(tally.label for tally in tallies)}:
        raise EdgeError(f"'{min(clashes)}' cannot name both a sound and a domain; choose another name")
