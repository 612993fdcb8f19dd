"""A tiny train, export, listen and enrol run on synthetic audio."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from edge_cl import EdgeError
from edge_cl.audio.synthesis import Beeper
from edge_cl.model.bundle import load_bundle
from edge_cl.model.encoder import Encoder
from edge_cl.model.graphs import GRAPHS
from trainer_host.data.readers import read_manifest
from trainer_host.export.assemble import export_bundle
from trainer_host.export.parity import check_parity
from trainer_host.recipe import load_recipe
from trainer_host.run import Run
from trainer_host.train import train

from command import failure, records, run
from sounds import RATE, noise, scene, write

RECIPE = """
teacher = ""
channels = [8, 16, 16]
width = 48
dilations = [1]
latent = 32
controller = 16
embedding = 32
epochs = 3
crops_per_clip = 20
batch_size = 16
batches_per_step = 1
learning_rate = 0.01
beeper_share = 0
background_share = 0.15
validation_share = 0.25
"""
LABELS = {"hoot": (400, 0.6, 0.2), "beep": (1400, 0.25, 0.25), "chirp": (3500, 0.06, 0.1)}


def example(label, seed):
    hz, on_s, off_s = np.array(LABELS[label]) * np.random.default_rng(seed).uniform(0.9, 1.1, 3)
    return Beeper((hz,), on_s, off_s).play(int(2 / (on_s + off_s)), RATE)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("host"), ["path,label,split"]
    for label in LABELS:
        for seed in range(15):
            write(folder / "data" / f"{label}{seed}.wav", 0.3 * example(label, seed))
            rows.append(f"{label}{seed}.wav,{label},{'test' if seed >= 12 else 'train'}")
    (folder / "data" / "clips.csv").write_text("\n".join(rows))
    (folder / "tiny.toml").write_text(RECIPE)
    return folder


@pytest.fixture(scope="module")
def model(folder):
    run("train", folder / "tiny.toml", "--data", folder / "data", "--out", folder / "run", blocked=())
    run("export", folder / "run", "--out", folder / "tiny.bundle", blocked=())
    return folder / "tiny.bundle"


@pytest.mark.parametrize("runtime", GRAPHS)
def test_the_exported_model_classifies_listens_and_enrols(folder, model, tmp_path, runtime):
    options = ("--model", model, "--runtime", runtime)
    (result,) = records("evaluate", "--data", folder / "data", *options)
    assert (result["parts"]["all"]["clips"], result["parts"]["all"]["accuracy"]) == (9, 100)
    recording = write(
        tmp_path / "scene.wav", scene(30, {3 + 9 * i: example(label, 99) for i, label in enumerate(LABELS)})
    )
    before = records("listen", recording, *options)
    run("enroll-domain", "hall", "--from", write(tmp_path / "hall.wav", noise(12)), *options)
    after = records("listen", recording, "--runtime", runtime)
    for events, domain in ((before, None), (after, "hall")):
        assert [(e["label"], e["domain"]) for e in events if e["type"] == "start"] == [(x, domain) for x in LABELS]


def test_the_run_reports_its_metrics(folder, model):
    metrics = json.loads((folder / "run" / "metrics.json").read_text())
    assert metrics["accuracy"][0][0] > 80
    assert metrics["epochs"][-1]["cross_entropy"] < metrics["epochs"][0]["cross_entropy"]


def test_the_bundle_holds_no_path_and_no_unearned_credit(folder, model):
    for path in (folder, sys.prefix, "site-packages", Path(__file__).parents[2]):
        assert str(path).encode() not in model.read_bytes()
    assert load_bundle(model).credits == []


def test_a_graph_that_strays_is_refused(model):
    bundle, audio = load_bundle(model), scene(5, {1: example("beep", 0)})
    encoder = Encoder(GRAPHS["litert"](bundle.graphs["litert"]), bundle.mel, bundle.hop_samples)
    reference = np.stack([window.embedding for window in encoder.windows([audio])])
    assert check_parity(bundle, audio, reference)["onnx"] > 0.99
    with pytest.raises(EdgeError, match="strays from PyTorch"):
        check_parity(replace(bundle, mel=replace(bundle.mel, low_hz=900)), audio, reference)


def test_an_interrupted_run_resumes_to_the_same_weights(folder, tmp_path):
    recipe = load_recipe(str(folder / "tiny.toml"), ["epochs=2", "crops_per_clip=1", "beeper_share=0.2"])
    manifest = read_manifest([folder / "data"])

    def interrupt(items, description):
        if description == "Epoch 2/2":
            raise KeyboardInterrupt
        return items

    train(recipe, manifest, tmp_path / "whole")
    with pytest.raises(KeyboardInterrupt):
        train(recipe, manifest, tmp_path / "resumed", track=interrupt)
    with pytest.raises(EdgeError, match="not finished"):
        export_bundle(Run.open(tmp_path / "resumed"))
    train(recipe, manifest, tmp_path / "resumed")
    whole, resumed = (Run.open(tmp_path / name).load_checkpoint()["network"] for name in ("whole", "resumed"))
    torch.testing.assert_close(resumed, whole, atol=0, rtol=0)


def test_another_run_is_never_overwritten(folder, model):
    words = ("train", folder / "tiny.toml", "--data", folder / "data", "--out", folder / "run", "--set", "seed=1")
    assert "another 'seed'" in failure(*words, blocked=())


def test_a_filled_cache_needs_no_decoder_or_terminal_library(folder, model, tmp_path):
    script = f"""
import sys
from pathlib import Path
sys.modules.update(dict.fromkeys(["soundfile", "soxr", "click", "rich", "ai_edge_litert", "platformdirs"]))
from trainer_host.data.readers import read_manifest
from trainer_host.recipe import load_recipe
from trainer_host.train import train
recipe = load_recipe("tiny.toml", ["epochs=1", "crops_per_clip=1"])
train(recipe, read_manifest([Path("data")]), Path({str(tmp_path)!r}), cache=Path("run/cache"))
"""
    subprocess.run([sys.executable, "-c", script], cwd=folder, check=True)
    assert (tmp_path / "metrics.json").exists()
