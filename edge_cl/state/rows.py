"""What a state holds, and its form as rows that end in a checksum. The state's file and backups share both."""

from __future__ import annotations

import json
import math
import zlib
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, get_args

import numpy as np

from edge_cl.errors import EdgeError
from edge_cl.learn.records import ANCHORS, Kind, Record, clean_name, folded
from edge_cl.model.bundle import EMBEDDED, load_bundle

Row = tuple[Any, ...]
UNNAMED = ""  # among the lost names: one that cannot be read any more
UNSEALED_EMBEDDED = "bc1a07576e2dd507"  # the embedded model of the release that wrote state 2 and backup 1
_AS_JSON = json.JSONEncoder(default=zlib.crc32).encode


class Saved(NamedTuple):
    model: str = ""  # the id of the bundle that the device runs, and that the records belong to
    records: list[Record] = []  # noqa: RUF012
    custom: bool = False  # the model is the user's own, and not one that came with the package
    lost: frozenset[str] = frozenset()  # the names of which damage has destroyed a record
    damaged: bool = False  # the file is, and the next change writes a new one


def is_custom(model: str) -> bool:
    """For a model that a state is adopting. Once the package is upgraded, only the state can tell."""
    return model not in ("", UNSEALED_EMBEDDED) and model != load_bundle(EMBEDDED).id


def sealed(*fields: Any) -> Row:
    """With the CRC-32 of the fields as a JSON list, where bytes stand as their own CRC-32."""
    return *fields, zlib.crc32(_AS_JSON(fields).encode())


def is_intact(row: Row) -> bool:
    return sealed(*row[:-1]) == row


def row_of(record: Record) -> Row:
    offset = float(record.offset) + 0.0  # SQLite keeps no negative zero
    return sealed(*record.key, int(record.count), offset, record.total.astype("<f4").tobytes())


def record_of(row: Row) -> Record | None:
    """None if the row is damaged. A count of 0 says that there is no such record."""
    if not is_intact(row):
        return None
    kind, domain, label, lesson, count, offset, total, _ = row
    numbers = all(type(number) is int and 0 <= number < 2**62 for number in (lesson, count))
    named = all(name == "" or _is_name(name) for name in (domain, label))
    if not (numbers and named and kind in get_args(Kind) and isinstance(total, bytes) and len(total) % 4 == 0):
        return None
    values = np.frombuffer(total, "<f4")
    # No sum of unit vectors is larger, and NaN fails too. That is all that can be checked of an unsealed format.
    possible = (np.abs(values) <= 2 * count).all() and bool(count) == bool(total)
    if not (possible and isinstance(offset, float) and math.isfinite(offset)):
        return None
    return Record(domain, label, count, values, kind, lesson, offset)


def name_in(row: Row) -> str:
    """Of the place or the sound that a damaged row was about."""
    kind, domain, label = row[:3]
    name = domain if kind in ANCHORS or not label else label
    return name if _is_name(name) else UNNAMED


def unsealed_lessons(rows: Iterable[Row]) -> dict[Row, int]:
    """The lesson of each domain and label in an unsealed format's rows, which are given the oldest first.

    It is 0, but those formats told `Bell` from `bell`, and a later spelling is a later lesson.
    """
    first: dict[str, str] = {}
    lessons: dict[Row, int] = {}
    for kind, domain, label, *_ in rows:
        names = [str(domain)] if kind in ANCHORS else [str(domain), str(label)]
        respelled = [name for name in names if first.setdefault(folded(name), name) != name]
        lessons.setdefault((domain, label), len(lessons) + 1 if respelled else 0)
    return lessons


def upgraded(row: Sequence[Any], lessons: dict[Row, int]) -> Row:
    kind, domain, label, count, total = row
    return sealed(kind, domain, label, lessons[domain, label], count, 0.0, total)


@lru_cache(1024)
def _is_name(name: object) -> bool:
    try:
        return isinstance(name, str) and clean_name(name) == name
    except EdgeError:
        return False
