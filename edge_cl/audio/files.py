"""Audio files, and folders of them."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from edge_cl.arrays import Floats
from edge_cl.audio.convert import converted
from edge_cl.errors import EdgeError

SUFFIXES = frozenset({".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aif", ".aiff"})
BLOCK_FRAMES = 1 << 16


def stream_file(path: Path, sample_rate: int) -> Iterator[Floats]:
    """Mono blocks at `sample_rate`, in constant memory."""
    import soundfile

    try:
        with open(path, "rb") as file, soundfile.SoundFile(file.fileno(), closefd=False) as sound:

            def blocks() -> Iterator[Floats]:
                block = sound.read(BLOCK_FRAMES, "float32")
                if not len(block):
                    raise EdgeError(f"{path} holds no audio")
                while len(block):
                    yield block
                    block = sound.read(BLOCK_FRAMES, "float32")

            yield from converted(blocks(), sound.samplerate, sample_rate)
    except OSError as error:
        raise EdgeError(f"cannot read {path}: {error.strerror}") from error
    except soundfile.LibsndfileError as error:
        cause = "the file is empty" if path.is_file() and not path.stat().st_size else error.error_string.rstrip(".")
        raise EdgeError(f"cannot decode {path}: {cause}; give a WAV, FLAC, Ogg or MP3 file") from error


def read_file(path: Path, sample_rate: int) -> Floats:
    return np.concatenate(list(stream_file(path, sample_rate)))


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
    audio = (path for path in sorted([*folder.glob("*"), *folder.glob("*/**/*")]) if path.suffix.lower() in SUFFIXES)
    return [path for path in audio if not any(part.startswith(".") for part in path.relative_to(folder).parts)]
