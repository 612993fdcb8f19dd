"""Fits the probabilities that the device reports, on recordings that training never heard."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
from sklearn.linear_model import LogisticRegression

from edge_cl.arrays import Floats
from edge_cl.learning.bank import Bank
from edge_cl.model.calibration import Calibration
from edge_cl.scoring import Candidate, clip_candidate, window_candidates
from trainer_host.data.cache import Recording
from trainer_host.export.factory import Factory
from trainer_host.export.recordings import Heard, Player
from trainer_host.progress import Track
from trainer_host.recipe import Recipe

PLAYS_PER_RECORDING, MOST_PLAYS = 8, 1500
UNFAMILIAR_SHARE = 0.25  # unlabelled plays for each labelled one; any label counts as wrong for them
OVERLAP_CHANCE = 0.25


@dataclass
class _Outcomes:
    evidence: list[tuple[float, ...]] = field(default_factory=list)
    right: list[bool] = field(default_factory=list)

    def add(self, candidate: Candidate, bank: Bank, truth: set[str]) -> None:
        self.evidence.append(candidate.evidence)
        self.right.append(candidate.number != bank.background and bank.labels[candidate.number] in truth)

    def weights(self) -> list[float]:
        """One imagined hit and one miss keep the fit finite where a model is always right."""
        evidence = np.array(self.evidence)
        evidence = np.vstack([evidence, evidence.mean(0), evidence.mean(0)])
        fit = LogisticRegression(C=100, max_iter=1000).fit(evidence, [*self.right, True, False])
        return [round(float(weight), 4) for weight in (*fit.coef_[0], fit.intercept_[0])]


def calibrate(player: Player, factory: Factory, bank: Bank, recipe: Recipe, track: Track) -> Calibration:
    corpus, rng = player.corpus, player.rng
    companions = [recording for recording in corpus.sounds if recording.clip.label in recipe.companions]
    clip, leading, second = _Outcomes(), _Outcomes(), _Outcomes()
    embeddings: dict[str, dict[str, Floats]] = {}

    def hear_stream(heard: Heard, truth: set[str]) -> None:
        for window in heard.windows(factory.centre, factory.projection):
            first, other, _ = window_candidates(bank, window.embedding)
            if first.number != bank.background:
                leading.add(first, bank, truth)
            second.add(other, bank, truth)

    for recording in track(_plays(player, recipe), "Calibrating"):
        label, audio = recording.clip.label, player.excerpt(recording)
        heard = player.as_is(label, audio) if rng.random() < 0.5 else player.in_a_room(label, audio)
        embedding = factory.clip_embedding(heard, recipe.window_hops)
        clip.add(clip_candidate(bank, embedding), bank, {label})
        embeddings.setdefault(label, {})[recording.clip.group] = embedding
        over = companions[rng.integers(len(companions))] if companions and rng.random() < OVERLAP_CHANCE else None
        hear_stream(player.stream(recording, over), {label, over.clip.label if over else label})
    embeddings.pop("", None)
    return Calibration(clip.weights(), leading.weights(), second.weights(), _likeness(embeddings))


def _plays(player: Player, recipe: Recipe) -> list[Recording]:
    """Every label equally often, but the everyday companions three times as often; then some unfamiliar sounds."""
    sounds, unlabelled = player.corpus.sounds, player.corpus.unlabelled
    sizes = Counter(recording.clip.label for recording in sounds)
    odds = np.array([(3 if r.clip.label in recipe.companions else 1) / sizes[r.clip.label] for r in sounds])
    count = min(PLAYS_PER_RECORDING * len(sounds), MOST_PLAYS)
    plays = [sounds[i] for i in player.rng.choice(len(sounds), count, p=odds / odds.sum())]
    unfamiliar = min(PLAYS_PER_RECORDING * len(unlabelled), round(UNFAMILIAR_SHARE * count))
    return plays + [unlabelled[i] for i in np.resize(player.rng.permutation(len(unlabelled)), unfamiliar)]


def _likeness(embeddings: dict[str, dict[str, Floats]]) -> float:
    """The mean cosine between different groups of a label. With no such pair, taught sounds get no gain."""
    stacks = [np.stack(list(groups.values())) for groups in embeddings.values() if len(groups) > 1]
    means = [(stack @ stack.T)[np.triu_indices(len(stack), 1)].mean() for stack in stacks]
    return round(float(np.clip(np.mean(means or [1]), 0.05, 1)), 4)
