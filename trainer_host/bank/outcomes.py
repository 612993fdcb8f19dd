"""How often the bank's candidates are right, on recordings that training never heard. `export` calibrates on this."""

from __future__ import annotations

from collections import Counter
from typing import Any

import numpy as np
import torch
from torch import Tensor

from edge_cl.arrays import Floats
from edge_cl.detect.bank import Bank
from edge_cl.detect.scoring import Candidate, clip_candidate, window_candidates
from trainer_host.bank.factory import Factory
from trainer_host.bank.recordings import Player
from trainer_host.data.cache import Recording
from trainer_host.progress import Track
from trainer_host.recipe import Recipe

PLAYS_PER_RECORDING = 8
UNFAMILIAR_SHARE = 0.25  # unlabelled plays for each labelled one; any label counts as wrong for them
OVERLAP_CHANCE = 0.25


def gather_outcomes(player: Player, factory: Factory, recipe: Recipe, track: Track) -> dict[str, Tensor]:
    """For each kind of candidate, rows of its evidence and then 1 if it was right; and each label's likeness."""
    corpus, rng = player.corpus, player.rng
    bank = Bank(factory.bare_bundle(corpus.labels, recipe), [])
    companions = [recording for recording in corpus.sounds if recording.clip.label in recipe.companions]
    rows: dict[str, list[tuple[float, ...]]] = {"clip": [], "leading": [], "second": []}
    embeddings: dict[str, dict[str, Floats]] = {}

    def note(kind: str, candidate: Candidate, *truth: str) -> None:
        if candidate.number < bank.background:
            rows[kind].append((*candidate.evidence, bank.labels[candidate.number] in truth))

    for recording in track(_plays(player, recipe), "Hearing the validation clips"):
        label, audio = recording.clip.label, player.excerpt(recording)
        heard = player.as_is(label, audio) if rng.random() < 0.5 else player.in_a_room(label, audio)
        embedding = factory.clip_embedding(heard, recipe.window_hops)
        note("clip", clip_candidate(bank, embedding), label, *recording.clip.beside)
        embeddings.setdefault(label, {})[recording.clip.group] = embedding
        over = companions[rng.integers(len(companions))] if companions and rng.random() < OVERLAP_CHANCE else None
        sounding = label, *recording.clip.beside, over.clip.label if over else label
        for window in factory.windows(player.stream(recording, over)):
            candidates = window_candidates(bank, window.embedding)
            note("leading", candidates.leading, *sounding)
            note("second", candidates.second, *sounding)
    embeddings.pop("", None)
    stacks = [np.stack(list(groups.values())) for groups in embeddings.values() if len(groups) > 1]
    likeness = [float((stack @ stack.T)[np.triu_indices(len(stack), 1)].mean()) for stack in stacks]
    return {kind: torch.tensor(values) for kind, values in rows.items()} | {"likeness": torch.tensor(likeness)}


def with_earlier(outcomes: dict[str, Tensor], earlier: dict[str, Any] | None) -> dict[str, Tensor]:
    """A learner's state keeps them all, so that a later run can be calibrated when the earlier clips are gone."""
    before = earlier["outcomes"] if earlier else {}
    return {key: torch.cat([before.get(key, torch.zeros(0)), new]) for key, new in outcomes.items()}


def _plays(player: Player, recipe: Recipe) -> list[Recording]:
    """Every label equally often, but the everyday companions three times as often; then some unfamiliar sounds."""
    sounds, unlabelled = player.corpus.sounds, player.corpus.unlabelled
    if not sounds:
        return []
    sizes = Counter(recording.clip.label for recording in sounds)
    odds = np.array([(3 if r.clip.label in recipe.companions else 1) / sizes[r.clip.label] for r in sounds])
    count = min(PLAYS_PER_RECORDING * len(sounds), recipe.calibration_plays)
    plays = [sounds[i] for i in player.rng.choice(len(sounds), count, p=odds / odds.sum())]
    unfamiliar = min(PLAYS_PER_RECORDING * len(unlabelled), round(UNFAMILIAR_SHARE * count))
    return plays + [unlabelled[i] for i in np.resize(player.rng.permutation(len(unlabelled)), unfamiliar)]
