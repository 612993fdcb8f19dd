"""Each supported layout, read into a manifest."""

from __future__ import annotations

import csv
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from edge_cl.audio.files import labelled_files
from edge_cl.errors import EdgeError
from edge_cl.learning.knowledge import clean_name
from trainer_host.data import dcase
from trainer_host.data.manifest import Clip, Manifest, Split

ESC50_TEST_FOLD = "5"
SPLITS: dict[str, Split] = {
    "": "train",
    "train": "train",
    "val": "validation",
    "valid": "validation",
    "validation": "validation",
    "test": "test",
}


def read_manifest(sources: Sequence[Path]) -> Manifest:
    """All sources' clips, each file once. The last mention of a file wins, but a test file stays one."""
    clips: dict[Path, Clip] = {}
    for clip in (clip for source in sources for clip in _read(source)):
        earlier = clips.get(clip.path)
        clips[clip.path] = replace(clip, split="test") if earlier and earlier.split == "test" else clip
    return list(clips.values())


def _read(source: Path) -> Manifest:
    if not source.exists():
        raise EdgeError(f"{source} does not exist")
    if source.is_file():
        return _table(source)
    if (source / "clips.csv").is_file():
        return _table(source / "clips.csv")
    if (source / "meta" / "esc50.csv").is_file():
        return _esc50(source)
    if (source / dcase.SETUP / dcase.TRAINING_LIST).is_file():
        return _dcase(source)
    folders = labelled_files(source).items()
    return [Clip(path.resolve(), clean_name(label), str(path.resolve())) for label, paths in folders for path in paths]


def _table(table: Path) -> Manifest:
    clips = []
    for where, row in _rows(table, ("path", "label")):
        split = SPLITS.get(row.get("split", "").lower())
        if split is None:
            raise EdgeError(f"{where}: the split '{row['split']}' is not train, validation or test")
        path = _path(table.parent, row["path"])
        group = row.get("group") or str(path)
        label = _label(row["label"], where)
        clips.append(Clip(path, label, group, split, row.get("set", ""), row.get("domain", ""), where))
    return clips


def _esc50(root: Path) -> Manifest:
    clips = []
    for where, row in _rows(root / "meta" / "esc50.csv", ("filename", "fold", "category", "src_file")):
        path = _path(root / "audio", row["filename"])
        split: Split = "test" if row["fold"] == ESC50_TEST_FOLD else "train"
        clips.append(Clip(path, _label(row["category"], where), f"fs{row['src_file']}", split, "esc50", "", where))
    return clips


def _dcase(root: Path) -> Manifest:
    clips = []
    lists: dict[Split, str] = {"train": dcase.TRAINING_LIST, "test": dcase.TEST_LIST}
    for split, table in ((split, root / dcase.SETUP / name) for split, name in lists.items()):
        lines = table.read_text(encoding="utf-8-sig", errors="replace").splitlines() if table.is_file() else []
        for where, cells in (
            (f"{table}, line {n}", line.split("\t")) for n, line in enumerate(lines, 1) if line.strip()
        ):
            if len(cells) < 3:
                raise EdgeError(f"{where}: expected a file, a class and a domain, separated by tabs")
            path, label, domain = _path(root, cells[0].strip()), cells[1].strip(), cells[2].strip()
            if (label := dcase.SPELLINGS.get(label, label)) not in dcase.CLASSES:
                raise EdgeError(f"{where}: '{label}' is not one of the challenge's classes")
            clips.append(Clip(path, label, str(path), split, "", domain, where))
    return clips


def _label(text: str, where: str) -> str:
    try:
        return text and clean_name(text)
    except EdgeError as error:
        raise EdgeError(f"{where}: {error}") from error


def _path(folder: Path, text: str) -> Path:
    return (folder / text.replace("\\", os.sep).replace("\0", "")).resolve()


def _rows(table: Path, required: tuple[str, ...]) -> Iterator[tuple[str, dict[str, str]]]:
    """Each row that is not blank, after its place in the file."""
    try:
        lines = table.read_text(encoding="utf-8-sig").splitlines(keepends=True)
        # The header is the first line that names the first required column; a title may stand above it.
        top = next((i for i, line in enumerate(lines) if required[0] in re.split(r'[\s,;"]+', line.lower())), None)
        if top is None:
            raise EdgeError(f"{table}: no header names a '{required[0]}' column")
        reader = csv.reader(lines[top:], delimiter=max(",;\t", key=lines[top].count), skipinitialspace=True)
        rows = [(top + reader.line_num, [cell.strip() for cell in row]) for row in reader if "".join(row).strip()]
    except (UnicodeDecodeError, csv.Error) as error:
        raise EdgeError(f"{table} is not a UTF-8 table; save it as 'CSV UTF-8'") from error
    header = [name.lower() for name in rows[0][1]]
    if missing := [name for name in required if name not in header]:
        raise EdgeError(f"{table}, line {top + 1}: the header names no '{missing[0]}' column")
    if repeated := [name for name in header if name and header.count(name) > 1]:
        raise EdgeError(f"{table}: the header names the '{repeated[0]}' column twice")
    if len(rows) == 1:
        raise EdgeError(f"{table} lists no clips")
    named = max(i for i, name in enumerate(header) if name) + 1
    for line, cells in rows[1:]:
        if len(cells) < named or any(cells[len(header) :]):
            raise EdgeError(f"{table}, line {line}: {len(cells)} cells under {len(header)} columns")
        yield f"{table}, line {line}", dict(zip(header, cells, strict=False))
