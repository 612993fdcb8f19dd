"""A manifest sorted by role and split. Test clips get past it only to be scored, and only if the recipe asks."""

from __future__ import annotations

import zlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from edge_cl.errors import EdgeError
from trainer_host.data.cache import Recording, cached
from trainer_host.data.manifest import Clip, Manifest
from trainer_host.progress import Track
from trainer_host.recipe import Recipe


@dataclass(frozen=True)
class Corpus:
    labels: list[str]
    sounds: list[Recording]  # each with one of `labels`
    unlabelled: list[Recording]
    rooms: list[Recording]
    noise: list[Recording]


def role_of(clip: Clip, recipe: Recipe) -> str:
    role = recipe.roles.get(clip.set, "sounds")
    return "unlabelled" if role in ("sounds", "support") and not clip.label else role


def usable_clips(manifest: Manifest, recipe: Recipe, known: Sequence[str] = ()) -> Manifest:
    """The clips to train on, and those to score. `known` are the labels of the run that this one continues."""
    wanted = [clip for clip in manifest if _is_wanted(clip, recipe, known)]
    clips = [clip for clip in wanted if clip.split != "test"]
    labels = _labels(clips, recipe)
    if missing := [label for label in recipe.labels if label not in labels]:
        raise EdgeError(f"the data has no training clips of '{missing[0]}', which the recipe's labels name")
    if len(labels) < (1 if known else 2):
        raise EdgeError(
            f"training needs clips of at least {'one label' if known else 'two labels'} outside the test split"
        )
    if recipe.scored_on == "test":
        return [clip for clip in wanted if clip.split != "validation"]
    if recipe.scored_on == "snippets" or any(clip.split == "validation" for clip in clips):
        return clips
    held = _held_out_groups(clips, recipe)
    return [replace(clip, split="validation") if clip.group in held else clip for clip in clips]


def _is_wanted(clip: Clip, recipe: Recipe, known: Sequence[str]) -> bool:
    role = role_of(clip, recipe)
    if role == "sounds":
        return not recipe.labels or clip.label in recipe.labels or (clip.label in known and clip.split != "train")
    return role != "unused" and recipe.model == "edge"


def _held_out_groups(clips: Manifest, recipe: Recipe) -> set[str]:
    """A share of the groups of each label in each set. A label's only group stays in training."""
    strata: dict[tuple[str, str], dict[str, int]] = defaultdict(dict)
    for clip in clips:
        if role_of(clip, recipe) != "noise":
            # Ordered by file name, so that the same data splits the same way wherever it lies.
            strata[clip.set, clip.label].setdefault(clip.group, zlib.crc32(f"{recipe.seed}{clip.path.name}".encode()))
    held: set[str] = set()
    for groups in strata.values():
        count = min(max(1, round(recipe.validation_share * len(groups))), len(groups) - 1)
        held.update(sorted(groups, key=groups.__getitem__)[:count])
    return held


def _labels(clips: Manifest, recipe: Recipe) -> list[str]:
    return sorted({clip.label for clip in clips if role_of(clip, recipe) == "sounds"})


def load_corpora(
    clips: Manifest, recipe: Recipe, cache: Path, track: Track, known: Sequence[str] = ()
) -> tuple[Corpus, Corpus]:
    """Training data, and the data to score. Noise is too scarce to split, so both get all of it."""
    labels = [*known, *(label for label in _labels(clips, recipe) if label not in known)]
    parts: dict[tuple[str, str], list[Recording]] = defaultdict(list)
    for clip in track(clips, "Decoding"):
        role = role_of(clip, recipe)
        if role == "support":
            role = "sounds" if clip.label in labels else "unlabelled"
        kept = clip if role == "sounds" else replace(clip, label="")
        parts[clip.split, role].append(cached(kept, recipe.sample_rate, cache))
    noise = parts["train", "noise"] + parts["validation", "noise"]
    train, scored = (
        Corpus(labels, parts[split, "sounds"], parts[split, "unlabelled"], parts[split, "rooms"], noise)
        for split in ("train", "train" if recipe.scored_on == "snippets" else recipe.scored_on)
    )
    if missing := set(labels) - {*known, *(recording.clip.label for recording in train.sounds)}:
        raise EdgeError(f"the label '{min(missing)}' has no training clips, only {recipe.scored_on} clips")
    if not scored.sounds and recipe.scored_on == "test":
        raise EdgeError("the data has no test split to score; mark one, or --set scored_on=validation")
    if not scored.sounds:
        raise EdgeError("no labelled clip is left for validation; give each label at least two recordings")
    return train, scored
