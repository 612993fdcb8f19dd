"""Audio as the Python API takes it: a file's path, an array, or arrays that make up one stream."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TypeAlias

import numpy as np

from edge_cl.arrays import Floats
from edge_cl.audio.convert import converted
from edge_cl.audio.files import stream_file

PathLike: TypeAlias = str | os.PathLike[str]
Audio: TypeAlias = "PathLike | Floats | Iterable[Floats]"
Source: TypeAlias = "tuple[Iterable[Floats], str]"  # mono blocks, and what to call them in a message


def blocks_of(audio: Audio, array_rate: int, sample_rate: int) -> Iterator[Floats]:
    if isinstance(audio, str | os.PathLike):
        return stream_file(Path(audio), sample_rate)
    return converted([audio] if isinstance(audio, np.ndarray) else map(np.asarray, audio), array_rate, sample_rate)


def name_of(audio: Audio) -> str:
    return os.fspath(audio) if isinstance(audio, str | os.PathLike) else "the audio"


def several(clips: Iterable[Audio]) -> Iterable[Audio]:
    """A lone path or array is one clip, not a sequence of letters or samples."""
    return [clips] if isinstance(clips, str | os.PathLike | np.ndarray) else clips
