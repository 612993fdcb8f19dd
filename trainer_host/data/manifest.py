"""One description of a data set, whatever its layout on disk."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

Split = Literal["train", "validation", "test"]


@dataclass(frozen=True)
class Clip:
    path: Path
    label: str  # empty for unlabelled material
    group: str  # clips of one recording or speaker; a split never separates them
    split: Split = "train"
    set: str = ""  # the recipe gives each set its role
    domain: str = ""


Manifest = list[Clip]
