"""The embedding's final linear map and the factory prototypes, from training data."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import torch
from sklearn.cluster import KMeans
from torch import Tensor, nn

from edge_cl.arrays import Floats, unit
from edge_cl.learn.transfer import Transfer
from edge_cl.model.bundle import Bundle
from edge_cl.model.encoder import Window, summarise_clip
from edge_cl.model.scorer import general_scorer
from trainer_host.bank.recordings import Heard, Player
from trainer_host.data.cache import Recording
from trainer_host.data.corpus import varied_sounds
from trainer_host.progress import Track
from trainer_host.recipe import Recipe
from trainer_host.whitening import principal_axes, whitening

CLIPS_PER_LABEL, VARIETY_PRIOR_CLIPS = 64, 3
OTHERS_PER_LABEL = 10
MOST_MAKES, CLIPS_PER_MAKE = 12, 25
SHRINKAGE = 0.01  # and more, the fewer the windows
PLAYS_PER_NOISE_TAKE, BACKGROUND_KINDS = 10, 8
DRIFT_CLIPS = 600
PLACE_SETS = 2  # the first sets, which more data of a known label adds again


class Hearings(NamedTuple):
    """One recording, four ways."""

    clean: Heard
    roomy: Heard
    brief: Heard
    brief_roomy: Heard


@dataclass(frozen=True)
class Factory:
    centre: Floats
    projection: Floats
    prototypes: Floats  # [sets, labels, embedding]: the clips as they are, in rooms, two varieties, brief excerpts
    backgrounds: Floats
    unknowns: Floats = field(default_factory=lambda: np.zeros(0, np.float32))  # one for each supporting class

    def embed(self, pooled: Floats) -> Floats:
        return unit((pooled - self.centre) @ self.projection)

    def layer(self) -> nn.Module:
        """`embed` in PyTorch, short of its scaling to unit length."""
        layer = nn.Linear(*self.projection.shape)
        layer.weight.data = torch.from_numpy(self.projection.T.copy())
        layer.bias.data = torch.from_numpy(-self.centre @ self.projection)
        return layer

    def windows(self, heard: Heard) -> list[Window]:
        return [Window(one, 0, float(power)) for one, power in zip(self.embed(heard.pooled), heard.powers, strict=True)]

    def clip_embedding(self, heard: Heard, window_hops: int) -> Floats:
        return summarise_clip(self.windows(heard), window_hops, self.backgrounds).embedding

    def with_backgrounds(self, player: Player, recipe: Recipe) -> Factory:
        takes = BACKGROUND_KINDS + recipe.calibration_plays // PLAYS_PER_NOISE_TAKE
        noise = self.embed(np.concatenate([player.noise().pooled for _ in range(takes)]))
        kinds = KMeans(BACKGROUND_KINDS, n_init=3, random_state=0).fit(noise).cluster_centers_
        silence = self.embed(player.as_is("", np.zeros(2 * recipe.window_samples, "f4")).pooled)
        return replace(self, backgrounds=unit(np.vstack([kinds, silence[0], silence[-1]])))

    def carried(self, old: Player, new: Player, recordings: list[Recording], track: Track) -> Factory:
        """With the prototypes moved as `recordings` moved from one network to the other. Both players draw alike."""
        sides: tuple[list[Floats], list[Floats]] = ([], [])
        for index in track(
            np.random.default_rng(0).permutation(len(recordings))[:DRIFT_CLIPS].tolist(), "Measuring drift"
        ):
            for side, player in zip(sides, (old, new), strict=True):
                audio = player.excerpt(recordings[index])
                side += [self.embed(hear("", audio).pooled) for hear in (player.as_is, player.in_a_room)]
        transfer = Transfer.fit(np.concatenate(sides[0]), np.concatenate(sides[1]))
        prototypes = np.stack([transfer(vectors) for vectors in self.prototypes])
        unknowns = transfer(self.unknowns) if len(self.unknowns) else self.unknowns
        return replace(self, prototypes=prototypes, backgrounds=transfer(self.backgrounds), unknowns=unknowns)

    def bare_bundle(self, labels: list[str], recipe: Recipe, likeness: float) -> Bundle:
        """Enough for a bank: no graphs, and the general scorer."""
        shapes, companions = (
            (recipe.mel, recipe.hop_samples, recipe.window_hops),
            [x for x in recipe.companions if x in labels],
        )
        bundle = Bundle(*shapes, labels, self.prototypes, self.backgrounds, general_scorer(likeness), {}, [])
        return replace(bundle, companions=companions, unknowns=self.unknowns)

    def state(self) -> dict[str, Tensor]:
        return {name: torch.from_numpy(array).float() for name, array in vars(self).items()}

    @classmethod
    def from_state(cls, state: dict[str, Tensor]) -> Factory:
        return cls(**{name: tensor.numpy() for name, tensor in state.items()})


def build_factory(player: Player, recipe: Recipe, track: Track, shrinkage: float = SHRINKAGE) -> Factory:
    """The whitening evens out both what varies within a class and what a room does to any one sound.

    Beepers and unlabelled sounds have a part in it, so that the embedding can tell apart what users teach.
    """
    by_label, corpus = _hearings(player, recipe, track), player.corpus
    count = OTHERS_PER_LABEL * len(corpus.labels)
    others = [player.excerpt(corpus.unlabelled[at]) for at in player.rng.permutation(len(corpus.unlabelled))[:count]]
    others += [player.beeper() for _ in range(round(count * bool(recipe.beeper_share) / 2))]
    classes = [_whole_windows([heard for own in by_label[label] for heard in own], recipe) for label in corpus.labels]
    sounds = [_whole_windows(own, recipe) for label in corpus.labels for own in by_label[label]]
    sounds += [
        _whole_windows([player.as_is("", one), player.in_a_room("", one), player.in_a_room("", one)], recipe)
        for one in others
    ]
    pooled, groups = (
        np.concatenate([*classes, *sounds]),
        np.repeat(range(len(classes) + len(sounds)), [*map(len, classes + sounds)]),
    )
    centre = np.concatenate(classes).mean(0)
    projection = whitening(pooled, groups, shrinkage + pooled.shape[1] / sum(map(len, classes)))
    projection = projection @ principal_axes((np.concatenate(sounds) - centre) @ projection, recipe.embedding)
    factory = Factory(centre, projection, np.zeros(0), np.zeros(0)).with_backgrounds(player, recipe)
    prototypes = [_prototypes(factory, by_label[label], recipe) for label in player.corpus.labels]
    factory = replace(factory, prototypes=np.stack(prototypes, 1), unknowns=_unknowns(factory, player, recipe))
    return with_makes(factory, player, recipe)


def with_makes(factory: Factory, player: Player, recipe: Recipe) -> Factory:
    """A class of machines is many distinct makes, such as piezos, horns and bells. Each gets a prototype."""
    rows = [list(vectors) for vectors in factory.prototypes.swapaxes(0, 1)]
    for label, own in zip(player.corpus.labels, rows, strict=True):
        machines = [
            one for one in player.corpus.sounds if one.clip.label == label and one.clip.set in recipe.exact_speed
        ]
        excerpts = [player.excerpt(one) for one in machines[: MOST_MAKES * CLIPS_PER_MAKE]]
        heard = [[hear("", one) for hear in (player.as_is, player.in_a_room)] for one in excerpts]
        if count := len(heard) // CLIPS_PER_MAKE:
            clips = unit(
                np.array([[factory.clip_embedding(one, recipe.window_hops) for one in two] for two in heard]).sum(1)
            )
            own += list(unit(KMeans(count, n_init=3, random_state=0).fit(clips).cluster_centers_))
    return replace(factory, prototypes=stacked(rows))


def _whole_windows(hearings: Sequence[Heard], recipe: Recipe) -> Floats:
    """Where a clip has any. A brief excerpt has one, and counts as a few."""
    wholes = (heard.pooled[min(recipe.window_hops, len(heard.pooled)) - 1 :] for heard in hearings)
    return np.concatenate([np.repeat(whole, max(1, recipe.window_hops // len(whole)), 0) for whole in wholes])


def _unknowns(factory: Factory, player: Player, recipe: Recipe) -> Floats:
    """A frying pan has no label, but with a prototype of its own it no longer passes for rain."""
    sums: dict[str, Floats] = {}
    corpus = player.corpus
    for name in corpus.classes[len(corpus.labels) :]:
        own = [recording for recording in corpus.unlabelled if recording.clip.support_label == name]
        for number, at in enumerate(player.rng.permutation(len(own))[:CLIPS_PER_LABEL]):
            heard = (player.in_a_room if number % 2 else player.as_is)("", player.excerpt(own[at]))
            sums[name] = sums.get(name, 0) + factory.clip_embedding(heard, recipe.window_hops)
    return unit(np.array([*sums.values()], np.float32).reshape(-1, factory.backgrounds.shape[1]))


def extend_factory(factory: Factory, player: Player, recipe: Recipe, track: Track) -> Factory:
    """With a later task's labels. A known label keeps its prototypes, and gains those of its new recordings."""
    found = {label: _prototypes(factory, own, recipe) for label, own in _hearings(player, recipe, track).items()}
    labels, known = player.corpus.labels, factory.prototypes.shape[1]
    rows = [list(vectors) for vectors in factory.prototypes.swapaxes(0, 1)] + [list(found[x]) for x in labels[known:]]
    for number, label in enumerate(labels[:known]):
        rows[number] += list(found[label][:PLACE_SETS]) if label in found else []
    return replace(factory, prototypes=stacked(rows))


