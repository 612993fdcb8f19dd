"""A state as one file, which can be restored on any device: the records, and the model that they belong to."""

from __future__ import annotations

import io
import json
import zipfile
from pathlib import Path

import numpy as np

from edge_cl.disk import write_whole
from edge_cl.errors import EdgeError
from edge_cl.learn.prototypes import bank_of
from edge_cl.learn.records import complete, respelled, summed
from edge_cl.model.bundle import Bundle, open_archive, unpack_bundle
from edge_cl.state import rows
from edge_cl.state.rows import Saved
from edge_cl.state.store import Store

FORMAT_VERSION = 2


def back_up(store: Store, file: Path, overwrite: bool) -> None:
    saved = store.read()
    if saved.lost and (file.exists() or not saved.records):
        raise EdgeError(f"{file} was not written. {store.losses(saved)[0]}")
    if not saved.records and not saved.custom:
        raise EdgeError(f"the state {store.folder} has learned nothing, so there is nothing to back up")
    if file.is_dir():
        raise EdgeError(f"{file} is a folder; give a file name")
    if file.exists() and not overwrite:
        raise EdgeError(f"{file} exists; choose another name, or replace it with --force")
    if not (bundle := store.bundle(saved.model)):
        raise EdgeError(store.missing(saved.model))
    sealed = [rows.row_of(record) for record in saved.records]
    index = {"format": FORMAT_VERSION, "custom": saved.custom, "records": [(*row[:-2], row[-1]) for row in sealed]}
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("backup.json", json.dumps(index, indent=1))
        archive.writestr("totals.f32", b"".join(row[-2] for row in sealed))
        archive.writestr("model.bundle", bundle.packed())
    try:
        write_whole(file, packed.getvalue(), private=True)
    except OSError as error:
        raise EdgeError(f"cannot write the backup {file}: {error.strerror}") from error


def restore(store: Store, file: Path) -> None:
    """Replaces all that the state holds, damaged or not, as one change that can be undone."""
    try:
        with open(file, "rb") as opened:
            bundle, saved = _contents(open_archive(opened, file), file)
    except OSError as error:
        raise EdgeError(f"cannot read the backup {file}: {error.strerror}") from error
    except (zipfile.BadZipFile, LookupError, ValueError, TypeError, EOFError, RuntimeError) as error:
        raise EdgeError(f"{file} is damaged or is no backup; make one with `edge-cl backup`") from error
    store.restore(bundle, saved)


def _contents(archive: zipfile.ZipFile, file: Path) -> tuple[Bundle, Saved]:
    index = json.loads(archive.read("backup.json"))
    if index["format"] > FORMAT_VERSION:
        raise EdgeError(f"the backup {file} needs a newer edge-cl; upgrade this one")
    bundle = unpack_bundle(io.BytesIO(archive.read("model.bundle")), file)
    totals = map(bytes, np.frombuffer(archive.read("totals.f32"), "<f4").reshape(-1, bundle.prototypes.shape[2]))
    if index["format"] == 1:
        lessons, custom = rows.unsealed_lessons(index["tallies"]), rows.is_custom(bundle.id)
        sealed = [rows.upgraded((*row, total), lessons) for row, total in zip(index["tallies"], totals, strict=True)]
    else:
        custom = bool(index["custom"])
        sealed = [(*row[:-1], total, row[-1]) for row, total in zip(index["records"], totals, strict=True)]
    records = complete(summed(filter(None, map(rows.record_of, sealed))))
    if len(records) != len(sealed):
        raise ValueError("a record is malformed")
    # What cannot be listened with must not replace a state that can.
    bank_of(bundle, respelled(records, bundle.labels), for_clips=True)
    return bundle, Saved(bundle.id, records, custom)
