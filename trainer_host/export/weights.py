"""What a bundle carries for the host, so that it can be refitted or fine-tuned when its run is gone."""

from __future__ import annotations

import zipfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from edge_cl.errors import EdgeError
from edge_cl.model.bundle import TRAINING_FILE, load_bundle
from edge_cl.model.generator import Generator
from trainer_host.export.generator import kept_of
from trainer_host.recipe import Recipe
from trainer_host.recipe_files import saved_recipe
from trainer_host.run import Learned

PARTS = ("network", "factory", "outcomes")


def provenance(learned: Learned, recipe: Recipe) -> dict[str, Any]:
    """With no path."""
    names = {"teacher": ", ".join(recipe.teacher_names), "start_from": Path(recipe.start_from).name}
    return {"recipe": asdict(recipe) | names, "data": learned.data}


def packed_weights(learned: Learned) -> bytes:
    """Arrays alone, the large ones in half precision. The prototypes and the generator are in the bundle already."""
    from safetensors.torch import save

    assert learned.model
    arrays = {f"{part}/{name}": own for part in PARTS for name, own in learned.model[part].items()}
    del arrays["factory/prototypes"]
    return save({name: (own.half() if own.ndim > 1 else own).contiguous() for name, own in arrays.items()})


def learned_in(path: Path) -> tuple[Learned, Recipe]:
    """As the bundle's run left it, but for its metrics."""
    from safetensors import SafetensorError
    from safetensors.torch import load

    bundle = load_bundle(path)
    with zipfile.ZipFile(path) as archive:
        if TRAINING_FILE not in archive.namelist():
            raise EdgeError(f"{path} carries no weights; only a bundle that `export` made of an edge model does")
        try:
            arrays = load(archive.read(TRAINING_FILE))
        except (zipfile.BadZipFile, SafetensorError) as error:
            raise EdgeError(f"{path} is damaged; copy or export it again") from error
    model: dict[str, dict[str, Tensor]] = {part: {} for part in PARTS}
    for key, own in arrays.items():
        part, name = key.split("/")
        model[part][name] = own.float() if own.is_floating_point() else own
    model["factory"]["prototypes"] = torch.tensor(bundle.prototypes)
    memory = kept_of(Generator.unpacked(bundle.generator)) if bundle.generator else {}
    task = {"labels": bundle.labels, "domains": [], "scores": {}, "confusions": {}, "epochs": []}
    learned = Learned(bundle.labels, model, memory, [task], [[None]], bundle.credits, True, bundle.provenance["data"])
    return learned, saved_recipe(bundle.provenance["recipe"])
