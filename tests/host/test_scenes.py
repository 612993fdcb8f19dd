import numpy as np
import pytest
import torch

from edge_cl.synth.rooms import loudest_rms
from edge_cl.synth.sounds import Beeper
from trainer_host.data.acoustics import Acoustics
from trainer_host.data.cache import Cache
from trainer_host.data.corpus import Corpus
from trainer_host.data.draws import CPU, Draws
from trainer_host.data.manifest import Clip
from trainer_host.data.scenes import Scenes
from trainer_host.losses import hard_negative_loss
from trainer_host.recipe_files import load_recipe

from sounds import RATE, bell, scene, write

PITCHES = {"high": 4000, "low": 300, "speech": 1200}
DRY = [
    "room_chance=0",
    "noise_chance=0",
    "beeper_share=0",
    "background_share=0",
    "mix_chance=0",
    "codec_chance=0",
    "clipping_chance=0",
]


@pytest.fixture
def corpus(tmp_path):
    tones = [(label, Beeper((hz,), s, 0).play(1, RATE) / 2) for label, hz in PITCHES.items() for s in (0.3, 6)]
    clips = [Clip(write(tmp_path / f"{n}.wav", tone), label, str(n)) for n, (label, tone) in enumerate(tones)]
    return Corpus(list(PITCHES), [Cache(tmp_path, RATE)(clip) for clip in clips], [], [], [])


@pytest.mark.parametrize("seed", range(5))
def test_a_scene_holds_the_sounds_that_it_is_labelled_with_and_no_other(corpus, seed):
    recipe = load_recipe(
        "edge", [*DRY, "companion_chance=0", "companion_share=0", "brief_chance=0.3", "speed_range=0.05"]
    )
    scenes = Scenes(corpus, recipe, CPU)
    scenes.load(0)
    batch = scenes.batch(32, np.random.default_rng(seed))
    bands = [recipe.mel.filters()[round(hz * 512 / RATE)].argmax() for hz in PITCHES.values()]
    loudest = torch.stack([batch.mel[:, :, band - 2 : band + 3].amax((1, 2)) for band in bands], 1).argmax(1)
    assert (batch.presence.sum(1) == 1).all()
    assert (loudest == batch.presence.argmax(1)).float().mean() > 0.85  # a mask or a microphone may hide the band


def test_a_sound_is_the_only_target_through_the_talk_over_it(corpus):
    recipe = load_recipe(
        "edge", [*DRY, "companion_chance=1", "speed_range=0", "companion_speed_range=0", "onset_chance=0"]
    )
    scenes = Scenes(corpus, recipe, CPU)
    scenes.load(0)
    batch = scenes.batch(64, np.random.default_rng(0))
    through, band = batch.presence[:, 2] == 0, recipe.mel.filters()[round(PITCHES["speech"] * 512 / RATE)].argmax()
    assert through.sum() > 20 and (batch.presence.sum(1) == 1).all()
    assert (batch.mel[through, :, band].amax(1) > batch.mel[through, :, band + 8].amax(1) + 0.5).float().mean() > 0.7
    assert batch.negative.any() and (batch.presence[batch.negative[:, 0], 2] == 1).all()


def test_a_camera_codec_leaves_nothing_above_4_khz_and_clipping_adds_harmonics(corpus):
    tone = torch.from_numpy(Beeper((1000.0,), 1, 0, overtones=((6.0, 0.01),)).play(1, RATE)).repeat(8, 1)

    def at(hz, *changes):
        acoustics = Acoustics(corpus, load_recipe("edge", ["codec_chance=0", "clipping_chance=0", *changes]), CPU)
        spectra = torch.fft.rfft(acoustics.played(tone, Draws(np.random.default_rng(0), 8))).abs()
        return (spectra[:, hz] / spectra[:, 1000]).max()

    assert at(6000, "codec_chance=1") < 1e-5 < 1e-3 < at(6000)
    assert at(3000) < 1e-3 < 0.1 < at(3000, "clipping_chance=1")


def test_only_the_most_believed_of_what_is_absent_counts_as_a_hard_negative():
    logits, absent = torch.zeros(10, 3, 4), torch.ones(10, 4, dtype=torch.bool)
    logits[2, 1, 0], logits[5, 2, 3], absent[5, 3] = 9, 16, False
    assert hard_negative_loss(logits, absent).item() == pytest.approx(np.log1p(np.exp(9 - 16 * 0.3)))


def test_data_that_a_tape_cannot_hold_takes_turns(corpus, monkeypatch):
    monkeypatch.setattr("trainer_host.data.tape.MOST_SAMPLES", 1)
    scenes, heard = Scenes(corpus, load_recipe("edge", [*DRY, "companion_share=0"]), CPU), []
    for epoch in range(12):
        scenes.load(epoch)
        heard.append(set(scenes.batch(4, np.random.default_rng(0)).presence.argmax(1).tolist()))
    assert {len(labels) for labels in heard} == {1}
    assert set.union(*heard) == {0, 1, 2}


def test_the_batched_level_is_the_devices(corpus):
    audio = scene(3, {1: bell()})
    level = Acoustics(corpus, load_recipe("edge"), CPU).levels(torch.from_numpy(audio)[None])
    assert level.item() == pytest.approx(loudest_rms(audio, RATE), rel=1e-4)
