"""The map from an earlier model's embeddings, fitted on real audio, so that a device's `update` is quick and good."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from edge_cl.arrays import Floats
from edge_cl.audio.convert import converted
from edge_cl.learn.update import fitted_transfer
from edge_cl.model.bundle import Bundle, Map
from edge_cl.model.model import Model
from edge_cl.synth.sounds import random_beeper
from trainer_host.data.corpus import Corpus
from trainer_host.decisions.sources import Site, Source
from trainer_host.progress import Track

MOST_SOUNDS, LEAST_SOUNDS, SOUNDS_PER_SITE = 6000, 600, 30
BEEPER_CHANCE, NOISE_CHANCE, DRY_CHANCE = 0.12, 0.04, 0.35


def map_from(old: Bundle, new: Bundle, corpus: Corpus, track: Track) -> Map:
    """Unlabelled recordings count as much as any: what users teach is none of the classes."""
    rng, rate, recordings = np.random.default_rng(0), new.sample_rate, corpus.sounds + corpus.unlabelled
    order = np.resize(rng.permutation(len(recordings)), min(max(len(recordings), LEAST_SOUNDS), MOST_SOUNDS))

    def sounds() -> Iterator[Floats]:
        for count, number in enumerate(track(order.tolist(), f"Mapping model {old.id}")):
            if not count % SOUNDS_PER_SITE:
                site = Site(corpus, rate, rng)
            beeper = random_beeper(rng) if rng.random() < BEEPER_CHANCE else None
            sound = Source("", recording=recordings[number], beeper=beeper).play(rate, rng)
            if rng.random() < DRY_CHANCE:
                sound = sound * np.float32(10 ** rng.uniform(-1.5, 0) / max(np.abs(sound).max(), 1e-6))
            else:
                sound = site.heard(np.pad(site.played(sound), rng.integers(rate)) * (rng.random() > NOISE_CHANCE))
            yield np.concatenate(list(converted([sound], rate, old.sample_rate)))

    transfer, recognised = fitted_transfer(Model(old), Model(new), sounds())
    return Map(transfer.matrix, recognised)
