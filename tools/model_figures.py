"""The model card's figures that the commands alone cannot give: int8 against float, ablations and invariance.

    python tools/model_figures.py BUNDLE DATA [RUN]

DATA is anything `--data` reads; its test split is scored. The float figures need the RUN that BUNDLE came from.
"""

from __future__ import annotations

import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from torch import Tensor, nn

from edge_cl import Recognizer
from edge_cl.arrays import Floats
from edge_cl.audio.files import read_file
from edge_cl.model.bundle import load_bundle
from edge_cl.model.runtimes import GRAPHS
from edge_cl.synth.rooms import loudest_rms, recoloured
from trainer_host.bank.factory import SHRINKAGE, Factory, build_factory
from trainer_host.bank.recordings import Player
from trainer_host.data.corpus import load_corpora
from trainer_host.data.readers import read_manifest
from trainer_host.export.assemble import trained
from trainer_host.metrics import mean_recall
from trainer_host.models.network import Network
from trainer_host.models.streaming import Memory
from trainer_host.progress import silent
from trainer_host.recipe import Recipe
from trainer_host.run import Run


class NoReadout(nn.Module):
    """Hands the backbone's frames straight to the pooling."""

    def forward(self, features: Tensor, memory: Memory) -> tuple[Tensor, Tensor]:
        return features, features


def variants(run: Run) -> Iterator[tuple[str, Network, Factory]]:
    """Each but the first has its whitening and prototypes fitted again."""
    training = load_corpora(run.clips, run.recipe, run.cache, silent).training
    model = run.learned().model or {}

    def refitted(network: Network, shrinkage: float = SHRINKAGE) -> tuple[Network, Factory]:
        return network, build_factory(Player(network, training, run.recipe), run.recipe, silent, shrinkage)

    yield "float", *trained(model, run.recipe)
    yield "float, no whitening", *refitted(trained(model, run.recipe)[0], shrinkage=1e6)
    network = trained(model, run.recipe)[0]
    for parameter in network.readout.controller[-1].parameters():
        nn.init.zeros_(parameter)
    yield "float, no fast updates", *refitted(network)
    network = trained(model, run.recipe)[0]
    network.add_module("readout", NoReadout())
    nn.init.zeros_(network.pool.gate.weight)
    yield "float, no readout", *refitted(network)


def float_answers(player: Player, factory: Factory, recipe: Recipe, clips: list[Floats]) -> Iterator[list[str]]:
    """Labels for the clips as they are, and then in rooms."""
    for hear in (player.as_is, player.in_a_room):
        padded = (np.pad(clip, (0, -len(clip) % recipe.hop_samples)) for clip in clips)
        embeddings = (factory.clip_embedding(hear("", clip), recipe.window_hops) for clip in padded)
        yield [player.corpus.labels[(factory.prototypes @ embedding).max(0).argmax()] for embedding in embeddings]


def conditions(rate: int) -> dict[str, Callable[[Floats], Floats]]:
    rng = np.random.default_rng(0)

    def at(level_db: float, clip: Floats) -> Floats:
        """As 16-bit samples would carry it."""
        scaled = clip * 10 ** (level_db / 20) / loudest_rms(clip, rate)
        return np.asarray(np.round(scaled.clip(-1, 1) * 32768) / 32768)

    def in_room_tone(clip: Floats, pad_s: int) -> Floats:
        padded = np.pad(at(-20, clip), pad_s * rate)
        return np.asarray(padded + 1e-3 * recoloured(rng.standard_normal(len(padded)), rng, -3, 0))

    return {
        "at -6 dBFS": lambda clip: at(-6, clip),
        "at -28 dBFS": lambda clip: at(-28, clip),
        "at -50 dBFS": lambda clip: at(-50, clip),
        "digital silence trimmed": lambda clip: np.trim_zeros(np.where(np.abs(clip) < 2**-16, 0, clip)),
        "the loudest half second alone": lambda clip: np.roll(clip, rate // 8 - int(np.abs(clip).argmax()))[
            : rate // 2
        ],
        "0.24 s later": lambda clip: np.pad(clip, (round(0.24 * rate), 0)),
        "over room tone 40 dB down": lambda clip: in_room_tone(clip, 0),
        "the same, with 10 s more on each side": lambda clip: in_room_tone(clip, 10),
    }


def main(bundle: Path, data: Path, run_folder: Path | None = None) -> None:
    rate = load_bundle(bundle).sample_rate
    tests = [clip for clip in read_manifest([data]) if clip.split == "test"]
    truth, clips = [clip.label for clip in tests], [read_file(clip.path, rate) for clip in tests]

    def report(name: str, said: list[str]) -> None:
        print(f"{name}: {mean_recall(truth, said):.2f}", flush=True)

    with tempfile.TemporaryDirectory() as state:
        for runtime in GRAPHS:
            recognizer = Recognizer(state, bundle, runtime)
            report(f"int8 on {runtime}", [recognizer.classify(clip).label for clip in clips])
        recognizer = Recognizer(state, bundle)
        for name, change in conditions(rate).items():
            report(name, [recognizer.classify(change(clip)).label for clip in clips])
    if not run_folder:
        return
    run = Run.open(run_folder)
    validation = load_corpora(run.clips, run.recipe, run.cache, silent).validation
    for name, network, factory in variants(run):
        clean, in_rooms = float_answers(Player(network, validation, run.recipe), factory, run.recipe, clips)
        report(name, clean)
        report(f"{name}, in rooms", in_rooms)


if __name__ == "__main__":
    if len(sys.argv) not in (3, 4):
        sys.exit(__doc__)
    main(*map(Path, sys.argv[1:]))
