"""The replay methods, on the paper's classifier and synthetic beepers."""

import json

import numpy as np
import pytest
import torch
from sklearn import metrics as reference
from torch import nn

from edge_cl import EdgeError
from edge_cl.model.generator import Generator
from edge_cl.synth.sounds import Beeper
from edge_cl.synth.vocoder import Vocoder
from trainer_host.data.readers import read_manifest
from trainer_host.export.generator import device_generator
from trainer_host.learners.snippet import Classifier
from trainer_host.metrics import confusion_of, forgetting, scores_of
from trainer_host.models.convolutions import Convolution, TransposedConvolution
from trainer_host.models.frontend import Frontend
from trainer_host.recipe_files import load_recipe
from trainer_host.replay.autoencoder import Decoder, Encoder
from trainer_host.replay.generative import AeGmm
from trainer_host.train import train

from command import failure
from sounds import RATE, bell, noise, write

PITCHES = {"low": 400, "middle": 900, "high": 1900, "top": 4000}
SMALL = [
    f"labels={list(PITCHES)}", "bands=24", "epochs=12", "batch_size=25", "learning_rate=0.01", "generator_channels=24",
    "generator_latent=6", "generator_batch_size=20", "generator_epoch_ratio=4", "generator_learning_rate=0.005",
]  # fmt: skip


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder, rows, rng = tmp_path_factory.mktemp("beepers"), ["path,label,split"], np.random.default_rng(0)
    for label, hz in PITCHES.items():
        for take in range(7):
            tone = Beeper((hz * rng.uniform(0.95, 1.05),), 2, 0).play(1, RATE)
            write(folder / f"{label}{take}.wav", 0.3 * tone + noise(2, take))
            rows.append(f"{label}{take}.wav,{label},{'test' if take >= 5 else 'train'}")
    (folder / "clips.csv").write_text("\n".join(rows))
    return folder


def metrics_of(data, folder, *settings, **options):
    train(load_recipe("replay-esc10", [*SMALL, *settings]), read_manifest([data]), folder, data / "cache", **options)
    return json.loads((folder / "metrics.json").read_text())


@pytest.mark.parametrize("replay", ["none", "rehearsal", "vae", "ae_gmm"])
def test_only_replay_keeps_the_first_task(data, tmp_path, replay):
    metrics = metrics_of(data, tmp_path, f"replay={replay}")
    (first,), (first_later, second) = metrics["accuracy"]
    assert min(first, second) > 90
    assert first_later < 30 if replay == "none" else first_later > 90
    assert metrics["forgetting"] == first - first_later


def test_a_buffer_holds_its_share_of_each_task(data, tmp_path):
    tasks = metrics_of(data, tmp_path, "replay=rehearsal", "rehearsal_share=0.1", "epochs=1", "task_order=3")["tasks"]
    assert [task["labels"] for task in tasks] == [["high", "top"], ["low", "middle"]]
    assert tasks[1]["memory_size"] / sum(task["data_size"] for task in tasks) == pytest.approx(0.1, abs=0.01)


def test_the_random_split_never_opens_a_test_clip(data, tmp_path):
    metrics_of(data, tmp_path, "scored_on=snippets", "replay=none", "epochs=1")
    assert {clip["split"] for clip in json.loads((tmp_path / "run.json").read_text())["clips"]} == {"train"}


@pytest.mark.parametrize(
    "moment", ["Task 1, generator, epoch 2", "Task 2, classifier, epoch 2", "Task 2, generator, epoch 3"]
)
def test_a_run_resumes_exactly_from_any_stage(data, tmp_path, monkeypatch, moment):
    monkeypatch.setattr("trainer_host.fitting.CHECKPOINT_EVERY_S", 0)

    def interrupt(items, description):
        if description.startswith(moment):
            raise KeyboardInterrupt
        return items

    with pytest.raises(KeyboardInterrupt):
        metrics_of(data, tmp_path / "resumed", "epochs=2", track=interrupt)
    assert metrics_of(data, tmp_path / "resumed", "epochs=2") == metrics_of(data, tmp_path / "whole", "epochs=2")
    whole, resumed = (torch.load(tmp_path / name / "model.pt")["memory"] for name in ("whole", "resumed"))
    torch.testing.assert_close(resumed, whole, atol=0, rtol=0)


