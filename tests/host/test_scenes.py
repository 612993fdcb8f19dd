import numpy as np
import pytest
import torch

from edge_cl.synth.rooms import loudest_rms
from edge_cl.synth.sounds import Beeper
from trainer_host.data.acoustics import Acoustics
from trainer_host.data.cache import Cache
from trainer_host.data.corpus import Corpus
from trainer_host.data.draws import CPU
from trainer_host.data.manifest import Clip
from trainer_host.data.scenes import Scenes
from trainer_host.recipe_files import load_recipe

from sounds import RATE, bell, scene, write

PITCHES = {"high": 4000, "low": 300, "speech": 1200}
DRY = ["room_chance=0", "noise_chance=0", "beeper_share=0", "background_share=0", "mix_chance=0"]


@pytest.fixture
def corpus(tmp_path):
    tones = [(label, Beeper((hz,), s, 0).play(1, RATE) / 2) for label, hz in PITCHES.items() for s in (0.3, 6)]
    clips = [Clip(write(tmp_path / f"{n}.wav", tone), label, str(n)) for n, (label, tone) in enumerate(tones)]
    return Corpus(list(PITCHES), [Cache(tmp_path, RATE)(clip) for clip in clips], [], [], [])


@pytest.mark.parametrize("seed", range(5))
def test_a_scene_holds_the_sounds_that_it_is_labelled_with_and_no_other(corpus, seed):
    recipe = load_recipe("edge", [*DRY, "companion_chance=0", "brief_chance=0.3", "speed_range=0.05"])
    scenes = Scenes(corpus, recipe, CPU)
    scenes.load(0)
    batch = scenes.batch(32, np.random.default_rng(seed))
    bands = [recipe.mel.filters()[round(hz * 512 / RATE)].argmax() for hz in PITCHES.values()]
    loudest = torch.stack([batch.mel[:, :, band - 2 : band + 3].amax((1, 2)) for band in bands], 1).argmax(1)
    assert (batch.presence.sum(1) == 1).all()
    assert (loudest == batch.presence.argmax(1)).float().mean() > 0.85  # a mask or a microphone may hide the band


def test_companions_sound_under_their_share(corpus):
    scenes = Scenes(corpus, load_recipe("edge", [*DRY, "companion_chance=0.5"]), CPU)
    scenes.load(0)
    assert (scenes.batch(32, np.random.default_rng(0)).presence[:16, 2] > 0.5).all()


def test_data_that_a_tape_cannot_hold_takes_turns(corpus, monkeypatch):
    monkeypatch.setattr("trainer_host.data.tape.MOST_SAMPLES", 1)
    scenes, heard = Scenes(corpus, load_recipe("edge", DRY), CPU), []
    for epoch in range(12):
        scenes.load(epoch)
        heard.append(set(scenes.batch(4, np.random.default_rng(0)).presence.argmax(1).tolist()))
    assert {len(labels) for labels in heard} == {1}
    assert set.union(*heard) == {0, 1, 2}


def test_the_batched_level_is_the_devices(corpus):
    audio = scene(3, {1: bell()})
    level = Acoustics(corpus, load_recipe("edge"), CPU).levels(torch.from_numpy(audio)[None])
    assert level.item() == pytest.approx(loudest_rms(audio, RATE), rel=1e-4)
