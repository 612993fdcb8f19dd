from dataclasses import replace
from pathlib import Path

import numpy as np

from edge_cl import Recognizer
from edge_cl.model.bundle import EMBEDDED, load_bundle
from trainer_host.data.cache import Replayed
from trainer_host.data.corpus import Corpus
from trainer_host.data.manifest import Clip
from trainer_host.decisions.fit import fitted_scorer
from trainer_host.progress import silent
from trainer_host.recipe_files import load_recipe
from trainer_host.synthesis.devices import KINDS, random_device

from sounds import scene, starts


def test_a_fit_learns_which_answers_are_wrong_and_few_clips_change_nothing(tmp_path):
    """Every clip is given the next kind's label, so all that the model says is wrong."""
    bundle, rng, kinds, sounds = load_bundle(EMBEDDED), np.random.default_rng(0), list(KINDS), []
    for number in range(100):
        clip = Clip(Path(), kinds[(number + 1) % 4], str(number))
        sounds.append(replace(Replayed.of(random_device(kinds[number % 4], rng), ""), clip=clip))
    corpus, recipe = Corpus(bundle.labels, sounds, [], [], []), load_recipe("edge", ["calibration_plays=80"])
    assert fitted_scorer(bundle, replace(corpus, sounds=sounds[:20]), recipe, silent) is bundle.scorer
    replace(bundle, scorer=fitted_scorer(bundle, corpus, recipe, silent)).identified().save(tmp_path / "model")
    audio = scene(40, {2 + 9 * number: random_device("phone_ring", rng) for number in range(4)})
    before, after = (starts(Recognizer(model=one).listen(audio), "phone_ring") for one in (None, tmp_path / "model"))
    assert len(after) < 3 <= len(before)
