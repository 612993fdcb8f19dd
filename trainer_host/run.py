"""A run folder: the recipe and clips of one training, its checkpoint and its metrics."""

from __future__ import annotations

import io
import json
import os
import pickle
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import torch

from edge_cl.disk import write_whole
from edge_cl.errors import EdgeError
from trainer_host.data.manifest import Clip, Manifest
from trainer_host.recipe import Recipe


@dataclass(frozen=True)
class Run:
    folder: Path
    recipe: Recipe
    clips: Manifest
    cache: Path

    @classmethod
    def open(cls, folder: Path) -> Run:
        """Paths are kept relative to the folder, so a run moves between machines together with its data."""
        try:
            saved = json.loads((folder / "run.json").read_text(encoding="utf-8"))
            clips = [replace(Clip(**clip), path=(folder / clip["path"]).resolve()) for clip in saved["clips"]]
            return cls(folder, Recipe(**saved["recipe"]), clips, folder / saved["cache"])
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise EdgeError(f"{folder} is not a run folder; give the --out of `edge-cl train`") from error

    def begin(self) -> None:
        """Claim the folder. One that holds the checkpoint of another recipe or other data is never overwritten."""
        if self._checkpoint.exists():
            earlier = Run.open(self.folder)
            changed = [key for key, value in asdict(self.recipe).items() if getattr(earlier.recipe, key) != value]
            if changed or earlier.clips != self.clips:
                difference = f"another '{changed[0]}'" if changed else "other data"
                raise EdgeError(f"{self.folder} holds a run with {difference}; repeat its command, or change --out")
        here = self.folder.resolve()
        clips = [asdict(clip) | {"path": os.path.relpath(clip.path, here)} for clip in self.clips]
        cache = os.path.relpath(self.cache.resolve(), here)
        self.write_json("run.json", {"recipe": asdict(self.recipe), "cache": cache, "clips": clips})

    def write_json(self, name: str, content: object) -> None:
        write_whole(self.folder / name, json.dumps(content, indent=1).encode())

    def save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        buffer = io.BytesIO()
        torch.save(checkpoint, buffer)
        write_whole(self._checkpoint, buffer.getvalue())

    def load_checkpoint(self) -> dict[str, Any] | None:
        if not self._checkpoint.exists():
            return None
        try:
            return dict(torch.load(self._checkpoint, map_location="cpu", weights_only=True))
        except (RuntimeError, EOFError, OSError, pickle.UnpicklingError) as error:
            raise EdgeError(f"{self._checkpoint} is damaged; delete it and train again") from error

    @property
    def _checkpoint(self) -> Path:
        return self.folder / "checkpoint.pt"
