"""A bundle on an imported model. Nothing is trained: the bank is fitted to what the model makes of the data."""

from __future__ import annotations

import csv
import math
import tempfile
import zipfile
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
from torch import Tensor, nn

from edge_cl.arrays import Floats
from edge_cl.errors import EdgeError
from edge_cl.model.bundle import EMBEDDED, Bundle, load_bundle
from edge_cl.model.imported import OWN_GAIN, SCORE_WEIGHT, Imported, Windowed
from edge_cl.model.runtimes import GRAPHS, Graph
from edge_cl.synth.replay import made_up_sounds
from trainer_host.backbones.description import Description
from trainer_host.backbones.surgery import UNSCALED, Trimmed, trimmed
from trainer_host.bank.factory import Factory, build_factory
from trainer_host.bank.likeness import mean_likeness, outcomes_of
from trainer_host.bank.recordings import Heard, Player
from trainer_host.data.corpus import Corpus, load_corpora, usable_clips
from trainer_host.data.manifest import Manifest
from trainer_host.decisions.fit import fitted_scorer
from trainer_host.progress import Track
from trainer_host.recipe import Recipe
from trainer_host.recipe_files import load_recipe
from trainer_host.whitening import principal_axes, whitening

SHRINKAGE, EMBEDDING = 0.3, 128
UNLABELLED_SHRINKAGE = 10.0  # without labels, the spread is also that between classes, and is hardly evened out
CALIBRATION_PLAYS, MADE_UP_SOUNDS = 1000, 600
OWN_LIKENESS = 0.45  # as YAMNet has it; with no data, it cannot be measured


class _Listening(Player):
    """Plays waveforms to the device's own runtime."""

    def __init__(self, backbone: Windowed, corpus: Corpus, recipe: Recipe) -> None:
        super().__init__(nn.Identity(), corpus, recipe)
        self._backbone = backbone

    def as_is(self, label: str, audio: Floats) -> Heard:
        hops = np.pad(audio, (0, -len(audio) % self._hop)).reshape(-1, self._hop)
        self._backbone.reset()
        return Heard(label, np.stack([features for features, *_ in self._backbone.pooled(hops)]), hops.var(1))

    def _recorded(self, label: str, row: Tensor) -> Heard:
        return self.as_is(label, self._acoustics.played(row, self._draws)[0].numpy())


def imported_bundle(file: Path, description: Description, data: Manifest, with_generator: bool, track: Track) -> Bundle:
    if not data and (description.scores == "" or not description.labels):
        raise EdgeError("give --data, or a preset that names the model's own `scores` and `labels`")
    model = trimmed(file, [description.features, *([] if data else [description.scores])])
    imported, graph = _fitting(description, model)
    embedded, backbone = load_bundle(EMBEDDED), Windowed(graph, imported, description.pooled_hops)
    recipe, credits = _recipe(description), [description.credit]

    def assembled(factory: Factory, labels: list[str], likeness: float) -> Bundle:
        projection = np.vstack([factory.projection, factory.centre @ factory.projection])
        bundle = replace(
            factory.bare_bundle(labels, recipe, likeness),
            mel=embedded.mel,
            graphs={model.runtime: model.graph},
            imported=replace(imported, projection=projection, own_labels=not data),
            credits=list(dict.fromkeys(filter(None, credits + embedded.credits * with_generator))),
        )
        return (
            replace(bundle, generator=embedded.generator, generator_labels=embedded.labels)
            if with_generator
            else bundle
        )

    if not data:
        names = _label_names(file, description.labels)
        labels = [name for name in names if name not in description.background_labels]
        factory = _from_scores(backbone, names, labels, recipe, [embedded] * with_generator, track)
        return assembled(factory, labels, OWN_LIKENESS).identified()
    clips = usable_clips(data, recipe)
    credits += [credit for name, credit in recipe.credits.items() if any(clip.set == name for clip in clips)]
    with tempfile.TemporaryDirectory() as cache:
        training, validation, _ = load_corpora(clips, recipe, Path(cache), track)
        factory = build_factory(_Listening(backbone, training, recipe), recipe, track, SHRINKAGE)
        likeness = mean_likeness(outcomes_of(_Listening(backbone, validation, recipe), factory, recipe))
        bundle = assembled(factory, training.labels, likeness)
        return replace(bundle, scorer=fitted_scorer(bundle, validation, recipe, track)).identified()


