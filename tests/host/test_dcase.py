"""The challenge's formats, with a narrow checkpoint of random weights."""

import json

import numpy as np
import pytest
import torch
from torch.nn import functional as F
from transformers.audio_utils import mel_filter_bank

from edge_cl import EdgeError
from edge_cl.synth.sounds import Beeper
from trainer_host.data.dcase import CLASSES
from trainer_host.data.readers import read_manifest
from trainer_host.inheritance import inheritance
from trainer_host.models.frontend import Frontend
from trainer_host.models.lejepa import LeJepa
from trainer_host.recipe_files import load_recipe

from command import run
from sounds import write

RATE = 32_000
CHANNELS = [1, 2, 4, 8, 16, 32, 64]
SMALL = ["width=64", "latent=16", "controller=8", "epochs=1", "crops_per_clip=1", "batch_size=4", "calibration_plays=2"]


def clip(hz, seconds):
    rng = np.random.default_rng(hz)
    return (0.2 * Beeper((hz,), seconds, 0).play(1, RATE) + rng.normal(0, 0.01, int(seconds * RATE))).astype("f4")


@pytest.fixture
def checkpoint(tmp_path):
    torch.manual_seed(0)
    weights = {"fc.weight": torch.randn(10, 64), "fc.bias": torch.randn(10), "spectrogram.window": torch.ones(3)}
    norms = {"bn0": 64}
    for block in range(1, 7):
        inputs, outputs = CHANNELS[block - 1 : block + 1]
        for name, size in (("conv1", inputs), ("conv2", outputs)):
            weights[f"conv_block{block}.{name}.weight"] = torch.randn(outputs, size, 3, 3) / (4 * size) ** 0.5
        norms |= {f"conv_block{block}.{name}": outputs for name in ("bnF", "bnS")}
    for name, size in norms.items():
        for domain in range(3):
            mean, variance = (-20, 200) if name == "bn0" else (0, 1)
            own = {"weight": 1, "bias": 0.1, "running_mean": mean, "running_var": variance}
            weights |= {f"{name}.{domain}.{key}": value + 0.2 * torch.rand(size) for key, value in own.items()}
    torch.save(weights, tmp_path / "D1.pth")
    return tmp_path / "D1.pth"


def organisers_logits(weights, audio):
    def norm(x, name):
        parts = (weights[f"{name}.0.{key}"] for key in ("running_mean", "running_var", "weight", "bias"))
        return F.batch_norm(x, *parts)

    power = torch.stft(audio, 1024, 320, window=torch.hann_window(1024), return_complex=True).abs().square()
    filters = torch.from_numpy(mel_filter_bank(513, 64, 50, 14_000, RATE, "slaney", "slaney")).float()
    x = norm(10 * (filters.T @ power).clamp(min=1e-10).log10()[None], "bn0").mT[None]
    for block in (f"conv_block{number}" for number in range(1, 7)):
        x = norm(F.conv2d(x, weights[f"{block}.conv1.weight"], padding=1), f"{block}.bnF").relu()
        x = F.avg_pool2d(norm(F.conv2d(x, weights[f"{block}.conv2.weight"], padding=1), f"{block}.bnS").relu(), 2)
    return F.linear(x.mean(3).amax(2) + x.mean(3).mean(2), weights["fc.weight"], weights["fc.bias"])


@torch.no_grad()
def test_the_checkpoint_answers_as_the_organisers_model_does(checkpoint, tmp_path):
    recipe, audio = load_recipe("lejepa-dcase", SMALL), torch.from_numpy(clip(900, 4))
    network = LeJepa.from_state(inheritance(checkpoint, recipe, tmp_path)[0].model, recipe, 1)
    ours = network.logits(network(Frontend(recipe.mel, recipe.centred_frames)(audio)[None], 0).pooled, 0)
    torch.testing.assert_close(ours, organisers_logits(torch.load(checkpoint), audio), atol=0.01, rtol=0.001)


