"""A run folder: the recipe and clips of one training, its checkpoint, what it learned and its metrics."""

from __future__ import annotations

import io
import json
import os
import pickle
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from edge_cl.disk import write_whole
from edge_cl.errors import EdgeError
from trainer_host.data.manifest import Clip, Manifest
from trainer_host.recipe import Recipe
from trainer_host.recipe_files import saved_recipe

CHECKPOINT, MODEL, METRICS = "checkpoint.pt", "model.pt", "metrics.json"


@dataclass(frozen=True)
class Learned:
    """All that the tasks so far have left. A later task, or a later run, needs nothing else."""

    labels: list[str] = field(default_factory=list)
    model: dict[str, Any] | None = None  # the learner's state
    memory: dict[str, Tensor] = field(default_factory=dict)  # the replay method's
    tasks: list[dict[str, Any]] = field(default_factory=list)
    accuracy: list[list[float | None]] = field(default_factory=list)
    credits: list[str] = field(default_factory=list)
    finished: bool = False
    data: str = ""  # a digest of it

    @property
    def domains(self) -> list[str]:
        return [domain for task in self.tasks for domain in task["domains"] if domain]


@dataclass(frozen=True)
class Run:
    folder: Path
    recipe: Recipe
    clips: Manifest
    cache: Path
    earlier: str = ""  # the fingerprint of the run that this one goes on from

    @classmethod
    def open(cls, folder: Path) -> Run:
        """Paths are kept relative to the folder, so a run moves between machines together with its data."""
        try:
            saved = json.loads((folder / "run.json").read_text(encoding="utf-8"))
            clips = [_clip_of(clip, folder) for clip in saved["clips"]]
            return cls(folder, saved_recipe(saved["recipe"]), clips, folder / saved["cache"], saved["earlier"])
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise EdgeError(f"{folder} is not a run folder; give the --out of `edge-cl train`") from error

    def begin(self) -> Learned | None:
        """Claim the folder, and give its finished tasks. The work of another recipe or data is never overwritten."""
        if any((self.folder / name).exists() for name in (CHECKPOINT, MODEL)):
            found = Run.open(self.folder)
            changed = [
                f"another '{key}'" for key, value in asdict(self.recipe).items() if getattr(found.recipe, key) != value
            ]
            changed += ["another --from"] * (found.earlier != self.earlier) + ["other data"] * (
                found.clips != self.clips
            )
            if changed:
                raise EdgeError(f"{self.folder} holds a run with {changed[0]}; repeat its command, or change --out")
        here = self.folder.resolve()
        clips = [asdict(clip) | {"path": os.path.relpath(clip.path, here), "origin": ""} for clip in self.clips]
        cache = os.path.relpath(self.cache.resolve(), here)
        saved = {"recipe": asdict(self.recipe), "earlier": self.earlier, "cache": cache, "clips": clips}
        self.write_json("run.json", saved)
        return Learned(**found_model) if (found_model := self.load(MODEL)) else None

    def learned(self) -> Learned:
        learned = Learned(**self.load(MODEL) or {})
        if not learned.finished:
            raise EdgeError(f"{self.folder} has not finished training; repeat its `edge-cl train` command to resume")
        return learned

    def write_json(self, name: str, content: object) -> None:
        write_whole(self.folder / name, json.dumps(content, indent=1).encode())

    def save(self, name: str, content: dict[str, Any]) -> None:
        buffer = io.BytesIO()
        torch.save(content, buffer)
        write_whole(self.folder / name, buffer.getvalue())

    def load(self, name: str) -> dict[str, Any] | None:
        file = self.folder / name
        if not file.exists():
            return None
        try:
            return dict(torch.load(file, map_location="cpu", weights_only=True))
        except (RuntimeError, EOFError, OSError, pickle.UnpicklingError) as error:
            raise EdgeError(f"{file} is damaged; delete it and train again") from error


def _clip_of(saved: dict[str, Any], folder: Path) -> Clip:
    tuples: dict[str, Any] = {key: tuple(value) for key, value in saved.items() if isinstance(value, list)}
    return replace(Clip(**saved | tuples), path=(folder / saved["path"]).resolve())
