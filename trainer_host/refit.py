"""A run folder from a bundle: its network as it is, under a bank that is fitted afresh to the data."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from edge_cl.errors import EdgeError
from trainer_host.bank.factory import build_factory
from trainer_host.bank.likeness import outcomes_of
from trainer_host.bank.recordings import Player
from trainer_host.data.corpus import load_corpora, usable_clips
from trainer_host.data.manifest import Manifest
from trainer_host.models.network import Network
from trainer_host.progress import Track
from trainer_host.recipe import Recipe
from trainer_host.run import MODEL, Learned, Run


def refit(learned: Learned, recipe: Recipe, manifest: Manifest, folder: Path, cache: Path | None, track: Track) -> None:
    run = Run(folder, recipe, usable_clips(manifest, recipe, learned.labels), cache or folder / "cache")
    training, validation, _ = load_corpora(run.clips, recipe, run.cache, track, learned.labels)
    if odd := {*learned.labels} ^ {recording.clip.label for recording in training.sounds}:
        raise EdgeError(
            f"the data must have the bundle's labels and no others, but '{min(odd)}' is in only one of them"
        )
    if run.begin():
        raise EdgeError(f"{folder} holds a run already; change --out")
    assert learned.model
    network = Network(recipe)
    network.load_state_dict(learned.model["network"])
    factory = build_factory(Player(network, training, recipe), recipe, track)
    outcomes = outcomes_of(Player(network, validation, recipe), factory, recipe)
    run.save(MODEL, vars(replace(learned, model=learned.model | {"factory": factory.state(), "outcomes": outcomes})))
