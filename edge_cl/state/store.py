"""The state folder: one SQLite file of records and their history, and the bundles that they belong to."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from edge_cl.errors import EdgeError
from edge_cl.learn.records import Kind, Record, without
from edge_cl.model.bundle import EMBEDDED, Bundle, load_bundle

if TYPE_CHECKING:
    from sqlite3 import Connection

FORMAT_VERSION = 2
COLUMNS = "kind TEXT NOT NULL, domain TEXT NOT NULL, label TEXT NOT NULL, count INTEGER NOT NULL, total BLOB NOT NULL"
SCHEMA = (
    "DROP TABLE IF EXISTS tallies",  # format 1's, whose rows are written again
    "CREATE TABLE IF NOT EXISTS model (id TEXT NOT NULL)",
    f"CREATE TABLE tallies ({COLUMNS}, PRIMARY KEY (kind, domain, label))",
    "CREATE TABLE changes (number INTEGER PRIMARY KEY, description TEXT NOT NULL, earlier_model TEXT NOT NULL)",
    f"CREATE TABLE replaced (change INTEGER NOT NULL, {COLUMNS})",  # a count of 0: there was no such record
    f"PRAGMA user_version = {FORMAT_VERSION}",
)
MOST_CHANGES, MOST_REPLACED = 20, 3000  # the newest change is kept whatever its size


class Saved(NamedTuple):
    model: str = ""  # the id of the bundle that the records belong to
    records: list[Record] = []  # noqa: RUF012


class Store:
    """Reading writes nothing. Each change is one transaction, so processes can share a folder and die at any time."""

    def __init__(self, folder: str | os.PathLike[str] | None = None) -> None:
        if not (folder := folder or os.environ.get("EDGE_CL_STATE")):
            import platformdirs

            folder = platformdirs.user_data_path("edge-cl", appauthor=False)
        self.folder = Path(folder).expanduser()
        if self.folder.exists() and not self.folder.is_dir():
            raise EdgeError(f"the state {folder} is a file; give a folder")
        self._database = str(self.folder / "state.sqlite")

    def stamp(self) -> tuple[int, ...]:
        """Differs after every change, and costs one system call."""
        try:
            status = os.stat(self._database)
        except FileNotFoundError:
            return ()
        except OSError:
            return (-1,)  # reading will say why
        return status.st_ino, status.st_mtime_ns, status.st_size

    def read(self) -> Saved:
        if not self.stamp():
            return Saved()
        with self._transaction("DEFERRED") as database:
            return _read(database)

    def history(self) -> list[str]:
        """The changes that can be undone, the newest first."""
        if not self.stamp():
            return []
        with self._transaction("DEFERRED") as database:
            newest_first = "SELECT description FROM changes ORDER BY number DESC"
            return [row[0] for row in database.execute(newest_first)] if _version(database) > 1 else []

    def bundle_path(self, model: str) -> Path:
        """Where that model should be. Whoever loads it checks its id."""
        copies = (self.folder / f"model-{model}.bundle", self.folder / "model.bundle")  # the second is format 1's
        return next((path for path in copies if model and path.exists()), EMBEDDED)

    def change(self, description: str, bundle: Bundle, edit: Callable[[Saved], list[Record]]) -> None:
        """`edit` sees the state as it is now, and gives the records that it is to hold. They belong to `bundle`."""
        with self._writing() as (database, before):
            after = Saved(bundle.id, edit(before))
            self._keep(bundle)
            number = database.execute("INSERT INTO changes VALUES (NULL, ?, ?)", (description, before.model)).lastrowid
            replaced = [(number, *_row(record)) for record in _write(database, before, after)]
            database.executemany("INSERT INTO replaced VALUES (?, ?, ?, ?, ?, ?)", replaced)
            _trim_history(database)

    def undo(self) -> str:
        """Take back the newest change, and say what it was."""
        if not self.history():
            raise EdgeError("there is nothing to undo")
        with self._writing() as (database, before):
            newest = database.execute("SELECT * FROM changes ORDER BY number DESC").fetchone()
            if not newest:
                raise EdgeError("there is nothing to undo")
            number, description, model = newest
            rows = database.execute(
                "SELECT kind, domain, label, count, total FROM replaced WHERE change = ?", (number,)
            )
            records = {record.key: record for record in (*before.records, *map(_tally, rows))}
            _write(database, before, Saved(model, [record for record in records.values() if record.count]))
            _drop_changes(database, "= ?", number)
            return str(description)

    def forget(self, name: str) -> None:
        """Erase all under a name, and the history. An emptied state is tied to no model."""
        unknown = EdgeError(f"nothing was learned under the name '{name}'; see `edge-cl status`")
        if not self.stamp():
            raise unknown
        with self._writing() as (database, before):
            kept = without(before.records, name)
            if len(kept) == len(before.records):
                raise unknown
            _write(database, before, Saved(before.model if kept else "", kept))
            _drop_changes(database, "> ?", 0)

    def _keep(self, bundle: Bundle) -> None:
        path = self.folder / f"model-{bundle.id}.bundle"
        try:
            load_bundle(path)
        except EdgeError:
            bundle.save(path)

    @contextmanager
    def _writing(self) -> Iterator[tuple[Connection, Saved]]:
        with self._transaction("IMMEDIATE") as database:
            saved = _read(database)
            if _version(database) < FORMAT_VERSION:
                for statement in SCHEMA:
                    database.execute(statement)
                _write(database, Saved(), saved)
            yield database, saved
        # Only after the commit, and under the lock, so that no other writer's new bundle is taken for a stray.
        with suppress(EdgeError), self._transaction("IMMEDIATE") as database:
            needed = database.execute("SELECT id FROM model UNION SELECT earlier_model FROM changes").fetchall()
            ours = f"model-{'[0-9a-f]' * 16}.bundle"
            for path in (*self.folder.glob(ours), *self.folder.glob(f"{ours}.*.partial")):
                if path.name not in {f"model-{model}.bundle" for (model,) in needed}:
                    path.unlink()

    @contextmanager
    def _transaction(self, mode: str) -> Iterator[Connection]:
        import sqlite3

        try:
            if not self.stamp():
                self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                os.close(os.open(self._database, os.O_CREAT | os.O_WRONLY, 0o600))
            with closing(sqlite3.connect(self._database, timeout=30, isolation_level=None)) as database:
                for setting in ("secure_delete = ON", "temp_store = MEMORY", "synchronous = EXTRA"):
                    database.execute(f"PRAGMA {setting}")
                database.execute(f"BEGIN {mode}")
                if _version(database) > FORMAT_VERSION:
                    raise EdgeError(f"the state {self.folder} comes from a newer edge-cl; upgrade this one")
                yield database
                database.execute("COMMIT")
        except (sqlite3.Error, OSError) as error:
            raise EdgeError(f"cannot use the state {self._database}: {error}") from error


def _version(database: Connection) -> int:
    return int(database.execute("PRAGMA user_version").fetchone()[0])


def _read(database: Connection) -> Saved:
    version = _version(database)
    if not version or not (model := database.execute("SELECT id FROM model").fetchone()):
        return Saved()
    kind = "kind" if version > 1 else "'heard'"
    rows = database.execute(f"SELECT {kind}, domain, label, count, total FROM tallies ORDER BY 1, 2, 3")
    return Saved(model[0], list(map(_tally, rows)))


def _write(database: Connection, before: Saved, after: Saved) -> list[Record]:
    """Writes only what differs, and gives the records that would put it back."""
    old, new = ({record.key: record for record in side.records} for side in (before, after))
    changed = [record for key, record in new.items() if key not in old or _row(old[key]) != _row(record)]
    gone = sorted(old.keys() - new.keys())
    database.executemany("DELETE FROM tallies WHERE (kind, domain, label) = (?, ?, ?)", gone)
    database.executemany("REPLACE INTO tallies VALUES (?, ?, ?, ?, ?)", map(_row, changed))
    database.execute("DELETE FROM model")
    database.execute("INSERT INTO model SELECT ? WHERE ? != ''", (after.model, after.model))
    absent = [Record(one.domain, one.label, 0, np.zeros(0), one.kind) for one in changed if one.key not in old]
    return [*absent, *(old[key] for key in (*gone, *(one.key for one in changed)) if key in old)]


def _trim_history(database: Connection) -> None:
    sizes = (
        "SELECT number, (SELECT COUNT(*) FROM replaced WHERE change = number AND count) FROM changes ORDER BY 1 DESC"
    )
    total = 0
    for age, (number, size) in enumerate(database.execute(sizes).fetchall()):
        total += size
        if age >= MOST_CHANGES or (age and total > MOST_REPLACED):
            _drop_changes(database, "<= ?", number)
            return


def _drop_changes(database: Connection, comparison: str, number: int) -> None:
    database.execute(f"DELETE FROM changes WHERE number {comparison}", (number,))
    database.execute(f"DELETE FROM replaced WHERE change {comparison}", (number,))


def _row(record: Record) -> tuple[str, str, str, int, bytes]:
    return *record.key, record.count, record.total.astype("<f4").tobytes()


def _tally(row: tuple[Kind, str, str, int, bytes]) -> Record:
    kind, domain, label, count, total = row
    return Record(domain, label, count, np.frombuffer(total, "<f4"), kind)
