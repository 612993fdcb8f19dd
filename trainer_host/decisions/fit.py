"""Fits a bundle's scorer to episodes, and sets its operating point. The device's own code gathers the evidence."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from edge_cl.arrays import Floats
from edge_cl.detect.bank import IGNORED, PLACE, Bank
from edge_cl.detect.events import EventTracker
from edge_cl.detect.scoring import Candidates, Context, candidates, scores
from edge_cl.learn.prototypes import bank_of
from edge_cl.model.bundle import Bundle
from edge_cl.model.model import Model
from edge_cl.model.scorer import Perceptron, Scorer, gains_and_biases, log_odds
from trainer_host.data.corpus import Corpus
from trainer_host.decisions.episodes import IGNORE, PLAYS, Episode, Life, Play
from trainer_host.decisions.sources import Source
from trainer_host.progress import Track
from trainer_host.recipe import Recipe

log = logging.getLogger(__name__)
FALSE_ALARMS_PER_HOUR = 4.0  # of all labels together
LEAST_SOUNDS = 100  # a fit to fewer does worse than none
EVENINGS_PER_EPISODE = 0.4
# How life differs from the episodes: far more television than alerts, and far more factory sounds than taught ones.
TELEVISION_WEIGHT, STRANGERS = 3.5, 50
FACTORY_WEIGHT = 3.0  # of a right one, since the episodes seek out sounds that mislead
TAUGHT_WEIGHT, LEAK_WEIGHT = 2.4, 3.0  # what users teach or ignore is what keeps coming back
MACHINE_WEIGHT = 2.0  # and a machine far more often than its near twins do
PROMPT_HOPS = 2
UNLABELLED_WEIGHT = 0.4  # an unlabelled sound may well be what the model takes it for
LATER_WEIGHT = 0.25  # of a long sound's later stretches
TRUST = 0.3  # in the general scorer: the cost of moving one weight by one, in examples
TEMPERATURE = 0.06
THRESHOLDS = np.arange(0.5, 0.96, 0.01).round(2).tolist()


class Chance(NamedTuple):
    """A label's candidacy during one sound, or for a few seconds between sounds."""

    evidence: list[Floats]  # of each hop
    right: bool
    weight: float


class Rivalry(NamedTuple):
    """One bank against some embeddings."""

    fixed: Tensor  # [embeddings, hypotheses]: the similarities that the scorer has no say in
    cosines: Tensor  # [embeddings, scaled prototypes]
    traits: Tensor
    numbers: Tensor  # of each scaled prototype's hypothesis
    right: Tensor  # [embeddings, hypotheses]


def fitted_scorer(
    bundle: Bundle, corpus: Corpus, recipe: Recipe, track: Track, false_alarms_per_hour: float = FALSE_ALARMS_PER_HOUR
) -> Scorer:
    """`corpus` is what training never heard."""
    if len(corpus.sounds) < LEAST_SOUNDS:
        log.info("With under %d labelled validation clips, the bundle gets the general scorer.", LEAST_SOUNDS)
        return bundle.scorer
    life = Life(Model(bundle), corpus, recipe)
    count = math.ceil(min(recipe.calibration_plays, 16 * len(corpus.sounds)) / PLAYS)
    episodes = [life.episode() for _ in track(range(count), "Simulating episodes")]
    evenings = [life.evening() for _ in range(int(EVENINGS_PER_EPISODE * count * life.has_television))]
    return scorer_from(bundle, episodes, evenings, false_alarms_per_hour)


def scorer_from(
    bundle: Bundle, episodes: list[Episode], evenings: list[Episode], false_alarms_per_hour: float
) -> Scorer:
    if episodes:
        bundle = replace(bundle, scorer=replace(bundle.scorer, affine=_fitted_affine(bundle, episodes)))
        bundle = replace(bundle, scorer=replace(bundle.scorer, logit=_fitted_logit(bundle, episodes + evenings)))
    if not evenings:
        return bundle.scorer
    return replace(bundle.scorer, threshold=operating_point(bundle, evenings, false_alarms_per_hour))


def operating_point(bundle: Bundle, evenings: list[Episode], false_alarms_per_hour: float) -> float:
    """The lowest threshold at which talk and music raise no more than this, over all other labels."""
    bank, hop_s, heard = bank_of(bundle, []), bundle.hop_samples / bundle.sample_rate, []
    for episode in evenings:
        for found, plays in heard_in(episode, bank):
            excused = {*bundle.companions, *(label for play in plays for label in play.source.also)}
            heard.append({label: p for label, p in scores(bank, found).items() if label not in excused})
    hours = len(heard) * hop_s / 3600
    for threshold in THRESHOLDS:
        tracker = EventTracker(dict.fromkeys(bank.labels, threshold))
        count = sum(
            event.type == "start" for at, own in enumerate(heard) for event in tracker.push(own, at * hop_s, None)
        )
        if count <= false_alarms_per_hour * hours:
            break
    log.info("At a threshold of %.2f, %.1f hours of talk and music raise %d events.", threshold, hours, count)
    return float(threshold)


