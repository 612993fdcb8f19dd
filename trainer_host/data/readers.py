"""Each supported layout, read into a manifest."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from edge_cl.audio.files import SUFFIXES, audio_files, labelled_files
from edge_cl.errors import EdgeError
from edge_cl.learn.records import clean_name
from trainer_host.data import dcase
from trainer_host.data.manifest import NO_EVENT, Clip, Manifest, Split
from trainer_host.data.tables import label_of, named_rows, path_of, span_of, tabbed_rows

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
    """All sources' clips, each once. The last mention of a file wins, but a test file stays one."""
    clips = [clip for source in sources for clip in _read(source)]
    tests = {clip.path for clip in clips if clip.split == "test"}
    unique = {(clip.path, clip.span and (*clip.span, clip.label)): clip for clip in clips}
    return [replace(clip, split="test") if clip.path in tests else clip for clip in unique.values()]


def _read(source: Path) -> Manifest:
    if not source.exists():
        raise EdgeError(f"{source} does not exist")
    if source.is_file():
        beside = [
            path for path in source.parent.iterdir() if path.stem == source.stem and path.suffix.lower() in SUFFIXES
        ]
        return _audacity(beside[0], source) if beside and source.suffix.lower() == ".txt" else _table(source)
    if (source / "clips.csv").is_file():
        return _table(source / "clips.csv")
    if (source / "meta" / "esc50.csv").is_file():
        return _esc50(source)
    if (source / dcase.SETUP / dcase.TRAINING_LIST).is_file():
        return _dcase(source)
    texts = {path.with_suffix(""): path for path in source.rglob("*.[tT][xX][tT]")}
    if texts and texts.keys() & {path.with_suffix("") for path in audio_files(source)}:
        return [clip for path in audio_files(source) for clip in _audacity(path, texts.get(path.with_suffix("")))]
    folders = labelled_files(source).items()
    return [Clip(path.resolve(), clean_name(label), str(path.resolve())) for label, paths in folders for path in paths]


def _table(table: Path) -> Manifest:
    clips, firsts = [], dict[Path, Clip]()
    for where, row in named_rows(table, ("path", "label")):
        split = SPLITS.get(row.get("split", "").lower())
        if split is None:
            raise EdgeError(f"{where}: the split '{row['split']}' is not train, validation or test")
        path, label = path_of(table.parent, row["path"]), label_of(row["label"], where)
        clip = Clip(path, label, row.get("group") or str(path), split, row.get("set", ""), row.get("domain", ""), where)
        if "onset" in row or "offset" in row:
            clip = _event(clip, row.get("onset", ""), row.get("offset", ""))
            if (first := firsts.setdefault(path, clip)).split != split or first.group != clip.group:
                raise EdgeError(f"{where}: a recording has one split and one group, and {first.origin} gave others")
        clips.append(clip)
    return clips


def _event(clip: Clip, onset: str, offset: str) -> Clip:
    """A row with neither times nor a label names a recording in which nothing happens."""
    if not (clip.label or onset or offset):
        return replace(clip, span=NO_EVENT)
    if not clip.label:
        raise EdgeError(f"{clip.origin}: the event has no label; name it, or remove it to make it background")
    return replace(clip, span=span_of(onset, offset, clip.origin))


def _audacity(recording: Path, labels: Path | None) -> Manifest:
    if labels is None:
        raise EdgeError(
            f"{recording} has no label file, as others have; an empty {recording.stem}.txt makes it background"
        )
    whole, events = Clip(recording.resolve(), "", str(recording.resolve()), origin=str(labels), span=NO_EVENT), []
    for where, (onset, *rest) in tabbed_rows(labels):
        if onset != "\\":  # such a line holds the frequencies of the label above it
            if len(rest) < 2 or any(rest[2:]):
                raise EdgeError(f"{where}: expected a start, an end and a label, separated by tabs")
            events.append(_event(replace(whole, label=label_of(rest[1], where), origin=where), onset, rest[0]))
    return events or [whole]


def _esc50(root: Path) -> Manifest:
    clips = []
    for where, row in named_rows(root / "meta" / "esc50.csv", ("filename", "fold", "category", "src_file")):
        path = path_of(root / "audio", row["filename"])
        split: Split = "test" if row["fold"] == ESC50_TEST_FOLD else "train"
        clips.append(Clip(path, label_of(row["category"], where), f"fs{row['src_file']}", split, "esc50", "", where))
    return clips


def _dcase(root: Path) -> Manifest:
    clips = []
    lists: dict[Split, str] = {"train": dcase.TRAINING_LIST, "test": dcase.TEST_LIST}
    for split, table in ((split, root / dcase.SETUP / name) for split, name in lists.items()):
        for where, cells in tabbed_rows(table) if table.is_file() else ():
            if len(cells) < 3:
                raise EdgeError(f"{where}: expected a file, a class and a domain, separated by tabs")
            if (label := dcase.SPELLINGS.get(cells[1], cells[1])) not in dcase.CLASSES:
                raise EdgeError(f"{where}: '{label}' is not one of the challenge's classes")
            path = path_of(root, cells[0])
            clips.append(Clip(path, label, str(path), split, "", cells[2], where))
    return clips
