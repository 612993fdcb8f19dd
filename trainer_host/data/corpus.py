"""A manifest sorted by role and split. Test clips get past it only to be scored, and only if the recipe asks."""

from __future__ import annotations

import hashlib
import json
import logging
import zlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edge_cl.arrays import Floats
from edge_cl.errors import EdgeError
from trainer_host.data.cache import Cache, Recording
from trainer_host.data.manifest import Clip, Manifest, Split, require_files
from trainer_host.data.timelines import cut_into_clips
from trainer_host.progress import Track
from trainer_host.recipe import Recipe

log = logging.getLogger(__name__)
SUPPORT_WEIGHT = 0.35
ROLES_USED = {
    "edge": ("support", "unlabelled", "rooms", "noise", "gaps"),
    "lejepa": ("rooms", "noise", "gaps"),
    "snippet": (),
}


@dataclass(frozen=True)
class Corpus:
    labels: list[str]
    sounds: list[Recording]  # each with one of `labels`
    unlabelled: list[Recording]
    rooms: list[Recording]
    noise: list[Recording]

    @cached_property
    def classes(self) -> list[str]:
        """The labels, and then those of the supporting sets, which are trained on but never reported."""
        return [*self.labels, *sorted({recording.clip.support_label for recording in self.unlabelled} - {""})]

    def class_numbers(self, recordings: list[Recording]) -> Floats:
        """-1 for a recording of no class."""
        numbers = {name: number for number, name in enumerate(self.classes)}
        return np.array([numbers.get(r.clip.label or r.clip.support_label, -1) for r in recordings])


class Corpora(NamedTuple):
    training: Corpus
    validation: Corpus
    scored: Corpus

    def digest(self, earlier: str = "") -> str:
        """Of the content, the labels and the split of all that is learned from, wherever it lies."""
        parts = [
            sorted((r.file.name, r.clip.label) for r in (*c.sounds, *c.unlabelled, *c.rooms, *c.noise))
            for c in self[:2]
        ]
        return hashlib.sha256(json.dumps([earlier, parts]).encode()).hexdigest()[:16]


def role_of(clip: Clip, recipe: Recipe) -> str:
    role = recipe.roles.get(clip.set, "sounds")
    if role in ("sounds", "support") and not clip.label:
        return "gaps" if clip.span else "unlabelled"
    return "sounds" if role == "support" and clip.label in recipe.promoted else role


def scored_split(clips: Manifest, recipe: Recipe) -> Split:
    if recipe.scored_on == "snippets":
        return "train"
    untested = recipe.model != "snippet" and all(clip.split != "test" for clip in clips)
    return "validation" if recipe.scored_on == "validation" or untested else "test"


def usable_clips(
    manifest: Manifest, recipe: Recipe, known: Sequence[str] = (), learned_domains: Sequence[str] = ()
) -> Manifest:
    """The clips to train on, and those to score. `known` are the labels of the run that this one continues."""
    opened = [clip for clip in manifest if clip.split != "test" or recipe.scored_on == "test"]
    wanted = [clip for clip in cut_into_clips(opened) if _is_wanted(clip, recipe, known)]
    clips = [clip for clip in wanted if clip.split != "train" or clip.domain not in learned_domains]
    labels = _labels([clip for clip in clips if clip.split != "test"], recipe)
    if missing := [label for label in recipe.labels if label not in (*labels, *known)]:
        raise EdgeError(f"the data has no training clips of '{missing[0]}', which the recipe's labels name")
    if not labels and len(clips) < len(wanted):
        raise EdgeError(f"the earlier run has learned {', '.join(learned_domains)}; give clips of another domain")
    one_will_do = known or any(role_of(clip, recipe) == "gaps" for clip in clips)
    if len(labels) < (1 if one_will_do else 2):
        raise EdgeError(
            f"training needs at least {'one label' if one_will_do else 'two labels'} outside the test split"
        )
    if recipe.model == "snippet" and recipe.scored_on != "validation":
        return clips
    marked = {clip.domain for clip in clips if clip.split == "validation"}
    unsplit = [
        c for c in clips if c.split == "train" and (c.domain not in marked if recipe.domains_per_task else not marked)
    ]
    held = _held_out_groups(unsplit, recipe)
    return [
        replace(clip, split="validation") if clip.split == "train" and clip.group in held else clip for clip in clips
    ]


def _is_wanted(clip: Clip, recipe: Recipe, known: Sequence[str]) -> bool:
    role = role_of(clip, recipe)
    if role != "sounds":
        return role in ROLES_USED[recipe.model] and clip.split != "test"
    if recipe.domains and clip.domain not in recipe.domains:
        return False
    return not recipe.labels or clip.label in recipe.labels or (clip.label in known and clip.split != "train")