def test_the_papers_model_does_not_export(data, tmp_path):
    metrics_of(data, tmp_path, "replay=none", "epochs=1")
    assert "cannot stream" in failure("export", tmp_path, "--out", tmp_path / "bundle", blocked=())


def test_a_missing_label_is_named(data, tmp_path):
    with pytest.raises(EdgeError, match="no training clips of 'dog'"):
        train(load_recipe("replay-esc10"), read_manifest([data]), tmp_path)


def test_the_papers_shapes_and_durations():
    recipe, x = load_recipe("replay-esc10"), torch.rand(2, 16, 128)
    encoder, decoder = Encoder(recipe), Decoder(recipe)
    assert decoder(encoder(x)[0]).shape == x.shape
    assert 470_000 < sum(p.numel() for p in (*encoder.parameters(), *decoder.parameters())) < 480_000
    assert Classifier(128, 10)(x).shape == (2, 10)
    at_44k = load_recipe("replay-esc10", ["sample_rate=44100"])
    assert (at_44k.frame_samples, at_44k.step_samples) == pytest.approx((2048, 512), abs=1)


def test_the_convolutions_are_pytorchs():
    x, ours, ours_transposed = torch.rand(2, 9, 3), Convolution(3, 5, 4, 2), TransposedConvolution(3, 5, 4, 2)
    expected = nn.functional.conv1d(x.mT, ours.weight.view(5, 4, 3).mT, ours.bias, 2)
    torch.testing.assert_close(ours(x), expected.mT)
    weight = ours_transposed.taps.weight.view(4, 5, 3).permute(2, 1, 0)
    torch.testing.assert_close(ours_transposed(x), nn.functional.conv_transpose1d(x.mT, weight, stride=2).mT)


@pytest.mark.parametrize("name", ["edge", "replay-esc10"])
def test_the_device_decodes_as_pytorch_does(name):
    recipe = load_recipe(name)
    decoder, latent = Decoder(recipe), 20 * torch.randn(1, recipe.generator_latent)
    prior = {"shares": torch.ones(1, 1), "means": latent[None], "spreads": torch.zeros_like(latent[None])}
    packed = device_generator(AeGmm(recipe, prior | decoder.state_dict(prefix="decoder."))).packed()
    sample = Generator.unpacked(packed).sample(0, np.random.default_rng(0))
    assert sample.std() > 0.02
    np.testing.assert_allclose(sample, decoder(latent).sigmoid()[0].detach(), atol=0.003)


def test_a_spectrogram_turned_into_audio_has_that_spectrogram():
    mel = load_recipe("edge").mel

    def spectrogram(audio):
        power = Frontend(mel).power(torch.from_numpy(audio)).numpy()
        return np.maximum(1 + np.log10(power / power.max() + 1e-12) / 6, 0)

    wanted = spectrogram(bell())
    heard = spectrogram(Vocoder(mel)(wanted, np.random.default_rng(0)))
    assert np.corrcoef(wanted.ravel(), heard.ravel())[0, 1] > 0.9


@pytest.mark.parametrize("seed", range(3))
def test_the_scores_are_scikit_learns(seed):
    truth, said = np.random.default_rng(seed).choice(list("abcd"), (2, 60), p=[0.5, 0.3, 0.1, 0.1])
    scores = scores_of(confusion_of(zip(truth, said, strict=True)))
    assert scores["macro_accuracy"] == pytest.approx(100 * reference.balanced_accuracy_score(truth, said))
    assert scores["micro_accuracy"] == pytest.approx(100 * reference.accuracy_score(truth, said))
    assert scores["macro_f1"] == pytest.approx(100 * reference.f1_score(truth, said, average="macro"))


def test_forgetting_skips_what_was_not_measured():
    assert forgetting([[90], [95, 80], [85, 80, 70]]) == 5
    assert forgetting([[90], [None, 80]]) is None
    assert forgetting([[90]]) == 0
