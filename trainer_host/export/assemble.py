"""From a finished run to a bundle. It needs the run's folder alone, and none of its data."""

from __future__ import annotations

import logging
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from edge_cl.arrays import Floats
from edge_cl.audio.spectrograms import Vocoder
from edge_cl.audio.synthesis import random_beeper, room_tone
from edge_cl.errors import EdgeError
from edge_cl.model.bundle import Bundle
from trainer_host.bank.factory import Factory
from trainer_host.export.calibrate import calibrate
from trainer_host.export.convert import int8_graphs
from trainer_host.export.generator import packed_generator
from trainer_host.export.parity import check_parity
from trainer_host.export.step import Step
from trainer_host.models.frontend import Frontend
from trainer_host.models.network import Network, size_of
from trainer_host.recipe import Recipe
from trainer_host.replay.methods import MEMORIES
from trainer_host.run import Learned, Run

log = logging.getLogger(__name__)
PARITY_SOUNDS = 24  # of each kind


def export_bundle(run: Run, with_generator: bool = True) -> Bundle:
    recipe, learned = run.recipe, run.learned()
    if recipe.model != "edge" or not learned.model:
        raise EdgeError(f"{run.folder} holds a {recipe.model} model, which cannot stream; only edge models export")
    network, factory = trained(learned.model, recipe)
    generator = packed_generator(learned, recipe, with_generator)
    step = Step(network, factory.layer(), (recipe.hop_steps, recipe.bands))
    size = size_of(step, step.example, recipe)
    log.info("%s parameters, %s multiply-adds a second. Converting to int8.", *(f"{n:,}" for n in size.values()))
    bundle = replace(
        factory.bare_bundle(learned.labels, recipe),
        calibration=calibrate(learned.model["outcomes"]),
        graphs=int8_graphs(step),
        generator=generator,
        credits=learned.credits,
    )
    audio = _parity_audio(learned, recipe)
    reference = factory.embed(network(Frontend(recipe.mel)(torch.from_numpy(audio))[None]).pooled[0].numpy())
    for runtime, cosine in check_parity(bundle, audio, reference).items():
        log.info("On %s, the mean cosine to PyTorch's embeddings is %.4f.", runtime, cosine)
    return bundle.identified()


def trained(model: dict[str, Any], recipe: Recipe) -> tuple[Network, Factory]:
    network = Network(recipe).eval()
    network.load_state_dict(model["network"])
    return network, Factory.from_state(model["factory"])


def _parity_audio(learned: Learned, recipe: Recipe) -> Floats:
    """Beepers, noises and whatever the run can replay, loud and quiet by turns; then silence."""
    rng, rate, span = np.random.default_rng(0), recipe.sample_rate, recipe.window_hops * recipe.hop_samples
    sounds = [np.resize(random_beeper(rng).play(3, rate), span) / 4 for _ in range(PARITY_SOUNDS)]
    sounds += [room_tone(span, rate, rng) / 10 for _ in range(PARITY_SOUNDS)]
    if learned.memory:
        torch.manual_seed(0)
        vocoder, memory = Vocoder(recipe.mel), MEMORIES[recipe.replay](recipe, learned.memory)
        sounds += [vocoder(one.numpy(), rng) for one in memory.sample(2 * PARITY_SOUNDS).spectrograms]
    played = [
        sounds[index] * np.float32(0.02 if at % 2 else 2) for at, index in enumerate(rng.permutation(len(sounds)))
    ]
    return np.concatenate([*played, np.zeros(span, np.float32)])