def _held_out_groups(clips: Manifest, recipe: Recipe) -> set[str]:
    """A share of the groups of each label in each set and domain. A label's only group stays in training."""
    strata: dict[tuple[str, str, str], dict[str, int]] = defaultdict(dict)
    for clip in clips:
        if role_of(clip, recipe) not in ("noise", "gaps"):
            # Ordered by file name, so that the same data splits the same way wherever it lies.
            order = zlib.crc32(f"{recipe.seed}{clip.path.name}".encode())
            strata[clip.set, clip.domain, clip.label].setdefault(clip.group, order)
    held: set[str] = set()
    for (set_name, _, label), groups in strata.items():
        least = bool(label) or recipe.roles.get(set_name) == "rooms"
        count = min(max(least, round(recipe.validation_share * len(groups))), len(groups) - 1)
        held.update(sorted(groups, key=groups.__getitem__)[:count])
    return held - {min(groups, key=groups.__getitem__) for groups in strata.values() if groups.keys() <= held}


def _labels(clips: Manifest, recipe: Recipe) -> list[str]:
    return sorted({clip.label for clip in clips if role_of(clip, recipe) == "sounds"})


def load_corpora(clips: Manifest, recipe: Recipe, cache: Path, track: Track, known: Sequence[str] = ()) -> Corpora:
    """Noise is too scarce to split, so each corpus gets all of it. A gap stays with its recording."""
    require_files(clips)
    labels = [*known, *(label for label in _labels(clips, recipe) if label not in known)]
    parts: dict[tuple[str, str], list[Recording]] = defaultdict(list)
    cached = Cache(cache, recipe.sample_rate)
    for clip in track(clips, "Decoding"):
        role = role_of(clip, recipe)
        if role == "support":
            role = "sounds" if clip.label in labels else "unlabelled"
            clip = clip if role == "sounds" else replace(clip, support_label=clip.label)
        recording = cached(clip if role == "sounds" else replace(clip, label=""))
        if recording.num_samples or clip.split == "test":
            parts[clip.split, role].append(recording)
        elif role != "gaps":
            log.warning("Left out %s: it is silent.", clip.path)
    noise, split = parts["train", "noise"] + parts["validation", "noise"], scored_split(clips, recipe)
    training, validation, scored = (
        Corpus(labels, parts[own, "sounds"], parts[own, "unlabelled"], parts[own, "rooms"], noise + parts[own, "gaps"])
        for own in ("train", "validation", split)
    )
    if missing := set(labels) - {*known, *(recording.clip.label for recording in training.sounds)}:
        example = next(clip for clip in clips if clip.label == min(missing))
        raise EdgeError(f"the label '{example.label}' of {example.path} has no training clips; add some, or drop it")
    if not scored.sounds and split == "test":
        raise EdgeError("the data has no test split to score; mark one, or --set scored_on=validation")
    if not scored.sounds:
        raise EdgeError("no labelled clip is left for validation; give each label at least two recordings")
    return Corpora(training, validation, scored)


def sampling_odds(sounds: list[Recording], recipe: Recipe) -> Floats:
    """Groups count equally within a label, and a label with ten times the groups is drawn twice as often."""
    clips = [recording.clip for recording in sounds]
    group_sizes = Counter((clip.label, clip.group) for clip in clips)
    odds = np.array([group_sizes[clip.label, clip.group] ** -0.75 for clip in clips])
    odds *= [SUPPORT_WEIGHT if role_of(clip, recipe) == "support" else 1 for clip in clips]
    _, label_of = np.unique([clip.label for clip in clips], return_inverse=True)
    odds *= np.bincount(label_of, odds)[label_of] ** -0.7
    return np.asarray(odds / odds.sum())


def companion_odds(recordings: list[Recording], recipe: Recipe) -> Floats:
    """Zero for what is no companion. A set with four times the audio is drawn twice as often."""
    labels = [[r.clip.label] if r.clip.label else recipe.candidates_of(r.clip)[:1] for r in recordings]
    lengths = np.array([r.num_samples for r in recordings]) * [bool({*own} & {*recipe.companions}) for own in labels]
    _, set_of = np.unique([recording.clip.set for recording in recordings], return_inverse=True)
    return np.asarray(lengths / np.sqrt(np.bincount(set_of, lengths)[set_of].clip(min=1)))


def varied_sounds(corpus: Corpus, recipe: Recipe, per_label: int, rng: np.random.Generator) -> list[Recording]:
    """Up to `per_label` of each label, from as many groups as possible, with no overlaps and supporting sets last."""
    alone = {recording.clip.label for recording in corpus.sounds if not recording.clip.beside}
    sounds = [corpus.sounds[i] for i in rng.permutation(len(corpus.sounds))]
    sounds = [recording for recording in sounds if not (recording.clip.beside and recording.clip.label in alone)]
    seen: Counter[object] = Counter()

    def nth(key: object) -> int:
        seen[key] += 1
        return seen[key]

    sounds.sort(key=lambda r: (role_of(r.clip, recipe) == "support", nth((r.clip.label, r.clip.group))))
    return [recording for recording in sounds if nth(recording.clip.label) <= per_label]
