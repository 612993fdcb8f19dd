"""From a finished run to a bundle."""

from __future__ import annotations

import logging
from dataclasses import replace

import numpy as np
import torch
from torch import nn

from edge_cl.arrays import Floats, unit
from edge_cl.errors import EdgeError
from edge_cl.learning.bank import Bank
from edge_cl.model.bundle import Bundle
from edge_cl.model.calibration import Calibration
from trainer_host.data.corpus import load_corpora
from trainer_host.export.calibrate import calibrate
from trainer_host.export.convert import int8_graphs
from trainer_host.export.factory import Factory, build_factory
from trainer_host.export.parity import check_parity
from trainer_host.export.recordings import Player
from trainer_host.export.step import Step
from trainer_host.models.network import Network, size_of
from trainer_host.progress import Track, silent
from trainer_host.recipe import Recipe
from trainer_host.run import Run

log = logging.getLogger(__name__)
PARITY_CLIPS = 24


def export_bundle(run: Run, track: Track = silent) -> Bundle:
    recipe, network = run.recipe, trained_network(run)
    training, validation = (Player(network, c, recipe) for c in load_corpora(run.clips, recipe, run.cache, track))
    factory = build_factory(training, recipe, track)
    bundle = calibrated_bundle(run, factory, validation, track)
    step = Step(network, _embedding_layer(factory), (recipe.hop_steps, recipe.bands))
    size = size_of(step, step.example, recipe)
    log.info("%s parameters, %s multiply-adds a second. Converting to int8.", *(f"{n:,}" for n in size.values()))
    bundle = replace(bundle, graphs=int8_graphs(step))
    audio = _parity_audio(validation, recipe)
    reference = unit((validation.as_is("", audio).pooled - factory.centre) @ factory.projection)
    for runtime, cosine in check_parity(bundle, audio, reference).items():
        log.info("On %s, the mean cosine to PyTorch's embeddings is %.4f.", runtime, cosine)
    return bundle.identified()


def trained_network(run: Run) -> Network:
    checkpoint = run.load_checkpoint()
    if not checkpoint or len(checkpoint["history"]) < run.recipe.epochs:
        raise EdgeError(f"{run.folder} has not finished training; repeat its `edge-cl train` command to resume")
    network = Network(run.recipe)
    network.load_state_dict(checkpoint["network"])
    return network.eval()


def calibrated_bundle(run: Run, factory: Factory, validation: Player, track: Track) -> Bundle:
    """All of a bundle but its graphs. It credits only the sources that the run used."""
    recipe = run.recipe
    sources = {clip.set for clip in run.clips} | {recipe.teacher}
    bundle = Bundle(
        mel=recipe.mel,
        hop_samples=recipe.hop_samples,
        window_hops=recipe.window_hops,
        labels=validation.corpus.labels,
        prototypes=factory.prototypes,
        backgrounds=factory.backgrounds,
        calibration=Calibration([], [], [], 1.0),
        graphs={},
        credits=[credit for source, credit in recipe.credits.items() if source in sources],
    )
    return replace(bundle, calibration=calibrate(validation, factory, Bank(bundle, []), recipe, track))


def _embedding_layer(factory: Factory) -> nn.Linear:
    layer = nn.Linear(*factory.projection.shape)
    layer.weight.data = torch.from_numpy(factory.projection.T.copy())
    layer.bias.data = torch.from_numpy(-factory.centre @ factory.projection)
    return layer


def _parity_audio(player: Player, recipe: Recipe) -> Floats:
    """Validation clips in a row, loud and quiet by turns, then silence."""
    sounds = player.corpus.sounds
    clips = [player.excerpt(sounds[i]) for i in player.rng.permutation(len(sounds))[:PARITY_CLIPS]]
    gains = [np.float32(0.03 if i % 2 else 3) for i in range(len(clips))]
    silence = np.zeros(recipe.window_hops * recipe.hop_samples, np.float32)
    return np.concatenate([*(clip * gain for clip, gain in zip(clips, gains, strict=True)), silence])
