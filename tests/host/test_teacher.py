"""A tiny Whisper with random weights, saved by the reference implementation."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn import functional as F
from transformers import WhisperConfig, WhisperFeatureExtractor, WhisperForConditionalGeneration

from edge_cl.synth.sounds import Beeper
from trainer_host.data.cache import Cache
from trainer_host.data.corpus import Corpus
from trainer_host.data.draws import CPU, Draws
from trainer_host.data.manifest import Clip
from trainer_host.data.scenes import Scenes
from trainer_host.models.whisper import WhisperLayers
from trainer_host.progress import silent
from trainer_host.recipe_files import load_recipe
from trainer_host.teacher import Teacher

from sounds import RATE, bell, scene, write


@pytest.fixture(scope="module")
def whisper(tmp_path_factory):
    torch.manual_seed(0)
    sizes = {"attention_heads": 2, "ffn_dim": 64, "layers": 3}
    both = {f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in sizes.items()}
    model = WhisperForConditionalGeneration(WhisperConfig(d_model=32, max_source_positions=100, init_std=0.2, **both))
    folder = tmp_path_factory.mktemp("whisper")
    model.save_pretrained(folder)
    WhisperFeatureExtractor().save_pretrained(folder)
    return str(folder), model.model.encoder.eval()


@torch.no_grad()
def test_our_encoder_equals_the_reference(whisper):
    folder, reference = whisper
    audio = scene(2, {0.2: bell()})
    mel = WhisperFeatureExtractor()(audio, sampling_rate=RATE, max_length=len(audio), return_tensors="pt")
    hidden = reference(mel.input_features, output_hidden_states=True).hidden_states
    expected = torch.cat([F.layer_norm(hidden[layer][0], [32]) for layer in (1, 2)], 1)
    torch.testing.assert_close(WhisperLayers(folder, [1, 2], CPU)(torch.from_numpy(audio)), expected, atol=2e-3, rtol=0)


def test_the_teacher_labels_the_unlabelled_and_fills_the_batches(whisper, tmp_path):
    def recording(label, hz, seed):
        path = write(tmp_path / f"{hz}-{seed}.wav", scene(1, {0: Beeper((hz,), 1, 0).play(1, RATE)}, seed))
        return Cache(tmp_path, RATE)(Clip(path, label, str(path)))

    sounds = [recording(label, hz, seed) for label, hz in (("high", 3000), ("low", 400)) for seed in range(4)]
    corpus = Corpus(["high", "low"], sounds, [recording("", 400, 9), recording("", 401, 9)], [], [])
    recipe = load_recipe("edge", [f"teacher={whisper[0]}, embedded", "teacher_layers=[1,2]"])
    teacher = Teacher(corpus, recipe, CPU, silent)
    rng, number = np.random.default_rng(0), np.array([len(sounds)])
    ((high, low),) = teacher.opinions(number, np.zeros(1), np.full(1, RATE), Draws(rng))[1]
    assert low > 0.5 > 10 * high
    told = Teacher(corpus, replace(recipe, candidates={"*/401-*": "high"}), CPU, silent)
    guesses = told.opinions(number + np.arange(2), np.zeros(2), np.full(2, RATE), Draws(rng))[1]
    np.testing.assert_allclose(guesses, [[high, low], [1, 0]], atol=1e-5)
    scenes = Scenes(corpus, load_recipe("edge"), CPU, teacher, 0.3)
    scenes.load(0)
    batch = scenes.batch(32, rng)
    recorded = batch.presence[:, :-1].sum(1) > 0
    assert recorded.sum() > 16
    np.testing.assert_allclose(batch.features[recorded].norm(dim=1), 1, atol=1e-4)
