"""A run's generator, as the device runs it."""

from __future__ import annotations

import logging

import torch
from torch import Tensor

from edge_cl.errors import EdgeError
from edge_cl.model.generator import LARGEST_BYTES, Generator, Layer
from trainer_host.recipe import Recipe
from trainer_host.replay.generative import DECODER, AeGmm
from trainer_host.run import Learned

log = logging.getLogger(__name__)
WITHOUT = (
    "Without it, `enroll-domain` cannot adapt the classes to a place from its background alone, "
    "and `update` needs --from audio to carry taught sounds over well."
)


def packed_generator(learned: Learned, recipe: Recipe, wanted: bool) -> bytes:
    """Empty if the bundle is to have none. A rehearsal buffer holds real recordings, and never enters a bundle."""
    if not wanted or recipe.replay != "ae_gmm":
        cause = "--no-generator" if recipe.replay == "ae_gmm" else f"only replay=ae_gmm makes one, not {recipe.replay}"
        log.warning("The bundle gets no replay generator (%s). %s", cause, WITHOUT)
        return b""
    packed = device_generator(AeGmm(recipe, learned.memory)).packed()
    if len(packed) > LARGEST_BYTES:
        raise EdgeError(
            f"the generator takes {len(packed) / 1e6:.1f} MB, over the limit of {LARGEST_BYTES / 1e6:g}; "
            "train with fewer generator_channels or mixture_components, or export with --no-generator"
        )
    return packed


def device_generator(memory: AeGmm) -> Generator:
    kept = {key: tensor.numpy() for key, tensor in memory.kept.items()}
    layers = [
        Layer(kept[f"{DECODER}layers.{number}.taps.weight"].T, kept[f"{DECODER}layers.{number}.bias"], stride)
        for number, stride in enumerate([1, *reversed(memory.recipe.generator_strides)])
    ]
    return Generator(kept["shares"], kept["means"], kept["spreads"], layers, memory.recipe.example_steps)


def kept_of(generator: Generator) -> dict[str, Tensor]:
    """The way back from `device_generator`."""
    kept = {"shares": generator.shares, "means": generator.means, "spreads": generator.spreads}
    for number, layer in enumerate(generator.layers):
        kept |= {f"{DECODER}layers.{number}.taps.weight": layer.weight.T, f"{DECODER}layers.{number}.bias": layer.bias}
    return {key: torch.tensor(array) for key, array in kept.items()}
