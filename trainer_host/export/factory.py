"""The embedding's final linear map and the factory prototypes, from training data."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
from sklearn.cluster import KMeans

from edge_cl.arrays import Floats, unit
from edge_cl.learning.bank import PRIOR_CLIPS
from edge_cl.learning.summaries import summarise_clip
from trainer_host.data.cache import Recording
from trainer_host.data.corpus import role_of
from trainer_host.export.recordings import Heard, Player
from trainer_host.progress import Track
from trainer_host.recipe import Recipe
from trainer_host.whitening import class_means, principal_axes, whitening

CLIPS_PER_LABEL = 64
SHRINKAGE = 0.1
NOISE_TAKES, BACKGROUND_KINDS = 160, 8


@dataclass(frozen=True)
class Factory:
    centre: Floats
    projection: Floats  # an embedding is unit((pooled - centre) @ projection)
    prototypes: Floats  # four sets: the clips as they are, the same clips in rooms, and two varieties
    backgrounds: Floats

    def clip_embedding(self, heard: Heard, window_hops: int) -> Floats:
        return summarise_clip(heard.windows(self.centre, self.projection), window_hops, self.backgrounds).embedding


def build_factory(player: Player, recipe: Recipe, track: Track) -> Factory:
    clean, roomy = [], []
    for recording in track(_chosen(player, recipe), "Hearing the training clips"):
        audio = player.excerpt(recording)
        clean.append(player.as_is(recording.clip.label, audio))
        roomy.append(player.in_a_room(recording.clip.label, audio))
    classes = np.array([player.corpus.labels.index(heard.label) for heard in clean])

    # Whole windows only, where a clip has any.
    windows = [heard.pooled[min(recipe.window_hops, len(heard.pooled)) - 1 :] for heard in clean + roomy]
    pooled, window_classes = np.concatenate(windows), np.repeat(np.tile(classes, 2), [len(w) for w in windows])
    centre, projection = pooled.mean(0), whitening(pooled, window_classes, SHRINKAGE)
    projection = projection @ principal_axes((pooled - centre) @ projection, recipe.embedding)

    noise = unit((np.concatenate([player.noise().pooled for _ in range(NOISE_TAKES)]) - centre) @ projection)
    kinds = KMeans(BACKGROUND_KINDS, n_init=3, random_state=0).fit(noise).cluster_centers_
    silence = (
        player.as_is("", np.zeros(2 * recipe.window_hops * recipe.hop_samples, "f4")).pooled - centre
    ) @ projection
    partial = Factory(centre, projection, np.zeros(0), unit(np.vstack([kinds, silence[0], silence[-1]])))

    sides = [np.stack([partial.clip_embedding(heard, recipe.window_hops) for heard in side]) for side in (clean, roomy)]
    both = unit(sides[0] + sides[1])
    varieties = np.stack([_varieties(both[classes == index]) for index in range(classes.max() + 1)], 1)
    return replace(partial, prototypes=unit(np.stack([*(class_means(side, classes) for side in sides), *varieties])))


def _varieties(clips: Floats) -> Floats:
    """A class's two main kinds, each drawn toward the class's mean so that one odd clip makes no prototype."""
    kinds = KMeans(2, n_init=3, random_state=0).fit_predict(clips) if len(clips) > 1 else np.zeros(1)
    return np.stack([clips[kinds == kind].sum(0) + PRIOR_CLIPS * clips.mean(0) for kind in (0, 1)])


def _chosen(player: Player, recipe: Recipe) -> list[Recording]:
    """Up to CLIPS_PER_LABEL of each label, from as many groups as possible, and supporting sets last."""
    sounds = [player.corpus.sounds[i] for i in player.rng.permutation(len(player.corpus.sounds))]
    seen: Counter[object] = Counter()

    def nth(key: object) -> int:
        seen[key] += 1
        return seen[key]

    sounds.sort(key=lambda r: (role_of(r.clip, recipe) == "support", nth((r.clip.label, r.clip.group))))
    return [recording for recording in sounds if nth(recording.clip.label) <= CLIPS_PER_LABEL]