def _recipe(description: Description) -> Recipe:
    """The data's roles and the rooms are `edge`'s. Of the front end, only the hop and the window matter."""
    recipe = load_recipe("edge", [f"sample_rate={description.sample_rate}", f"calibration_plays={CALIBRATION_PLAYS}"])
    return replace(
        recipe,
        step_samples=(step := round(description.hop_s * description.sample_rate / recipe.hop_steps)),
        frame_samples=max(recipe.frame_samples, 2 * step),
        window_hops=description.pooled_hops,
        embedding=EMBEDDING,
    )


def _fitting(description: Description, model: Trimmed) -> tuple[Imported, Graph]:
    """The model, once it has run on what the description says that it takes."""
    patch, (given, features, scores, *_) = description.patch, (*model.scales, UNSCALED)
    try:
        (port,) = GRAPHS[model.runtime](model.graph, 1, ()).inputs
        count = math.prod(size for size in port.shape if size > 0)
        window = description.window_samples or (
            (count // patch.bands - 1) * patch.step_samples + patch.frame_samples if patch else count
        )
        if window < description.sample_rate // 20:
            raise ValueError("its input does not tell how long a window is; --set window_samples")
        imported = Imported(description.sample_rate, window, (), patch, *given, *features, *scores)
        # The last open axis takes what is left; any other is a batch of one.
        open_axis = max((axis for axis, size in enumerate(port.shape) if size < 0), default=None)
        left = imported.model_input(np.zeros(window, np.float32)).size // count
        shape = tuple(size if size > 0 else left if axis == open_axis else 1 for axis, size in enumerate(port.shape))
        imported = replace(
            imported, shape=shape, score_logits=description.scores_are_logits, root_features=description.root_features
        )
        graph = GRAPHS[model.runtime](model.graph, 1, shape)
        Windowed(graph, imported, 1).pooled(np.zeros((1, window), np.float32))
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        kind = "log-mel patch" if patch else "waveform"
        raise EdgeError(f"the model does not take one {kind} as the preset describes it: {error}") from error
    return imported, graph


def _from_scores(
    backbone: Windowed, names: list[str], labels: list[str], recipe: Recipe, generators: list[Bundle], track: Track
) -> Factory:
    """Each label's prototype picks out its score. The features, centred on made-up sounds, serve what is taught."""
    if (count := len(backbone.pooled(np.zeros((1, recipe.hop_samples), np.float32))[0][1])) != len(names):
        raise EdgeError(f"the model gives {count} scores, but its list has {len(names)} labels")
    player = _Listening(backbone, Corpus([], [], [], [], []), recipe)
    sounds = list(islice(made_up_sounds(generators, recipe.sample_rate), MADE_UP_SOUNDS))
    pooled = np.concatenate([player.as_is("", sound).pooled for sound in track(sounds, "Hearing made-up sounds")])
    centre, projection = pooled.mean(0), whitening(pooled, np.zeros(len(pooled), int), UNLABELLED_SHRINKAGE)
    projection = projection @ principal_axes((pooled - centre) @ projection, EMBEDDING)
    backgrounds = Factory(centre, projection, np.zeros(0), np.zeros(0)).with_backgrounds(player, recipe).backgrounds
    picks = np.eye(count, dtype=np.float32)[[names.index(label) for label in labels]] * OWN_GAIN / SCORE_WEIGHT
    prototypes = np.pad(picks, ((0, 0), (backgrounds.shape[1], 0)))[None]
    return Factory(centre, projection, prototypes, np.pad(backgrounds, ((0, 0), (0, count))))


def _label_names(model: Path, name: str) -> list[str]:
    """A line each; or a CSV file with a header, whose last column holds them."""
    try:
        packed = zipfile.is_zipfile(model) and zipfile.Path(model, name).exists()
        lines = (
            (zipfile.Path(model, name) if packed else model.parent / name).read_text(encoding="utf-8-sig").splitlines()
        )
    except (OSError, UnicodeDecodeError) as error:
        raise EdgeError(f"cannot read the labels {name} in or beside {model}; --set labels=FILE") from error
    lines = [line for line in lines if line.strip()]
    names = [row[-1] for row in csv.reader(lines[1:])] if name.lower().endswith(".csv") else lines
    if len(set(names := [one.strip() for one in names])) != len(names):
        raise EdgeError(f"{name} lists a label twice")
    return names
