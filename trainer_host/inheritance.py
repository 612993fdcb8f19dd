"""What `--from` hands on: an earlier run, a bundle, or the DCASE organisers' checkpoint."""

from __future__ import annotations

import hashlib
import math
import pickle
from dataclasses import asdict
from pathlib import Path

import torch
from torch import Tensor

from edge_cl.errors import EdgeError
from edge_cl.model.bundle import bundle_path
from edge_cl.model.frontend import LOG_OFFSET, LOG_SCALE
from trainer_host.bank.domains import DomainBank
from trainer_host.data.dcase import CLASSES, FIRST_DOMAIN
from trainer_host.export.weights import learned_in
from trainer_host.fitting import weights_of
from trainer_host.models.lejepa import LeJepa
from trainer_host.recipe import INHERITED, Recipe
from trainer_host.run import MODEL, Learned, Run


def inheritance(earlier: Path | None, recipe: Recipe, folder: Path) -> tuple[Learned, str]:
    """What was learned, and its fingerprint."""
    if earlier is None:
        return Learned(), ""
    earlier = bundle_path(earlier)
    if earlier.is_file() and recipe.model == "edge":
        learned, theirs = learned_in(earlier)
        return _checked(learned, theirs, recipe, earlier), _fingerprint(earlier)
    if earlier.is_file():
        return _from_checkpoint(earlier, recipe), _fingerprint(earlier)
    if earlier.resolve() == folder.resolve():
        raise EdgeError("--out must differ from --from; the earlier run is left as it is")
    run = Run.open(earlier)
    return _checked(run.learned(), run.recipe, recipe, earlier), _fingerprint(earlier / MODEL)


def _checked(learned: Learned, its_recipe: Recipe, recipe: Recipe, earlier: Path) -> Learned:
    theirs, ours = asdict(its_recipe), asdict(recipe)
    for key in (*INHERITED, *["replay"] * (recipe.replay != "none"), *["domain_norms"] * (len(learned.tasks) > 1)):
        if theirs[key] != ours[key]:
            raise EdgeError(f"{earlier} was trained with {key} = {theirs[key]!r}; give its recipe, or --set that too")
    return learned


def _fingerprint(path: Path) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def _from_checkpoint(file: Path, recipe: Recipe) -> Learned:
    """As if a run had learned D1. Of the checkpoint's BatchNorm sets only the first is taken."""
    if recipe.model != "lejepa" or recipe.mel_scale != "slaney":
        raise EdgeError(f"{file} is no run folder; a checkpoint is for the recipe lejepa-dcase")
    try:
        saved = torch.load(file, map_location="cpu", weights_only=True)
        nested = next((saved[key] for key in ("model", "state_dict", "model_state_dict") if key in saved), saved)
        theirs = {name.removeprefix("module."): tensor for name, tensor in nested.items()}
    except (RuntimeError, EOFError, pickle.UnpicklingError, AttributeError, TypeError, KeyError, IndexError) as error:
        raise EdgeError(f"{file} is not a checkpoint of weights alone; save only the model's state_dict") from error
    torch.manual_seed(recipe.seed)
    network = LeJepa(recipe, len(CLASSES), 1, given=True)
    for name, own in network.backbone.state_dict().items():
        if own.is_floating_point():
            found = theirs.get(name)
            if not isinstance(found, Tensor) or found.shape != own.shape:
                raise EdgeError(f"{file} has no '{name}' of shape {list(own.shape)}; check it, and the recipe's width")
            own.copy_(found)
    _take_our_features(network.backbone.bn0[0], recipe)
    model = {"network": weights_of(network), "given": True, "bank": vars(DomainBank.empty()), "outcomes": {}}
    task = {"labels": list(CLASSES), "domains": [FIRST_DOMAIN], "scores": {}, "confusions": {}, "epochs": []}
    return Learned(list(CLASSES), model, tasks=[task], accuracy=[[None]])


def _take_our_features(norm: torch.nn.Module, recipe: Recipe) -> None:
    """Their decibels are `slope * ours + shift`, which the first BatchNorm's statistics can absorb."""
    statistics, per_neper = norm.state_dict(), 10 / math.log(10)
    slope, shift = per_neper / LOG_SCALE, -per_neper * LOG_OFFSET - 20 * math.log10(recipe.mel.taper().max())
    statistics["running_mean"].sub_(shift).div_(slope)
    statistics["running_var"].div_(slope**2)
