"""Audio files, and folders of them."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from io import BufferedReader
from pathlib import Path

import numpy as np

from edge_cl.arrays import Floats
from edge_cl.audio.convert import converted
from edge_cl.audio.pipe import PcmFormat, stream_pipe
from edge_cl.errors import EdgeError

CONTAINERS = frozenset({".m4a", ".mp4", ".aac", ".3gp"})
SUFFIXES = CONTAINERS | frozenset({".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aif", ".aiff"})
BLOCK_FRAMES = 1 << 17


def stream_file(path: Path, sample_rate: int) -> Iterator[Floats]:
    """Mono blocks at `sample_rate`, in constant memory."""
    import soundfile

    if path.suffix.lower() in CONTAINERS and path.is_file():
        from edge_cl.audio.ffmpeg import stream_container

        yield from stream_container(path, sample_rate)
        return
    try:
        with open(path, "rb") as file, soundfile.SoundFile(file.fileno(), closefd=False) as sound:
            if not sound.frames and sound.format.startswith("WAV"):  # its recorder never went back to the header
                file.seek(0)
                yield from _streamed(file, path, sample_rate)
                return

            def blocks() -> Iterator[Floats]:
                dtype = "int16" if sound.subtype == "PCM_16" else "float32"  # NumPy converts five times as fast
                block = sound.read(BLOCK_FRAMES, dtype)
                if not len(block):
                    raise EdgeError(f"{path} holds no audio")
                while len(block):
                    yield block
                    block = sound.read(BLOCK_FRAMES, dtype)

            yield from converted(blocks(), sound.samplerate, sample_rate)
    except OSError as error:
        raise EdgeError(f"cannot read {path}: {error.strerror}") from error
    except soundfile.LibsndfileError as error:
        cause = "the file is empty" if path.is_file() and not path.stat().st_size else error.error_string.rstrip(".")
        raise EdgeError(f"cannot decode {path}: {cause}; give a WAV, FLAC, Ogg, MP3 or M4A file") from error


def _streamed(file: BufferedReader, path: Path, sample_rate: int) -> Iterator[Floats]:
    blocks = filter(len, stream_pipe(file, PcmFormat(sample_rate, 1), sample_rate, hop_s=0))
    if (first := next(blocks, None)) is None:
        raise EdgeError(f"{path} holds no audio")
    yield first
    yield from blocks


def read_file(path: Path, sample_rate: int) -> Floats:
    return np.concatenate(list(stream_file(path, sample_rate)))


def duration_s(path: Path) -> float:
    """From the header, where that tells."""
    import soundfile

    with suppress(soundfile.LibsndfileError):
        if seconds := soundfile.info(os.fsencode(path)).duration:
            return float(seconds)
    return sum(map(len, stream_file(path, 8000))) / 8000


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
