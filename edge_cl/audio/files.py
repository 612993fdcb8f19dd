"""Audio files, and folders of them."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

import numpy as np

from edge_cl.arrays import Floats
from edge_cl.audio.convert import Piece, mono
from edge_cl.audio.decode import decoded, decodes
from edge_cl.audio.pcm import Bytes
from edge_cl.errors import EdgeError

# A file so named is meant as audio, so it is an error if it holds none. Any other is judged by its content.
SUFFIXES = frozenset(
    {".wav", ".w64", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aif", ".aiff", ".aifc", ".caf", ".au", ".wma", ".amr"}
    | {".m4a", ".mp4", ".aac", ".3gp", ".mov", ".webm", ".mka", ".mkv"}
)
BLOCK_FRAMES = 1 << 15


def stream_file(path: Path, sample_rate: int, channel: int | None = None) -> Iterator[Floats]:
    """Mono blocks at `sample_rate`, in constant memory."""
    return mono(_gathered(_pieces(path)), sample_rate, channel)


def read_file(path: Path, sample_rate: int) -> Floats:
    return np.concatenate(list(stream_file(path, sample_rate)))


def duration_s(path: Path) -> float:
    """Of what can be read, whatever the header says."""
    return sum(piece.seconds for piece in _pieces(path))


def _pieces(path: Path) -> Iterator[Piece]:
    try:
        with open(path, "rb", buffering=0) as file:
            yield from decoded(Bytes.of(file, str(path)), file)
    except OSError as error:
        raise EdgeError(f"cannot read {path}: {error.strerror}") from error


def _gathered(pieces: Iterator[Piece]) -> Iterator[Piece]:
    """A codec's frames last milliseconds, and every later stage pays for each block."""
    for (rate, *_), run in groupby(pieces, lambda one: (one.sample_rate, one.samples.shape[1], one.samples.dtype)):
        held, frames = [], 0
        for piece in run:
            held.append(piece.samples)
            if (frames := frames + len(piece.samples)) >= BLOCK_FRAMES:
                yield Piece(np.concatenate(held), rate)
                held, frames = [], 0
        if held:
            yield Piece(np.concatenate(held), rate)


def audio_files(folder: Path) -> list[Path]:
    if not (found := _visible_audio(folder)):
        raise EdgeError(f"{folder} holds no audio files")
    return found


def labelled_files(folder: Path) -> dict[str, list[Path]]:
    """The audio files under each subfolder, by the subfolder's name."""
    found: dict[str, list[Path]] = {}
    for path in _visible_audio(folder):
        if len(parts := path.relative_to(folder).parts) > 1:
            found.setdefault(parts[0], []).append(path)
    if not found:
        raise EdgeError(f"{folder} has no subfolders of audio files; make one subfolder per label")
    return found


def _visible_audio(folder: Path) -> list[Path]:
    """At any depth. Hidden files and folders are passed over."""
    paths = sorted([*folder.glob("*"), *folder.glob("*/**/*")])
    visible = (path for path in paths if not any(part.startswith(".") for part in path.relative_to(folder).parts))
    return [path for path in visible if (not path.is_dir() if path.suffix.lower() in SUFFIXES else _is_audio(path))]


def _is_audio(path: Path) -> bool:
    if not path.is_file():
        return False
    with open(path, "rb", buffering=0) as file:
        return decodes(Bytes.of(file, str(path)), file)
