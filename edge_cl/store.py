"""The state folder: one SQLite file of tallies, and a copy of the bundle that they belong to."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from edge_cl.errors import EdgeError
from edge_cl.learning.knowledge import Tally, check_namespace
from edge_cl.model.bundle import Bundle

if TYPE_CHECKING:
    from sqlite3 import Connection

FORMAT_VERSION = 1
SCHEMA = (
    "CREATE TABLE model (id TEXT NOT NULL)",
    """CREATE TABLE tallies (
        domain TEXT NOT NULL, label TEXT NOT NULL, count INTEGER NOT NULL, total BLOB NOT NULL,
        PRIMARY KEY (domain, label))""",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)


class Store:
    """Reading creates nothing. Each change is one transaction, so processes can share a folder."""

    def __init__(self, folder: Path | None) -> None:
        if folder is None:
            import platformdirs

            folder = platformdirs.user_data_path("edge-cl", appauthor=False)
        if folder.exists() and not folder.is_dir():
            raise EdgeError(f"the state {folder} is a file; give a folder")
        self.folder = folder
        self._database = folder / "state.sqlite"
        self._bundle = folder / "model.bundle"

    def own_bundle(self) -> Path | None:
        """The model that the state was learned with, if it has learned anything."""
        return self._bundle if self._bundle.exists() and self._model_id() else None

    def load(self, bundle: Bundle) -> list[Tally]:
        if not self._database.exists():
            return []
        with self._transaction("DEFERRED") as database:
            return self._tallies(database, bundle)

    def add(self, learned: list[Tally], bundle: Bundle) -> None:
        with self._transaction("IMMEDIATE") as database:
            known = {(tally.domain, tally.label): tally for tally in self._tallies(database, bundle)}
            check_namespace([*known.values(), *learned], bundle.labels)
            if not _version(database):
                for statement in SCHEMA:
                    database.execute(statement)
            if not known:
                database.execute("INSERT INTO model VALUES (?)", (bundle.id,))
            if not known or not self._bundle.exists():
                bundle.save(self._bundle)
            for tally in learned:
                old = known.get((tally.domain, tally.label))
                count, total = (old.count + tally.count, old.total + tally.total) if old else (tally.count, tally.total)
                known[tally.domain, tally.label] = Tally(tally.domain, tally.label, count, total)
                row = (tally.domain, tally.label, count, total.astype("<f4").tobytes())
                database.execute("REPLACE INTO tallies VALUES (?, ?, ?, ?)", row)

    def remove(self, name: str) -> bool:
        """Erase a domain, or all that was learned of a sound. An emptied state is tied to no model."""
        if not self._model_id():
            return False
        with self._transaction("IMMEDIATE") as database:
            removed = database.execute("DELETE FROM tallies WHERE ? IN (domain, label)", (name,)).rowcount
            database.execute("DELETE FROM model WHERE NOT EXISTS (SELECT 1 FROM tallies)")
            return removed > 0

    def _model_id(self) -> str | None:
        if not self._database.exists():
            return None
        with self._transaction("DEFERRED") as database:
            return _model_id(database)

    def _tallies(self, database: Connection, bundle: Bundle) -> list[Tally]:
        model_id = _model_id(database)
        if model_id is None:
            return []
        if model_id != bundle.id:
            raise EdgeError(
                f"the state {self.folder} was learned with model {model_id}, not {bundle.id}; "
                "use that model, or another --state"
            )
        rows = database.execute("SELECT domain, label, count, total FROM tallies ORDER BY domain, label")
        return [Tally(domain, label, count, np.frombuffer(total, "<f4")) for domain, label, count, total in rows]

    @contextmanager
    def _transaction(self, mode: str) -> Iterator[Connection]:
        import sqlite3

        try:
            if not self._database.exists():
                self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                os.close(os.open(self._database, os.O_CREAT | os.O_WRONLY, 0o600))
            with closing(sqlite3.connect(self._database, timeout=30, isolation_level=None)) as database:
                database.execute("PRAGMA secure_delete = ON")
                database.execute(f"BEGIN {mode}")
                if _version(database) > FORMAT_VERSION:
                    raise EdgeError(f"the state {self.folder} comes from a newer edge-cl; upgrade this one")
                yield database
                database.execute("COMMIT")
        except (sqlite3.Error, OSError) as error:
            raise EdgeError(f"cannot use the state {self._database}: {error}") from error


def _version(database: Connection) -> int:
    return int(database.execute("PRAGMA user_version").fetchone()[0])


def _model_id(database: Connection) -> str | None:
    row = database.execute("SELECT id FROM model").fetchone() if _version(database) else None
    return str(row[0]) if row else None
