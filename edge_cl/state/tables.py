"""The state's SQLite tables. Reading gives whatever is sound, and names what is not."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from edge_cl.errors import EdgeError
from edge_cl.learn.records import complete, summed
from edge_cl.state import rows
from edge_cl.state.rows import UNNAMED, Row, Saved

if TYPE_CHECKING:
    from sqlite3 import Connection

FORMAT_VERSION = 3
HEAD = "model TEXT, custom INTEGER, lost TEXT, records INTEGER, checksum INTEGER"
RECORD = (
    "kind TEXT, domain TEXT, label TEXT, lesson INTEGER, count INTEGER, threshold_offset REAL, total BLOB, "
    "checksum INTEGER"
)
TABLES = {
    "state": HEAD,
    "records": f"{RECORD}, PRIMARY KEY (kind, domain, label, lesson)",
    "changes": f"number INTEGER PRIMARY KEY, description TEXT, {HEAD}",
    "replaced": f"change INTEGER, {RECORD}",
}
FORMAT_2_TABLES = {
    "model": "id",
    "tallies": "kind, domain, label, count, total",
    "changes": "number, description, earlier_model",
    "replaced": "change, kind, domain, label, count, total",
}
DAMAGE = ("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_TOOBIG", "SQLITE_ERROR")  # the last: no such table or column


class Change(NamedTuple):
    number: int
    description: str
    earlier: Saved  # with only the records that the change replaced; a count of 0 says that there was none


class Contents(NamedTuple):
    saved: Saved = Saved()
    history: list[Change] = []  # the newest first  # noqa: RUF012


def version(database: Connection) -> int:
    """0 for an empty file, and -1 for one that is no database or has no likely version."""
    found, _ = _rows(database, "PRAGMA user_version")
    return int(found[0][0]) if found and 0 <= found[0][0] < 100 else -1


def read(database: Connection, copies: list[str], thorough: bool) -> Contents:
    """`copies` are the models in the folder, the newest first. Only a thorough reading has the history."""
    number = version(database)
    if number == 0 and not copies and _rows(database, "SELECT name FROM sqlite_master") == ([], True):
        return Contents()
    names = ["state", "records", *(["changes", "replaced"] * thorough)]
    found = _format_2(database) if number == 2 else {name: _table(database, name, TABLES[name]) for name in names}
    saved = _saved(found["state"][0], *found["records"], copies)
    if not thorough:
        return Contents(saved)
    history = list(_history(found["changes"][0], found["replaced"][0]))
    intact = all(whole for _, whole in found.values()) and len(history) == len(found["changes"][0])
    _rows(database, "PRAGMA writable_schema = RESET")  # a writer forgives less than a reader
    intact = intact and _rows(database, "PRAGMA integrity_check(1)")[0] == [("ok",)]
    return Contents(saved._replace(damaged=saved.damaged or not intact), history)


def write(database: Connection, before: Contents, after: Contents) -> None:
    """Only what differs, unless the file is new or of an earlier format."""
    if version(database) != FORMAT_VERSION or before.saved.damaged:
        before = Contents()
        for name in FORMAT_2_TABLES | TABLES:
            database.execute(f"DROP TABLE IF EXISTS {name}")
        for name, columns in TABLES.items():
            database.execute(f"CREATE TABLE {name} ({columns})")
        database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
    old, new = ({record.key: rows.row_of(record) for record in side.saved.records} for side in (before, after))
    changed = [row for key, row in new.items() if old.get(key) != row]
    if bad := [row for row in changed if not rows.record_of(row)]:
        raise EdgeError(f"the model gave no usable numbers for '{rows.name_in(bad[0])}', so nothing was changed")
    gone = old.keys() - new.keys()
    database.executemany("DELETE FROM records WHERE (kind, domain, label, lesson) = (?, ?, ?, ?)", gone)
    database.execute("DELETE FROM state")
    _insert(database, "records", changed)
    _insert(database, "state", [rows.sealed(*_head(after.saved))])
    had, has = ({change.number for change in side.history} for side in (before, after))
    for number in had - has:
        database.execute("DELETE FROM changes WHERE number = ?", (number,))
        database.execute("DELETE FROM replaced WHERE change = ?", (number,))
    for number, description, earlier in after.history:
        if number not in had:
            _insert(database, "changes", [rows.sealed(number, description, *_head(earlier))])
            _insert(database, "replaced", [(number, *rows.row_of(record)) for record in earlier.records])


def _insert(database: Connection, table: str, new: list[Row]) -> None:
    if new:
        database.executemany(f"REPLACE INTO {table} VALUES ({', '.join('?' * len(new[0]))})", new)


def _head(saved: Saved) -> Row:
    return saved.model, int(saved.custom), json.dumps(sorted(saved.lost)), len(saved.records)


def _saved(heads: list[Row], found: list[Row], whole: bool, copies: list[str]) -> Saved:
    """The head counts the records, since a damaged page can drop rows without any error."""
    read = [rows.record_of(row) for row in found]
    records = summed({record.key: record for record in read if record and record.count}.values())
    lost = {rows.name_in(row) for row, record in zip(found, read, strict=True) if not (record and record.count)}
    if not (heads and rows.is_intact(heads[0])):
        model = copies[0] if copies else ""
        kept = complete(records) if len(copies) == 1 else []  # or else they might be another model's
        return Saved(model, kept, rows.is_custom(model), frozenset({*lost, UNNAMED}), damaged=True)
    model, custom, earlier_lost, count, _ = heads[0]
    if len(records) + sum(not record for record in read) < count or not whole:
        lost.add(UNNAMED)
    all_lost = frozenset({*lost, *json.loads(earlier_lost)})
    return Saved(model, complete(records) if lost else records, bool(custom), all_lost, damaged=bool(lost))


def _history(changes: list[Row], replaced: list[Row]) -> Iterator[Change]:
    """The newest first, as far back as it is sound."""
    by_change = defaultdict(list)
    for row in replaced:
        by_change[row[0]].append(rows.record_of(row[1:]))
    for age, row in enumerate(reversed(changes)):
        number, description, model, custom, lost, count, _ = row
        records = [record for record in by_change[number] if record]
        if not rows.is_intact(row) or len(records) != count or number != changes[-1][0] - age:
            return
        yield Change(number, description, Saved(model, records, bool(custom), frozenset(json.loads(lost))))


def _format_2(database: Connection) -> dict[str, tuple[list[Row], bool]]:
    """Its tables as this format's. It had no lessons and no checksums."""
    (models, known), (tallies, whole), (changes, all_changes), (replaced, all_replaced) = (
        _table(database, name, columns) for name, columns in FORMAT_2_TABLES.items()
    )
    born = {row[1:4]: place for place, row in enumerate(replaced) if row[4] == 0}
    by_age = sorted([*tallies, *(row[1:] for row in replaced)], key=lambda row: born.get(row[:3], -1))
    lessons = rows.unsealed_lessons(by_age)
    custom = {model: int(rows.is_custom(model)) for *_, model in (*models, *changes, ("",))}

    def head(model: str, count: int, *first: object) -> Row:
        row = rows.sealed(*first, model, custom[model], "[]", count)
        return row if re.fullmatch("[0-9a-f]*", str(model)) else (*row[:-1], None)

    heads = [head(model, len(tallies)) for (model,) in models or [("",)] * (known and not tallies)]
    if not all(isinstance(number, int) and _is_text(description) for number, description, _ in changes):
        changes, all_changes = [], False
    sizes = {number: sum(row[0] == number for row in replaced) for number, *_ in changes}
    return {
        "state": (heads, known),
        "records": ([rows.upgraded(row, lessons) for row in tallies], whole),
        "changes": ([head(model, sizes[n], n, description) for n, description, model in changes], all_changes),
        "replaced": ([(row[0], *rows.upgraded(row[1:], lessons)) for row in replaced], all_replaced),
    }


def _is_text(value: object) -> bool:
    """Bytes that are no UTF-8 are read as surrogates."""
    return isinstance(value, str) and not re.search("[\udc80-\udcff]", value)


def _table(database: Connection, name: str, columns: str) -> tuple[list[Row], bool]:
    """Its rows, and whether they are all. A broken page stops a scan, so the rest is read from the other end."""
    names = [column.split()[0] for column in columns.partition(", PRIMARY KEY (")[0].split(",")]
    query = f"SELECT {', '.join(names)} FROM {name} ORDER BY rowid"
    found, whole = _rows(database, query)
    if not whole:
        found += reversed(_rows(database, f"{query} DESC")[0])
    return list(dict.fromkeys(found)), whole


def _rows(database: Connection, query: str) -> tuple[list[Row], bool]:
    """Those before any damage, and whether there was none. A lock or a refusal is no damage, and is raised."""
    import sqlite3

    found: list[Row] = []
    try:
        found.extend(database.execute(query))
    except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
        if not getattr(error, "sqlite_errorname", DAMAGE[0]).startswith(DAMAGE):
            raise
        return found, False
    return found, True
