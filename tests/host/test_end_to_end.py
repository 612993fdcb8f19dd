"""A tiny train, export, listen and enrol run on synthetic audio."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from edge_cl import EdgeError, Recognizer
from edge_cl.model.bundle import load_bundle
from edge_cl.model.model import Model
from edge_cl.model.runtimes import GRAPHS
from edge_cl.profiles import Profile
from edge_cl.synth.replay import Replay
from edge_cl.synth.sounds import Beeper
from trainer_host.data.corpus import load_corpora
from trainer_host.data.readers import read_manifest
from trainer_host.export.assemble import export_bundle
from trainer_host.export.budgets import within_budgets
from trainer_host.export.generator import packed_generator
from trainer_host.export.parity import check_parity
from trainer_host.export.upgrade import map_from
from trainer_host.export.weights import learned_in
from trainer_host.progress import silent
from trainer_host.recipe_files import load_recipe
from trainer_host.refit import refit
from trainer_host.run import Run
from trainer_host.train import train

from command import failure, records, run
from sounds import RATE, noise, scene, write

RECIPE = """
least_epoch_crops = 1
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
later_epoch_share = 1.0
generator_channels = 24
generator_latent = 8
generator_epoch_ratio = 12
generator_batch_size = 16
"""
NEW = {"whistle": (2300, 0.9, 0.05)}
LABELS = {"hoot": (400, 0.6, 0.2), "beep": (1400, 0.25, 0.25), "chirp": (3500, 0.06, 0.1)}


def example(label, seed):
    hz, on_s, off_s = np.array((LABELS | NEW)[label]) * np.random.default_rng(seed).uniform(0.9, 1.1, 3)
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
    epochs = metrics["tasks"][0]["epochs"]
    assert epochs[-1]["cross_entropy"] < epochs[0]["cross_entropy"]


def test_a_run_grows_by_a_class_with_the_old_data_deleted(folder, model, tmp_path):
    old = shutil.copytree(folder, tmp_path / "old")
    for gone in ("data", "run/cache"):
        shutil.rmtree(old / gone)
    for seed in range(8):
        write(tmp_path / "new" / "whistle" / f"{seed}.wav", 0.3 * example("whistle", seed))
    words = ("train", old / "tiny.toml", "--data", tmp_path / "new", "--from", old / "run", "--out", tmp_path / "grown")
    assert "with latent = 32" in failure(*words, "--set", "latent=16", blocked=())
    run(*words, blocked=())
    shutil.rmtree(old)
    run("export", tmp_path / "grown", "--out", tmp_path / "grown.bundle", blocked=())
    recognizer = Recognizer(model=tmp_path / "grown.bundle")
    replay = Replay(load_bundle(tmp_path / "grown.bundle"), np.random.default_rng(0))
    for number, label in enumerate(recognizer.labels):
        assert recognizer.classify(example(label, 99)).label == label
        assert recognizer.classify(replay(number)).label == label
    assert recognizer.labels == [*sorted(LABELS), "whistle"]
    assert json.loads((tmp_path / "grown" / "metrics.json").read_text())["accuracy"][1] == [None, 100]


@pytest.mark.parametrize("replay", ["none", "rehearsal", "vae"])
def test_the_other_methods_add_a_domain_and_export_says_what_is_lost(folder, tmp_path, caplog, replay):
    brief = [f"replay={replay}", "epochs=1", "crops_per_clip=2", "generator_epoch_ratio=1"]
    recipe, clips = load_recipe(str(folder / "tiny.toml"), brief), read_manifest([folder / "data"])
    train(recipe, [clip for clip in clips if clip.path.stem[-1] in "01"], tmp_path / "first")
    later = [clip for clip in clips if clip.label == "beep" and clip.path.stem[-1] in "234"]
    train(recipe, later, tmp_path / "second", earlier=tmp_path / "first")
    first, second = (Run.open(tmp_path / name).learned() for name in ("first", "second"))
    assert second.labels == first.labels
    assert len(second.model["factory"]["prototypes"]) == len(first.model["factory"]["prototypes"]) + 2
    assert packed_generator(second, recipe, wanted=True) == b""
    assert "cannot adapt" in caplog.text


def test_a_profile_shapes_the_bundle_and_holds_it_to_its_budgets(folder, model, tmp_path):
    trained, profile = (
        Run.open(folder / "run"),
        Profile("mine", runtime="onnx", hop_s=0.25, threads=2, most_memory_mb=900),
    )
    export_bundle(trained, profile=profile).save(tmp_path / "mine.bundle")
    recognizer = Recognizer(model=tmp_path / "mine.bundle")
    assert (recognizer.hop_s, recognizer.model.profile, list(recognizer.model.bundle.graphs)) == (
        0.24,
        profile,
        ["onnx"],
    )
    assert [event.label for event in recognizer.listen(scene(8, {3: example("hoot", 99)}))] == ["hoot"] * 2
    with pytest.raises(EdgeError, match=r"multiply_adds_per_s is .* over"):
        export_bundle(trained, profile=replace(profile, most_multiply_adds_per_s=1000))
    for quantity in ("bundle_mb", "memory_mb"):
        with pytest.raises(EdgeError, match=f"{quantity} is .* over"):
            within_budgets(replace(load_bundle(model), profile=Profile("tight", **{f"most_{quantity}": 0.01})))


def test_the_generator_can_be_left_out(folder, model, caplog):
    run = Run.open(folder / "run")
    assert packed_generator(run.learned(), run.recipe, wanted=True) == load_bundle(model).generator != b""
    assert packed_generator(run.learned(), run.recipe, wanted=False) == b""
    assert "--no-generator" in caplog.text


def test_the_bundle_holds_no_path_and_no_unearned_credit(folder, model):
    for path in (folder, sys.prefix, "site-packages", Path(__file__).parents[2]):
        assert str(path).encode() not in model.read_bytes()
    assert load_bundle(model).credits == []


def test_a_graph_that_strays_is_refused(model):
    bundle, audio = load_bundle(model), scene(5, {1: example("beep", 0)})
    encoder = Model(bundle).encoder()
    reference = np.stack([window.embedding for window in encoder.windows([audio])])
    assert check_parity(bundle, audio, reference)["onnx"] > 0.99
    with pytest.raises(EdgeError, match="strays from PyTorch"):
        check_parity(replace(bundle, mel=replace(bundle.mel, low_hz=900)), audio, reference)


def test_an_interrupted_run_resumes_to_the_same_weights(folder, tmp_path, monkeypatch):
    monkeypatch.setattr("trainer_host.fitting.CHECKPOINT_EVERY_S", 0)
    recipe = load_recipe(str(folder / "tiny.toml"), ["epochs=2", "crops_per_clip=1", "beeper_share=0.2", "replay=none"])
    manifest = read_manifest([folder / "data"])

    def interrupt(items, description):
        if description.endswith("epoch 2/2"):
            raise KeyboardInterrupt
        return items

    train(recipe, manifest, tmp_path / "whole")
    with pytest.raises(KeyboardInterrupt):
        train(recipe, manifest, tmp_path / "resumed", track=interrupt)
    with pytest.raises(EdgeError, match="not finished"):
        export_bundle(Run.open(tmp_path / "resumed"))
    train(recipe, manifest, tmp_path / "resumed")
    whole, resumed = (Run.open(tmp_path / name).learned().model["network"] for name in ("whole", "resumed"))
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
from trainer_host.recipe_files import load_recipe
from trainer_host.train import train
recipe = load_recipe("tiny.toml", ["epochs=1", "crops_per_clip=1", "generator_epoch_ratio=1"])
train(recipe, read_manifest([Path("data")]), Path({str(tmp_path)!r}), cache=Path("run/cache"))
"""
    subprocess.run([sys.executable, "-c", script], cwd=folder, check=True)
    assert (tmp_path / "metrics.json").exists()