def test_from_the_checkpoint_to_a_submission(checkpoint, tmp_path):
    lists = {"train": [], "test": []}
    classes = {"D2": {"baby_cry": 500, "dog": 1500}, "D3": {"dog_bark": 1500, "knocking": 3000, "speech": 200}}
    for domain, pitches in classes.items():
        for label, hz in pitches.items():
            for take, (split, seconds) in enumerate([("train", 4)] * 3 + [("test", 0.3), ("test", 9)]):
                write(tmp_path / (name := f"audio/{domain}{label}{take}.wav"), clip(hz + take, seconds), RATE)
                lists[split].append(f"{name}\t{label}\t{domain}\t0\r\n")
    (tmp_path / "evaluation_setup").mkdir()
    for split, lines in lists.items():
        (tmp_path / "evaluation_setup" / f"development_{split}.txt").write_text("".join(lines))
    settings = [f"--set={one}" for one in SMALL]
    run(
        "train",
        "lejepa-dcase",
        "--data",
        tmp_path,
        "--from",
        checkpoint,
        "--out",
        tmp_path / "run",
        *settings,
        blocked=(),
    )
    metrics = json.loads((tmp_path / "run" / "metrics.json").read_text())
    assert [row[0] for row in metrics["accuracy"]] == [None] * 3
    assert metrics["forgetting_by_task"][0] is None
    assert "| D1 | unmeasured |" in (tmp_path / "run" / "report" / "report.md").read_text()
    splits = {one["path"][3:]: one["split"] for one in json.loads((tmp_path / "run" / "run.json").read_text())["clips"]}
    assert {splits[line.split("\t")[0]] for line in lists["train"]} == {"train", "validation"}
    assert {splits[line.split("\t")[0]] for line in lists["test"]} == {"test"}
    kept = torch.load(tmp_path / "run" / "model.pt")["model"]["network"]
    assert torch.equal(kept["backbone.fc.weight"], torch.load(checkpoint)["fc.weight"])

    for name, audio in {"long.wav": clip(500, 21), "short.wav": clip(1500, 0.1), "silent.wav": np.zeros(RATE)}.items():
        write(tmp_path / "unseen" / name, audio, RATE)
    run("predict", tmp_path / "run", tmp_path / "unseen", "--out", tmp_path / "answers.csv", blocked=())
    rows = [line.split("\t") for line in (tmp_path / "answers.csv").read_text().splitlines()]
    assert [name for name, _ in rows] == ["long.wav", "short.wav", "silent.wav"]
    assert {label for _, label in rows} <= set(CLASSES)


class Payload:
    def __init__(self, marker):
        self.marker = marker

    def __reduce__(self):
        return open, (str(self.marker), "w")


def test_a_checkpoint_is_loaded_as_weights_only(tmp_path):
    torch.save({"fc.weight": Payload(tmp_path / "ran")}, tmp_path / "bad.pth")
    with pytest.raises(EdgeError, match="weights alone"):
        inheritance(tmp_path / "bad.pth", load_recipe("lejepa-dcase", SMALL), tmp_path)
    assert not (tmp_path / "ran").exists()


def test_a_checkpoint_of_another_width_is_named(checkpoint, tmp_path):
    with pytest.raises(EdgeError, match=r"no 'conv_block1.conv1.weight' of shape \[4, 1, 3, 3\]"):
        inheritance(checkpoint, load_recipe("lejepa-dcase", ["width=128"]), tmp_path)


def test_an_unknown_class_is_named_with_its_line(tmp_path):
    (tmp_path / "evaluation_setup").mkdir()
    (tmp_path / "evaluation_setup" / "development_train.txt").write_text("a.wav\tdog\tD2\t2\nb.wav\tcat\tD2\t2\n")
    with pytest.raises(EdgeError, match="line 2: 'cat'"):
        read_manifest([tmp_path])
