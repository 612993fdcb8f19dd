"""One description of a data set, whatever its layout on disk."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from edge_cl.errors import EdgeError

Split = Literal["train", "validation", "test"]

NO_EVENT = (0.0, 0.0)  # the span that stands for a long recording in which nothing happens


@dataclass(frozen=True)
class Clip:
    path: Path
    label: str  # empty for unlabelled material
    group: str  # clips of one recording or speaker; a split never separates them
    split: Split = "train"
    set: str = ""  # the recipe gives each set its role
    domain: str = ""
    origin: str = field(default="", compare=False)  # the table and line that name it
    span: tuple[float, float] | None = None  # in seconds, if it is a part of a long recording
    beside: tuple[str, ...] = ()  # the other labels that sound during it
    support_label: str = ""  # what a supporting set calls a clip whose label is none of the model's


Manifest = list[Clip]


def require_files(clips: Manifest) -> None:
    """Only those about to be opened: the audio of a domain that is learned may be gone."""
    for clip in clips:
        if not clip.path.is_file():
            raise EdgeError(f"{clip.origin or 'the data'}: there is no file {clip.path}")