def bank_in(bundle: Bundle, episode: Episode, for_clips: bool = False) -> Bank:
    kept = [number for number, label in enumerate(bundle.labels) if label not in episode.replaced]
    labels = [bundle.labels[number] for number in kept]
    records = [one for one in episode.records if one.label not in episode.replaced]
    return bank_of(replace(bundle, labels=labels, prototypes=bundle.prototypes[:, kept]), records, for_clips)


def heard_in(episode: Episode, bank: Bank) -> Iterator[tuple[Candidates, list[Play]]]:
    """For each hop, its candidates and what is sounding."""
    context = Context(bank)
    for at, (window, rise_db) in enumerate(zip(episode.windows, episode.rises_db, strict=True)):
        context.hear(window.power, rise_db)
        match = bank.match(window.embedding)
        yield candidates(bank, match, context), [play for play in episode.plays if play.first <= at <= play.last]
        context.remember(match.similarities)


def _fitted_affine(bundle: Bundle, episodes: list[Episode]) -> Perceptron:
    """Each kind of prototype gets the scale and bias under which the right hypothesis most often leads."""
    rng = np.random.default_rng(0)
    clips = [(one.source, one.clip) for episode in episodes for one in episode.plays if one.clip is not None]
    rivalries = [
        _rivalry(bundle, episode, [clips[at] for at in rng.permutation(len(clips))[:STRANGERS]]) for episode in episodes
    ]

    def loss(affine: Callable[[Tensor], Tensor]) -> Tensor:
        total = torch.zeros(())  # the logarithm keeps hopeless sounds from ruling it
        for fixed, cosines, traits, numbers, right in (rivalries[at] for at in rng.integers(len(rivalries), size=4)):
            gains, biases = gains_and_biases(affine, traits)
            logits = (
                fixed.scatter_reduce(1, numbers.expand_as(cosines), cosines * (1 + gains) + biases, "amax")
                / TEMPERATURE
            )
            total = (
                total
                + (logits.logsumexp(1) - logits.masked_fill(~right, -1e3).logsumexp(1)).add(4).log().mean() * 4 / 4
            )
        return total

    return _fitted(
        bundle.scorer.affine, loss, sum(len(one.right) for one in rivalries) / 10, min(1500, 40 * len(episodes))
    )


def _rivalry(bundle: Bundle, episode: Episode, strangers: list[tuple[Source, Floats]]) -> Rivalry:
    bank, window = bank_in(bundle, episode, for_clips=True), bundle.window_hops
    sounds = [one for one in episode.plays if not one.companion]
    heard = [(one.source, one.clip) for one in sounds if one.clip is not None] + strangers
    heard += [(one.source, episode.windows[one.first + age].embedding) for one in sounds for age in (1, window - 1)]
    names, right = [*bank.labels, IGNORE], np.zeros((len(heard), len(bank.labels) - IGNORED), bool)
    for row, (source, _) in zip(right, heard, strict=True):
        wanted, open_ = episode.answers(source)
        wanted = wanted - {source.kind} or wanted  # the user's name for a sound comes before the factory's
        row[:PLACE] = [name in wanted for name in names]
        if not row.any():  # anything but one of the user's lessons
            row[:PLACE], row[PLACE:] = [name in open_ or name in bundle.labels for name in names], True
    idle = [w for at, w in enumerate(episode.windows) if not any(p.first <= at <= p.last for p in episode.plays)][::4]
    quiet = np.zeros((len(idle), right.shape[1]), bool)
    quiet[:, PLACE if episode.place else slice(PLACE + 1, None)] = True
    embeddings = np.stack([*(embedding for _, embedding in heard), *(one.embedding for one in idle)])
    cosines = torch.from_numpy(bank.scorer.stretched(embeddings @ bank.vectors.T)).float()
    numbers = torch.tensor([bank.number_of(one) for one in bank.prototypes])
    present, scaled = torch.from_numpy(bank.vectors.any(1)), torch.tensor([one.is_scaled for one in bank.prototypes])
    fixed = torch.full((len(cosines), right.shape[1]), -1.0)
    fixed.scatter_reduce_(1, numbers[present & ~scaled].expand(len(cosines), -1), cosines[:, present & ~scaled], "amax")
    own = present & scaled
    return Rivalry(
        fixed,
        cosines[:, own],
        torch.from_numpy(bank.traits)[own],
        numbers[own],
        torch.from_numpy(np.vstack([right, quiet])),
    )