def test_a_bundle_holds_all_that_it_takes_to_refit_it_or_to_train_on(folder, model, tmp_path):
    learned, recipe = learned_in(model)
    original = Run.open(folder / "run")
    assert (recipe, learned.data) == (original.recipe, original.learned().data) and learned.data
    torch.testing.assert_close(learned.model["network"], original.learned().model["network"], atol=2e-3, rtol=2e-3)
    refit(learned, recipe, read_manifest([folder / "data"]), tmp_path / "again", None, silent)
    again = Run.open(tmp_path / "again").learned()
    assert packed_generator(again, recipe, wanted=True) == load_bundle(model).generator
    ours, theirs = (one.model["factory"]["prototypes"][0] for one in (again, original.learned()))
    torch.testing.assert_close(ours @ ours.T, theirs @ theirs.T, atol=0.05, rtol=0)
    brief = replace(recipe, start_from=str(model), epochs=1, crops_per_clip=1.0, learning_rate=1e-6, replay="none")
    train(brief, read_manifest([folder / "data"]), tmp_path / "more")
    assert json.loads((tmp_path / "more" / "metrics.json").read_text())["accuracy"][0][0] > 80


def test_a_shipped_map_carries_a_taught_sound_with_no_audio_made_up(folder, model, tmp_path, monkeypatch):
    monkeypatch.setattr("trainer_host.export.upgrade.LEAST_SOUNDS", 200)
    monkeypatch.setattr("edge_cl.learn.update.made_up_sounds", None)
    old, trained = load_bundle(model), Run.open(folder / "run")
    new = replace(old, mel=replace(old.mel, low_hz=150))
    corpus = load_corpora(trained.clips, trained.recipe, trained.cache, silent).training
    replace(new, maps={old.id: map_from(old, new, corpus, silent)}).identified().save(tmp_path / "new.bundle")
    recognizer = Recognizer(model=model)
    recognizer.teach("whistle", [scene(4, {1: example("whistle", 0)}, seed) for seed in range(3)])
    assert recognizer.update(tmp_path / "new.bundle") > 0.6
    assert recognizer.classify(scene(4, {1: example("whistle", 0)}, 9)).label == "whistle"


def test_a_released_run_exports_without_its_data(tmp_path, caplog):
    released = Run.open(shutil.copytree(Path(__file__).parents[1] / "released" / "own-run", tmp_path / "run"))
    bundle = export_bundle(released, profile=Profile(runtime="onnx"))
    assert bundle.labels == released.learned().labels
    assert "general scorer" in caplog.text
