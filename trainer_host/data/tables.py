"""Tables as people save them."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath

from edge_cl.errors import EdgeError
from edge_cl.learn.records import clean_name

LARGEST_BYTES = 1 << 28


def lines_of(file: Path) -> list[str]:
    if file.stat().st_size > LARGEST_BYTES:
        raise EdgeError(f"{file} is over the limit of {LARGEST_BYTES >> 20} MB for a table")
    try:
        with open(file, encoding="utf-8-sig") as text:
            return list(text)
    except UnicodeDecodeError as error:
        raise EdgeError(f"{file} is not a UTF-8 table; save it as 'CSV UTF-8'") from error


def tabbed_rows(file: Path) -> Iterator[tuple[str, list[str]]]:
    """With no header: each row that is not blank, after its place in the file."""
    for number, line in enumerate(lines_of(file), 1):
        if line.strip():
            yield f"{file}, line {number}", [cell.strip() for cell in line.split("\t")]


def named_rows(table: Path, required: tuple[str, ...]) -> Iterator[tuple[str, dict[str, str]]]:
    """Each row that is not blank, after its place in the file."""
    lines = lines_of(table)
    # The header is the first line that names the first required column; a title may stand above it.
    top = next((i for i, line in enumerate(lines) if required[0] in re.split(r'[\s,;"]+', line.lower())), None)
    if top is None:
        raise EdgeError(f"{table}: no header names a '{required[0]}' column")
    reader = csv.reader(lines[top:], delimiter=max(",;\t", key=lines[top].count), skipinitialspace=True)
    try:
        rows = [(top + reader.line_num, [cell.strip() for cell in row]) for row in reader if "".join(row).strip()]
    except csv.Error as error:
        raise EdgeError(f"{table}, line {top + reader.line_num}: {error}") from error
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


def path_of(folder: Path, text: str) -> Path:
    """A full Windows path from another machine is found by the longest end of it that exists in `folder`."""
    written = PureWindowsPath(text.replace("\0", ""))
    path = folder / written.as_posix()
    if written.drive and not path.exists():
        ends = (folder.joinpath(*written.parts[start:]) for start in range(1, len(written.parts)))
        path = next(filter(Path.exists, ends), path)
    return path.resolve()


def label_of(text: str, where: str) -> str:
    try:
        return text and clean_name(text)
    except EdgeError as error:
        raise EdgeError(f"{where}: {error}") from error


def span_of(onset: str, offset: str, where: str) -> tuple[float, float]:
    for text in (onset, offset):
        if not re.fullmatch(r"(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d{1,2})?", text):
            raise EdgeError(f"{where}: '{text}' is no time in seconds, such as 12.5 or 12,5")
    start, end = (float(text.replace(",", ".")) for text in (onset, offset))
    if end <= start:
        raise EdgeError(f"{where}: the offset must come after the onset; give the sound's whole length")
    return start, end