def _fitted_logit(bundle: Bundle, episodes: list[Episode]) -> Perceptron:
    """An event starts at any one hop, so a chance is judged by its best hop, beside its first ones and its mean."""
    chances = [chance for episode in episodes for chance in _chances(bundle, episode)]
    evidence = torch.from_numpy(np.array([row for chance in chances for row in chance.evidence]))
    right, weights = torch.tensor([(float(chance.right), chance.weight) for chance in chances]).T
    sizes, source = torch.tensor([len(chance.evidence) for chance in chances]), torch.Generator().manual_seed(0)
    firsts, hops = sizes.cumsum(0) - sizes, torch.arange(int(sizes.max()))

    def loss(logit: Callable[[Tensor], Tensor]) -> Tensor:
        some = torch.randint(len(chances), (1024,), generator=source)
        present = hops < sizes[some, None]
        logits = torch.full(present.shape, -30.0)
        logits[present] = log_odds(logit, evidence[(firsts[some, None] + hops)[present]])
        each = F.binary_cross_entropy_with_logits(logits, right[some, None].expand_as(logits), reduction="none")
        soon = torch.where(right[some, None].bool() & (hops >= PROMPT_HOPS), -30, logits)
        best, prompt = (
            F.binary_cross_entropy_with_logits(own.amax(1), right[some], reduction="none") for own in (logits, soon)
        )
        total: Tensor = (
            (best + prompt + (each * present).sum(1) / sizes[some]) * weights[some]
        ).mean() / weights.mean()
        return total

    return _fitted(bundle.scorer.logit, loss, float(weights.sum()) / 10, min(6000, 100 * len(episodes)))


def _chances(bundle: Bundle, episode: Episode) -> Iterable[Chance]:
    bank, clip_bank, span = bank_in(bundle, episode), bank_in(bundle, episode, for_clips=True), 2 * bundle.window_hops
    answers = {id(play): episode.answers(play.source) for play in episode.plays}
    chances: dict[object, Chance] = {}

    def note(found: Candidates, plays: list[Play], when: object, weight: float) -> None:
        sounds = [play for play in plays if not play.companion]
        returning = MACHINE_WEIGHT if any(one.source.exact for one in sounds) else 1
        for number, evidence in zip(found.numbers, found.evidence, strict=True):
            label = bank.labels[number] if number < len(bank.labels) else IGNORE
            right, open_ = (any(label in answers[id(play)][side] for play in plays) for side in (0, 1))
            if label in bundle.companions:
                right, own = right or open_, LATER_WEIGHT
            elif right or open_:
                own = right * (FACTORY_WEIGHT if label in bundle.labels else TAUGHT_WEIGHT * returning)
            elif any(IGNORE in answers[id(play)][0] for play in sounds):
                own = LEAK_WEIGHT * returning
            else:
                own = UNLABELLED_WEIGHT if label in bundle.labels and any(not one.source.kind for one in sounds) else 1
            if own:
                chances.setdefault((label, when, right), Chance([], right, own * weight)).evidence.append(evidence)

    for at, (found, plays) in enumerate(heard_in(episode, bank)):
        first = max((play.first for play in plays if not play.companion), default=None)
        if first is None:
            note(found, plays, at // span, TELEVISION_WEIGHT if plays else 1)
        else:
            note(found, plays, (first, (at - first) // span), 1 if at - first < span else LATER_WEIGHT)
    for play in episode.plays:
        if play.clip is not None:  # `classify` is mostly given what it knows
            known = answers[id(play)][0] & set(bank.labels)
            note(candidates(clip_bank, clip_bank.match(play.clip)), [play], (id(play),), 1 if known else LATER_WEIGHT)
    return chances.values()


def _fitted(
    start: Perceptron, loss: Callable[[Callable[[Tensor], Tensor]], Tensor], examples: float, steps: int
) -> Perceptron:
    """It leaves `start` only as far as `examples` independent ones warrant."""
    anchors = [torch.from_numpy(part.copy()) for part in start]
    weights = [anchor.clone().requires_grad_() for anchor in anchors]
    optimiser = torch.optim.Adam(weights)
    for step in range(steps):
        optimiser.param_groups[0]["lr"] = 0.02 * min((step + 1) / 50, 1 - step / steps)
        optimiser.zero_grad()
        moved = torch.stack([(own - anchor).square().sum() for own, anchor in zip(weights, anchors, strict=True)]).sum()
        cost = loss(lambda rows: (rows @ weights[0] + weights[1]).relu() @ weights[2] + weights[3])
        (cost + TRUST * moved / examples).backward()
        optimiser.step()
    return Perceptron(*(own.detach().numpy().round(4) for own in weights))