def stacked(by_label: list[list[Floats]]) -> Floats:
    """[sets, labels, embedding]. A label with fewer prototypes than another repeats its own."""
    shape = max(map(len, by_label)), len(by_label[0][0])
    return np.stack([np.resize(np.stack(own), shape) for own in by_label], 1)


def _hearings(player: Player, recipe: Recipe, track: Track) -> dict[str, list[Hearings]]:
    by_label: dict[str, list[Hearings]] = {}
    for recording in track(
        varied_sounds(player.corpus, recipe, CLIPS_PER_LABEL, player.rng), "Hearing the training clips"
    ):
        label, excerpt = recording.clip.label, player.excerpt(recording)
        whole = player.as_is(label, excerpt), player.in_a_room(label, excerpt)
        brief = player.as_is(label, player.glimpse(recording)), player.in_a_room(label, player.glimpse(recording))
        by_label.setdefault(label, []).append(Hearings(*whole, *brief))
    return by_label


def _prototypes(factory: Factory, recordings: list[Hearings], recipe: Recipe) -> Floats:
    """[sets, embedding] of one label."""
    embeddings = np.array([[factory.clip_embedding(heard, recipe.window_hops) for heard in own] for own in recordings])
    clean, roomy, brief, brief_roomy = embeddings.mean(0)
    glimpsed = unit(brief + brief_roomy) + unit(clean + roomy)
    return unit(np.stack([clean, roomy, *_varieties(unit(embeddings[:, 0] + embeddings[:, 1])), glimpsed]))


def _varieties(clips: Floats) -> Floats:
    """A class's two main kinds, each drawn toward the class's mean so that one odd clip makes no prototype."""
    kinds = KMeans(2, n_init=3, random_state=0).fit_predict(clips) if len(clips) > 1 else np.zeros(1)
    return np.stack([clips[kinds == kind].sum(0) + VARIETY_PRIOR_CLIPS * clips.mean(0) for kind in (0, 1)])
