"""From a finished run to a bundle. Only the scorer's fit needs the run's data."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from edge_cl.arrays import Floats
from edge_cl.errors import EdgeError
from edge_cl.model.bundle import Bundle
from edge_cl.model.runtimes import GRAPHS
from edge_cl.profiles import Profile
from edge_cl.synth.rooms import room_tone
from edge_cl.synth.sounds import random_beeper
from edge_cl.synth.vocoder import Vocoder
from trainer_host.bank.domains import DomainBank
from trainer_host.bank.factory import Factory
from trainer_host.bank.likeness import mean_likeness
from trainer_host.bank.sets import streaming
from trainer_host.data.corpus import Corpus, load_corpora, role_of
from trainer_host.decisions.fit import FALSE_ALARMS_PER_HOUR, fitted_scorer
from trainer_host.export.budgets import at_hop, require_budget, within_budgets
from trainer_host.export.convert import int8_graphs
from trainer_host.export.generator import packed_generator
from trainer_host.export.parity import check_parity
from trainer_host.export.step import Step
from trainer_host.export.upgrade import map_from
from trainer_host.export.weights import packed_weights, provenance
from trainer_host.models.frontend import Frontend
from trainer_host.models.lejepa import LeJepa, Sliding
from trainer_host.models.network import Network, size_of
from trainer_host.progress import Track, silent
from trainer_host.recipe import Recipe
from trainer_host.replay.methods import MEMORIES
from trainer_host.run import Learned, Run

log = logging.getLogger(__name__)
PARITY_SOUNDS = {"edge": 24, "lejepa": 4}  # of each kind; a sliding window costs far more


def export_bundle(
    run: Run,
    with_generator: bool = True,
    profile: Profile | None = None,
    false_alarms_per_hour: float = FALSE_ALARMS_PER_HOUR,
    replaces: Sequence[Bundle] = (),
    track: Track = silent,
) -> Bundle:
    profile = profile or Profile()
    recipe, learned = at_hop(run.recipe, profile.hop_s), run.learned()
    if recipe.model == "snippet" or not learned.model:
        raise EdgeError(f"{run.folder} holds a snippet model, which cannot stream; only edge and LeJEPa models export")
    network, factory = (
        trained(learned.model, recipe)
        if recipe.model == "edge"
        else _sliding(learned.model, recipe, len(learned.tasks))
    )
    generator = packed_generator(learned, recipe, with_generator)
    step = Step(network, factory.layer(), (recipe.hop_steps, recipe.bands))
    size = size_of(step, step.example, recipe)
    require_budget(profile, "multiply_adds_per_s", size["multiply_adds_per_s"])
    log.info("%s parameters, %s multiply-adds a second. Converting to int8.", *(f"{n:,}" for n in size.values()))
    bundle = replace(
        factory.bare_bundle(learned.labels, recipe, mean_likeness(learned.model["outcomes"])),
        graphs=int8_graphs(step, [profile.runtime] if profile.runtime else GRAPHS),
        profile=profile,
        generator=generator,
        credits=learned.credits,
        provenance=provenance(learned, run.recipe),
        training=packed_weights(learned) if recipe.model == "edge" and not profile.name else b"",
    )
    audio = _parity_audio(learned, recipe)
    reference = factory.embed(network(Frontend(recipe.mel)(torch.from_numpy(audio))[None]).pooled[0].numpy())
    for runtime, cosine in check_parity(bundle, audio, reference).items():
        log.info("On %s, the mean cosine to PyTorch's embeddings is %.4f.", runtime, cosine)
    if replaces:
        heard = load_corpora(
            [c for c in run.clips if c.split != "test"], _untested(recipe), run.cache, track, learned.labels
        ).training
        bundle = replace(bundle, maps={old.id: map_from(old, bundle, heard, track) for old in replaces})
    if held_out := _held_out(run, learned.labels, track):
        bundle = replace(bundle, scorer=fitted_scorer(bundle, held_out, recipe, track, false_alarms_per_hour))
    return within_budgets(bundle.identified())


def _held_out(run: Run, labels: list[str], track: Track) -> Corpus | None:
    """Never the test clips, even if the run was scored on them."""
    clips = [clip for clip in run.clips if clip.split == "validation" or role_of(clip, run.recipe) == "noise"]
    if missing := [clip.path for clip in clips if not clip.path.is_file()]:
        log.warning("The bundle gets the general scorer and threshold, as the run's data is gone (%s).", missing[0])
        return None
    return load_corpora(clips, _untested(run.recipe), run.cache, track, labels).validation


def _untested(recipe: Recipe) -> Recipe:
    return replace(recipe, scored_on="validation")


def trained(model: dict[str, Any], recipe: Recipe) -> tuple[Network, Factory]:
    network = Network(recipe).eval()
    network.load_state_dict(model["network"])
    return network, Factory.from_state(model["factory"])


def _sliding(model: dict[str, Any], recipe: Recipe, num_domains: int) -> tuple[Sliding, Factory]:
    if model["given"]:
        log.warning(
            "The first domain came from a checkpoint and has no prototypes, so the bundle knows only the others."
        )
    network, factory = streaming(LeJepa.from_state(model, recipe, num_domains), DomainBank(**model["bank"]))
    return network, replace(factory, backgrounds=model["backgrounds"].numpy())


def _parity_audio(learned: Learned, recipe: Recipe) -> Floats:
    """Beepers, noises and whatever the run can replay, loud and quiet by turns; then silence."""
    rng, rate, span = np.random.default_rng(0), recipe.sample_rate, recipe.window_samples
    count = PARITY_SOUNDS[recipe.model]
    sounds = [np.resize(random_beeper(rng).play(3, rate), span) / 4 for _ in range(count)]
    sounds += [room_tone(span, rate, rng) / 10 for _ in range(count)]
    if learned.memory:
        torch.manual_seed(0)
        vocoder, memory = Vocoder(recipe.mel), MEMORIES[recipe.replay](recipe, learned.memory)
        sounds += [vocoder(one.numpy(), rng) for one in memory.sample(2 * count).spectrograms]
    played = [
        sounds[index] * np.float32(0.02 if at % 2 else 2) for at, index in enumerate(rng.permutation(len(sounds)))
    ]
    return np.concatenate([*played, np.zeros(span, np.float32)])
