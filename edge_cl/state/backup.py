"""A state as one file, which can be restored on any device: the records, and the model that they belong to."""

from __future__ import annotations

import io
import json
import zipfile
from pathlib import Path
from typing import get_args

import numpy as np

from edge_cl.detect.bank import Bank
from edge_cl.disk import write_whole
from edge_cl.errors import EdgeError
from edge_cl.learn.records import Kind, Record, check_namespace, clean_name, merged
from edge_cl.model.bundle import Bundle, load_bundle, open_archive, unpack_bundle
from edge_cl.state.store import Store

FORMAT_VERSION = 1


def back_up(store: Store, file: Path, overwrite: bool) -> None:
    model, records = store.read()
    if not records:
        raise EdgeError(f"the state {store.folder} has learned nothing, so there is nothing to back up")
    if file.is_dir():
        raise EdgeError(f"{file} is a folder; give a file name")
    if file.exists() and not overwrite:
        raise EdgeError(f"{file} exists; choose another name, or replace it with --force")
    bundle = load_bundle(store.bundle_path(model))
    if bundle.id != model:
        raise EdgeError(f"the state {store.folder} has lost its copy of model {model}; put that bundle back first")
    index = {"format": FORMAT_VERSION, "tallies": [(*record.key, record.count) for record in records]}
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("backup.json", json.dumps(index, indent=1))
        archive.writestr("totals.f32", b"".join(record.total.astype("<f4").tobytes() for record in records))
        archive.writestr("model.bundle", bundle.packed())
    try:
        write_whole(file, packed.getvalue(), private=True)
    except OSError as error:
        raise EdgeError(f"cannot write the backup {file}: {error.strerror}") from error


def restore(store: Store, file: Path) -> None:
    """Replaces all that the state holds, as one change that can be undone."""
    try:
        with open(file, "rb") as opened:
            bundle, records = _contents(open_archive(opened, file), file)
    except OSError as error:
        raise EdgeError(f"cannot read the backup {file}: {error.strerror}") from error
    except (zipfile.BadZipFile, KeyError, ValueError, TypeError, EOFError, RuntimeError) as error:
        raise EdgeError(f"{file} is damaged or is no backup; make one with `edge-cl backup`") from error
    store.change("restore", bundle, lambda _: records)


def _contents(archive: zipfile.ZipFile, file: Path) -> tuple[Bundle, list[Record]]:
    index = json.loads(archive.read("backup.json"))
    if index["format"] > FORMAT_VERSION:
        raise EdgeError(f"the backup {file} needs a newer edge-cl; upgrade this one")
    bundle = unpack_bundle(io.BytesIO(archive.read("model.bundle")), file)
    totals = np.frombuffer(archive.read("totals.f32"), "<f4").reshape(-1, bundle.prototypes.shape[2])
    records = merged(
        Record(domain and clean_name(domain), label and clean_name(label), int(count), total, kind)
        for (kind, domain, label, count), total in zip(index["tallies"], totals, strict=True)
    )
    if not np.isfinite(totals).all() or any(t.count < 1 or t.kind not in get_args(Kind) for t in records):
        raise ValueError("a record is malformed")
    check_namespace(records, bundle.labels)
    Bank(bundle, records)  # what cannot be listened with must not replace a state that can
    return bundle, records
