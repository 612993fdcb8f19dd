"""The state folder: one SQLite file of records and their history, and the bundles that they belong to."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from edge_cl.disk import locked, write_whole
from edge_cl.errors import EdgeError
from edge_cl.learn.records import Record, complete, folded, summed, without
from edge_cl.model.bundle import EMBEDDED, Bundle, load_bundle
from edge_cl.state import tables
from edge_cl.state.journal import rolled_back
from edge_cl.state.rows import UNNAMED, Saved, is_custom, row_of
from edge_cl.state.tables import Change, Contents

if TYPE_CHECKING:
    from sqlite3 import Connection

MOST_CHANGES, MOST_REPLACED = 20, 3000  # the newest change is kept whatever its size
COPIES = f"model-{'[0-9a-f]' * 16}.bundle"


class Store:
    """Reading writes nothing. Each change is one transaction, so processes can share a folder and die at any time."""

    def __init__(self, folder: str | os.PathLike[str] | None = None) -> None:
        if not (folder := folder or os.environ.get("EDGE_CL_STATE")):
            import platformdirs

            folder = platformdirs.user_data_path("edge-cl", appauthor=False)
        self.folder = Path(folder).expanduser()
        if self.folder.exists() and not self.folder.is_dir():
            raise EdgeError(f"the state {folder} is a file; give a folder")
        self.database = self.folder / "state.sqlite"
        self._journal, self._set_aside = (self.folder / f"state.sqlite{end}" for end in ("-journal", ".damaged"))

    def read(self) -> Saved:
        return self._contents(thorough=False).saved

    def history(self) -> list[str]:
        """The changes that can be undone, the newest first."""
        return [change.description for change in self._contents().history]

    def copy_path(self, model: str) -> Path:
        return self.folder / f"model-{model}.bundle"

    def copy(self, model: str) -> Bundle | None:
        """The folder's copy of a model, unless it is missing or damaged."""
        return _bundle_in(self.copy_path(model), model)

    def bundle(self, model: str) -> Bundle | None:
        """From the copy, or else from the package if that has the same."""
        return self.copy(model) or _bundle_in(EMBEDDED, model)

    def keep(self, bundle: Bundle) -> None:
        if not self.copy(bundle.id):
            with self._in_our_words():
                bundle.save(self.copy_path(bundle.id))

    def missing(self, model: str) -> str:
        return (
            f"the state's model {self.copy_path(model)} is missing or damaged; "
            "put it back with `edge-cl update BUNDLE`, or `edge-cl restore` a backup"
        )

    def losses(self, saved: Saved) -> tuple[str, ...]:
        """A sentence on what damage has destroyed, if anything."""
        if not saved.lost:
            return ()
        parts = [f"a lesson of '{name}'" for name in sorted(saved.lost - {UNNAMED})]
        parts += ["lessons whose names cannot be read"] * (UNNAMED in saved.lost)
        return (
            f"Damage to the state {self.folder} has destroyed {', '.join(parts)}; `edge-cl restore` a backup, "
            "teach again, or accept the loss with `edge-cl forget --damaged`.",
        )

    def change(self, description: str, bundle: Bundle, edit: Callable[[Saved], list[Record]]) -> None:
        """`edit` sees the state as it is now, and gives the records that it is to hold. They belong to `bundle`."""

        def changed(before: Saved) -> Saved:
            records, earlier = edit(before), {record.key for record in before.records}
            relearned = {folded(record.name) for record in records if record.key not in earlier}
            custom = before.custom if bundle.id == before.model else is_custom(bundle.id)
            return Saved(bundle.id, records, custom, frozenset(n for n in before.lost if folded(n) not in relearned))

        self._record(description, bundle, changed)

    def restore(self, bundle: Bundle, saved: Saved) -> None:
        self._record("restore", bundle, lambda _: saved)

    def undo(self) -> str:
        """Take back the newest change, and say what it was."""

        def undone(before: Contents) -> Contents:
            now, history = before
            if not history:
                raise EdgeError("there is nothing to undo" + "; the state's history is damaged" * now.damaged)
            earlier = history[0].earlier
            if earlier.model not in ("", now.model) and not self.bundle(earlier.model):
                raise EdgeError(f"undoing needs {self.copy_path(earlier.model)}, which is missing or damaged")
            by_key = {record.key: record for record in (*now.records, *earlier.records)}
            records = complete(summed(record for record in by_key.values() if record.count))
            return Contents(earlier._replace(records=records, lost=earlier.lost | now.lost), history[1:])

        if not self.database.exists():
            raise EdgeError("there is nothing to undo")
        return self._edit(undone)[0].history[0].description

    def forget(self, name: str) -> str:
        """Erase all under a name, and the history, and say what became of a place's sounds. The model stays."""

        def forgotten(before: Contents) -> Contents:
            saved = before.saved
            names = {*saved.lost, *(one.domain for one in saved.records), *(one.name for one in saved.records)}
            if folded(name) not in map(folded, names):
                raise EdgeError(f"nothing was learned under the name '{name}'; see `edge-cl status`")
            bundle = self.bundle(saved.model)
            records = without(saved.records, name, bundle.labels if bundle else ())
            lost = frozenset(other for other in saved.lost if folded(other) != folded(name))
            return Contents(saved._replace(records=records, lost=lost))

        forgotten(self._contents(thorough=False))  # a refusal creates no folder
        before, after = self._edit(forgotten, erasing=True)
        there = [one for one in before.saved.records if folded(one.domain) == folded(name) and not one.of_place]
        left = {(record.label, record.lesson) for record in after.saved.records if not record.domain}
        kept = {record.label for record in there if (record.label, record.lesson) in left}
        fates = {"Kept as taught sounds": kept, "Erased with it, its clips of": {one.label for one in there} - kept}
        return f"Forgot {name}." + "".join(f" {fate}: {', '.join(sorted(of))}." for fate, of in fates.items() if of)

    def forget_damaged(self) -> None:
        """Go on without what damage has destroyed. It erases the history too."""
        saved = self._contents().saved
        if not (saved.lost or saved.damaged or self._set_aside.exists()):
            raise EdgeError(f"nothing in the state {self.folder} is damaged")
        self._edit(lambda before: Contents(before.saved._replace(lost=frozenset())), erasing=True)

    def _record(self, description: str, bundle: Bundle, edit: Callable[[Saved], Saved]) -> None:
        def recorded(before: Contents) -> Contents:
            saved, history = before
            after = edit(saved)
            self.keep(bundle)
            number = history[0].number + 1 if history else 1
            change = Change(number, description, saved._replace(records=_replaced(saved.records, after.records)))
            return Contents(after, _trimmed([change, *history]))

        self._edit(recorded)

    def _edit(self, edit: Callable[[Contents], Contents], erasing: bool = False) -> tuple[Contents, Contents]:
        """Gives the contents before and after. `erasing` leaves no damaged file behind, which may hold anything."""
        with self._in_our_words():
            if not (done := self._edit_damaged(edit)):
                self._create()
                with self._transaction() as database:
                    before = tables.read(database, self._copies(), thorough=True)
                    done = before, edit(before)
                    tables.write(database, *done)
            if erasing:
                self._set_aside.unlink(missing_ok=True)
        with suppress(EdgeError), self._in_our_words():
            self._remove_strays()
        return done

    def _edit_damaged(self, edit: Callable[[Contents], Contents]) -> tuple[Contents, Contents] | None:
        """SQLite can neither lock nor repair a broken file, so that is set aside for a new one."""
        import sqlite3

        if not self._contents().saved.damaged:
            return None
        with locked(self.folder), closing(sqlite3.connect(":memory:", isolation_level=None)) as fresh:
            if not (before := self._contents()).saved.damaged:
                return None
            tables.write(fresh, Contents(), after := edit(before))
            owner = (self.database if self.database.exists() else self.folder).stat()
            if self.database.exists():
                write_whole(self._set_aside, self.database.read_bytes(), private=True)
            self._journal.unlink(missing_ok=True)
            write_whole(self.database, fresh.serialize(), private=True)
            with suppress(AttributeError, OSError):  # so that a service can read what root has repaired
                os.chown(self.database, owner.st_uid, owner.st_gid)
            return before, after

    def _create(self) -> None:
        """The tables come before any bundle, so that a bundle without tables is a sure sign of damage."""
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with suppress(FileExistsError):
            os.close(os.open(self.database, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
        with self._transaction() as database:
            if not tables.version(database):
                tables.write(database, Contents(), Contents())

    def _remove_strays(self) -> None:
        """After the commit, and under the lock, so that no other writer's new bundle is taken for a stray."""
        with self._transaction() as database:
            saved, history = tables.read(database, self._copies(), thorough=True)
            needed = {self.copy_path(one.model) for one in (saved, *(change.earlier for change in history))}
            copies = [] if saved.lost or saved.damaged else self.folder.glob(COPIES)  # damage may hide who needs one
            for path in {*copies, *self.folder.glob(f"{COPIES}.*.partial"), *self.folder.glob("state.*.partial")}:
                if path not in needed:
                    path.unlink()

    def _copies(self) -> list[str]:
        """The ids of the models in the folder, the newest first."""
        paths = sorted(self.folder.glob(COPIES), key=stamp_of, reverse=True)
        return [path.stem.removeprefix("model-") for path in paths]

    def _contents(self, thorough: bool = True) -> Contents:
        copies = self._copies()
        if not copies and not stamp_of(self.database):
            return Contents()
        import sqlite3

        with self._in_our_words():
            if not stamp_of(self.database):
                return self._read(":memory:", copies, thorough)
            try:
                return self._read(f"{self.database.absolute().as_uri()}?mode=ro", copies, thorough)
            except sqlite3.OperationalError as error:
                if error.sqlite_errorname != "SQLITE_READONLY_ROLLBACK":
                    raise
            journal = b""  # a writer was killed; the next one may be rolling its journal back just now
            with suppress(FileNotFoundError):
                journal = self._journal.read_bytes()
            return self._read(":memory:", copies, thorough, rolled_back(self.database.read_bytes(), journal))

    def _read(self, uri: str, copies: list[str], thorough: bool, image: bytes = b"") -> Contents:
        with self._connection(uri) as database:
            if image:
                database.deserialize(image)
            database.execute("PRAGMA writable_schema = ON")  # or SQLite reads nothing of a file that was cut short
            database.execute("BEGIN")
            self._check_version(database)
            return tables.read(database, copies, thorough)

    @contextmanager
    def _transaction(self) -> Iterator[Connection]:
        with self._connection(self.database.absolute().as_uri()) as database:
            for setting in ("secure_delete = ON", "temp_store = MEMORY", "synchronous = EXTRA"):
                database.execute(f"PRAGMA {setting}")
            database.execute("BEGIN IMMEDIATE")
            self._check_version(database)
            yield database
            database.execute("COMMIT")

    def _connection(self, uri: str) -> closing[Connection]:
        import sqlite3

        database = sqlite3.connect(uri, timeout=30, isolation_level=None, uri=True)
        database.text_factory = lambda text: text.decode(errors="surrogateescape")  # damaged text then is no name
        return closing(database)

    def _check_version(self, database: Connection) -> None:
        if tables.version(database) > tables.FORMAT_VERSION:
            raise EdgeError(f"the state {self.folder} comes from a newer edge-cl; upgrade this one")

    @contextmanager
    def _in_our_words(self) -> Iterator[None]:
        import sqlite3

        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise EdgeError(f"cannot use the state {self.database}: {error}") from error


def stamp_of(file: Path) -> tuple[int, ...]:
    """Differs after every change to the file, and costs one system call. Empty if there is no file."""
    try:
        status = os.stat(file)
    except (FileNotFoundError, NotADirectoryError):
        return ()
    except OSError:
        return (-1,)  # reading will say why
    return status.st_mtime_ns, status.st_ctime_ns, status.st_ino, status.st_size


def _bundle_in(file: Path, model: str) -> Bundle | None:
    try:
        bundle = load_bundle(file)
    except EdgeError:
        return None
    return bundle if bundle.id == model else None


def _replaced(before: list[Record], after: list[Record]) -> list[Record]:
    """The records that would put `before` back. A count of 0 says that there was none."""
    old, new = {record.key for record in before}, {record.key: row_of(record) for record in after}
    absent = [replace(record, count=0, total=np.zeros(0, np.float32)) for record in after if record.key not in old]
    return [*absent, *(record for record in before if new.get(record.key) != row_of(record))]


def _trimmed(history: list[Change]) -> list[Change]:
    totals = np.cumsum([sum(record.count > 0 for record in change.earlier.records) for change in history])
    return history[: max(1, min(MOST_CHANGES, int((totals <= MOST_REPLACED).sum())))]
