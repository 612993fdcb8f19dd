"""Domain-incremental runs of a tiny LeJEPa, on beepers heard clean, in a room and in noise."""

import json
import shutil
import subprocess
import sys
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import torch

from edge_cl import EdgeError, Recognizer
from edge_cl.learn.prototypes import bank_of
from edge_cl.model.bundle import load_bundle
from edge_cl.model.model import Model
from edge_cl.synth.rooms import room_response
from edge_cl.synth.sounds import Beeper
from trainer_host.bank.domains import DomainBank, pooled_clips
from trainer_host.bank.sets import streaming
from trainer_host.data.readers import read_manifest
from trainer_host.models.lejepa import LeJepa
from trainer_host.recipe_files import load_recipe
from trainer_host.run import Run
from trainer_host.train import train

from command import failure, records, run
from sounds import RATE, bell, noise, scene, write

RECIPE = """
base = "lejepa-small"
bands = 32
hop_steps = 24
window_hops = 2
width = 128
latent = 32
controller = 16
epochs = 4
crops_per_clip = 10
batch_size = 8
learning_rate = 0.004
dropout = 0
validation_share = 0.3
calibration_plays = 24
generator_channels = 16
generator_latent = 4
generator_strides = [2, 2, 2]
generator_batch_size = 8
"""
BRIEF = ("epochs=1", "crops_per_clip=1", "calibration_plays=0")
LABELS = {"beep": (1400, 0.2, 0.2), "chirp": (3500, 0.06, 0.1), "hoot": (400, 0.6, 0.1)}
DOMAINS = ("D1", "D2", "D3")


def example(label, domain, seed):
    rng = np.random.default_rng([seed, DOMAINS.index(domain)])
    hz, on_s, off_s = np.array(LABELS[label]) * rng.uniform(0.93, 1.07, 3)
    audio = Beeper((hz,), on_s, off_s).play(int(1.5 / (on_s + off_s)), RATE)
    if domain == "D2":
        audio = np.fft.irfft(np.fft.rfft(audio) * np.fft.rfft(room_response(RATE, rng), len(audio)))
    return 0.1 * audio / np.abs(audio).max() + noise(len(audio) / RATE, seed, 0.02 if domain == "D3" else 0.001)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("lejepa"), ["path,label,split,domain"]
    for domain in DOMAINS:
        for label in LABELS:
            for seed in range(9):
                split = "test" if seed >= 7 else "train"
                write(folder / "data" / split / domain / f"{label}{seed}.wav", example(label, domain, seed))
                rows.append(f"{split}/{domain}/{label}{seed}.wav,{label},{split},{domain}")
    (folder / "data" / "clips.csv").write_text("\n".join(rows))
    (folder / "tiny.toml").write_text(RECIPE)
    return folder


@pytest.fixture(scope="module")
def trained(folder):
    run("train", folder / "tiny.toml", "--data", folder / "data", "--out", folder / "run", blocked=())
    return folder / "run"


def learn(folder, out, *settings, domains=DOMAINS, data="data", **options):
    clips = [clip for clip in read_manifest([folder / data]) if clip.domain in domains]
    train(load_recipe(str(folder / "tiny.toml"), settings), clips, out, **options)
    return Run.open(out).learned()


def changed(before, after):
    """The names of the earlier weights that differ now."""
    old, new = before.model["network"], after.model["network"]
    return {name for name, tensor in old.items() if not torch.equal(tensor, new[name])}


def test_a_run_reports_accuracy_diagnostics_and_pictures(trained):
    metrics = json.loads((trained / "metrics.json").read_text())
    assert [len(row) for row in metrics["accuracy"]] == [1, 2, 3]
    assert min(metrics["accuracy"][-1]) > 80
    last = metrics["tasks"][-1]
    assert last["scores"]["D2"].keys() == {"macro_accuracy", "micro_accuracy", "macro_f1", "clips"}
    losses = {"cross_entropy", "prediction", "crag", "lwf", "lwf_features", "prototypes"}
    diagnostics = {"temporal_variance", "participation_ratio", "persistence_gap", "eta", "validation"}
    assert all(epoch.keys() == losses | diagnostics for epoch in last["epochs"])
    assert all(last["epochs"][-1][loss] > 0 for loss in losses)
    pictures = {path.stem for path in (trained / "report").glob("*.png")}
    assert pictures == {"accuracy", "curves", "confusion-1", "confusion-2", "confusion-3"}


def test_the_bundle_routes_as_the_host_does_and_learns_on_the_device(folder, trained, tmp_path):
    run("export", trained, "--out", model := tmp_path / "lejepa.bundle", blocked=())
    opened, bundle = Run.open(trained), load_bundle(model)
    state, clip = opened.learned().model, example("beep", "D3", 99)[: opened.recipe.window_samples].astype("f4")
    (pooled,) = pooled_clips(LeJepa.from_state(state, opened.recipe, 3), [clip], range(3))
    on_host = DomainBank(**state["bank"]).similarities(pooled, 3)[0]
    for runtime in bundle.graphs:
        *_, window = Model(bundle, runtime).windows([clip], "")
        np.testing.assert_allclose(
            bank_of(bundle, []).match(window.embedding).similarities[:3], bundle.scorer.stretched(on_host), atol=0.06
        )
    (result,) = records("evaluate", "--data", folder / "data", "--model", model)
    assert np.mean([result["parts"][domain]["accuracy"] for domain in DOMAINS]) > 60  # chance is 33
    recognizer = Recognizer(model=model)
    recognizer.enroll_domain("hall", [noise(12)])
    # A toy's embedding may put any new audio near noise or a class. But a lesson always wins its very own sound.
    ring = scene(3, {0.6: bell()})
    recognizer.teach("bell", [ring])
    assert recognizer.classify(ring).label == "bell"
    assert recognizer.status()["domains"]["hall"]["background_s"] > 0


@pytest.mark.parametrize("answers_by", ["prototypes", "average"])
def test_the_devices_prototypes_answer_as_the_host_does(folder, answers_by):
    """Label 0 is known to two domains, 1 to one domain twice, and 2 to none."""
    torch.manual_seed(0)
    network = LeJepa(load_recipe(str(folder / "tiny.toml"), [f"answers_by={answers_by}"]), 3, 2)
    vectors, heard = (torch.nn.functional.normalize(torch.rand(count, 32), dim=1) for count in (4, 2))
    bank = DomainBank(vectors, torch.tensor([0, 1, 1, 0]), torch.tensor([0, 0, 0, 1]))
    (on_host,) = bank.similarities(dict(enumerate(heard[:, None])), 3, answers_by == "average")
    on_device = (streaming(network, bank)[1].prototypes @ heard.flatten().numpy() / 2**0.5).max(0)
    both = [float(vectors[0] @ heard[0]), float(vectors[3] @ heard[1])]
    assert on_host[0] == pytest.approx(np.mean(both) if answers_by == "average" else max(both))
    assert on_host[2] == -np.inf
    np.testing.assert_allclose(on_device, on_host.clamp(min=0), atol=1e-6)


@pytest.mark.parametrize(
    ("settings", "moving"),
    [
        ((), {"readout.slow", "readout.initial", "readout.controller", "readout.raw_eta"}),
        (("frozen_encoder=true",), {"readout.initial", "readout.controller", "readout.raw_eta"}),
        (("readout=none", "answers_by=heads"), set()),
    ],
)
def test_a_later_domain_leaves_the_backbone_and_earlier_sets_alone(folder, tmp_path, settings, moving):
    first = learn(folder, tmp_path / "first", *BRIEF, *settings, domains=["D1"])
    second = learn(folder, tmp_path / "second", *BRIEF, *settings, domains=["D2"], earlier=tmp_path / "first")
    assert {".".join(name.split(".")[:2]) for name in changed(first, second)} == moving
    weights = second.model["network"]
    assert not torch.equal(weights["backbone.bn0.0.running_mean"], weights["backbone.bn0.1.running_mean"])
    assert second.accuracy[1][0] is None


def test_drift_compensation_follows_the_encoder(folder, tmp_path):
    free = "lwf_weight=0", "lwf_feature_weight=0", "epochs=2", "calibration_plays=0"
    learn(folder, tmp_path / "first", *free, domains=["D1"])
    errors = []
    for sdc in ("true", "false"):
        state = learn(folder, tmp_path / sdc, *free, f"sdc={sdc}", domains=["D2"], earlier=tmp_path / "first").model
        network = LeJepa.from_state(state, Run.open(tmp_path / sdc).recipe, 2)
        (pooled,) = pooled_clips(network, [example(label, "D1", 0).astype("f4") for label in LABELS], [0])
        kept = state["bank"]["vectors"][state["bank"]["labels"][:3].argsort()]
        errors.append(float(1 - torch.cosine_similarity(pooled[0], kept).mean()))
    assert errors[0] < errors[1]


@pytest.mark.parametrize("replay", ["none", "rehearsal", "vae", "ae_gmm"])
def test_a_learned_domains_audio_can_be_deleted(folder, tmp_path, replay):
    shutil.copytree(folder / "data", tmp_path / "data")

    def interrupt(items, description):
        if description.startswith("Task 2"):
            raise KeyboardInterrupt
        return items

    with pytest.raises(KeyboardInterrupt):
        learn(
            folder,
            tmp_path / "run",
            *BRIEF,
            f"replay={replay}",
            data=tmp_path / "data",
            domains=DOMAINS[:2],
            track=interrupt,
        )
    for gone in ("data/train/D1", "run/cache"):
        shutil.rmtree(tmp_path / gone)
    learn(folder, tmp_path / "run", *BRIEF, f"replay={replay}", data=tmp_path / "data", domains=DOMAINS[:2])
    shutil.rmtree(tmp_path / "data/train/D2")
    last = learn(
        folder, tmp_path / "next", *BRIEF, f"replay={replay}", data=tmp_path / "data", earlier=tmp_path / "run"
    )
    assert last.domains == list(DOMAINS)
    assert None not in last.accuracy[-1]
    assert ("replay" in last.tasks[-1]["epochs"][0]) == (replay != "none")


def test_early_stopping_keeps_the_best_epoch_and_resumes_exactly(folder, tmp_path, monkeypatch):
    monkeypatch.setattr("trainer_host.fitting.CHECKPOINT_EVERY_S", 0)
    scores = iter([1, 5, 2, 3] * 2 + [1, 5])
    monkeypatch.setattr(
        "trainer_host.learners.domain_stage.DomainStage.measure", lambda _: {"validation": next(scores)}
    )

    def interrupt(items, description):
        if description.endswith("epoch 4/9"):
            raise KeyboardInterrupt
        return items

    settings = *BRIEF, "patience=2", "epochs=9"
    whole = learn(folder, tmp_path / "whole", *settings, domains=["D1"])
    with pytest.raises(KeyboardInterrupt):
        learn(folder, tmp_path / "resumed", *settings, domains=["D1"], track=interrupt)
    resumed = learn(folder, tmp_path / "resumed", *settings, domains=["D1"])
    assert len(whole.tasks[0]["epochs"]) == 4
    assert not changed(whole, resumed)
    assert not changed(whole, learn(folder, tmp_path / "two", *settings, "epochs=2", domains=["D1"]))


def test_two_processes_match_one(folder, tmp_path):
    settings = *BRIEF, "frozen_norms=true", "crag_weight=0", "domains=['D1','D2']", "learning_rate=0.0001"
    alone = learn(folder, tmp_path / "alone", *settings)
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    launch += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1", "-m", "edge_cl"]
    words = ["train", folder / "tiny.toml", "--data", folder / "data", "--out", tmp_path / "together"]
    done = subprocess.run([*launch, *words, *(f"--set={one}" for one in settings)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("Trained") == 1
    together = Run.open(tmp_path / "together").learned()
    # One step of Adam moves a weight by the learning rate, 1e-4.
    torch.testing.assert_close(together.model["network"], alone.model["network"], atol=2e-5, rtol=0)
    assert together.tasks[1]["epochs"] == [pytest.approx(alone.tasks[1]["epochs"][0], rel=1e-3, abs=1e-5)]


def test_memory_does_not_grow_with_the_hours(folder, tmp_path):
    paths = [write(tmp_path / f"{n}.wav", noise(5, n)) for n in range(4)]
    clip, peaks = read_manifest([folder / "data"])[0], []
    recipe = load_recipe(str(folder / "tiny.toml"), [*BRIEF, "crops_per_clip=0.05", "width=32"])
    for count in (256, 768):
        clips = [replace(clip, path=paths[n % 4], label=str(n % 2), group=str(n)) for n in range(count)]
        tracemalloc.start()
        train(recipe, clips, tmp_path / str(count))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < 0.25 * 512 * 5 * RATE * 2


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("test/D3/gone.wav,beep,test,D3", r"line 83: there is no file .*gone\.wav"),
        ("broken.wav,beep,train,D3", r"cannot decode .*broken\.wav"),
        ("extra.wav,yodel,test,D3", r"label 'yodel' of .*extra\.wav has no training clips"),
    ],
)
def test_bad_data_is_named_before_training_starts(folder, tmp_path, row, message):
    data = shutil.copytree(folder / "data", tmp_path / "data")
    (data / "broken.wav").write_text("no audio")
    write(data / "extra.wav", noise(1))
    (data / "clips.csv").write_text((data / "clips.csv").read_text() + "\n" + row)
    stages = []
    with pytest.raises(EdgeError, match=message):
        learn(folder, tmp_path / "run", data=data, track=lambda items, stage: stages.append(stage) or items)
    assert set(stages) <= {"Decoding"}


def test_a_wrong_key_is_named(folder, tmp_path):
    words = "train", "lejepa", "--data", folder / "data", "--out", tmp_path, "--set", "lwf_wieght=1"
    assert "did you mean 'lwf_weight'" in failure(*words, blocked=())


@pytest.mark.parametrize(("width", "millions"), [(2048, 75.5), (896, 14.5)])
def test_the_width_gives_both_published_sizes(width, millions):
    with torch.device("meta"):
        network = LeJepa(load_recipe("lejepa", [f"width={width}"]), 10, 1)
        features = network.backbone(torch.zeros(2, 200, 64), 0)
    assert sum(p.numel() for p in network.backbone.parameters()) / 1e6 == pytest.approx(millions, abs=0.1)
    assert features.shape == (2, 50, width)


@pytest.mark.parametrize("readout", ["fast", "dense", "static"])
@torch.no_grad()
def test_silence_takes_no_part_in_the_pooling(readout):
    network = LeJepa(load_recipe("lejepa-small", [f"readout={readout}", "latent=16"]), 2, 1).eval()
    mel = torch.cat([torch.randn(1, 80, 64), torch.full((1, 120, 64), -3.3)], 1)
    encoding = network(mel, 0)
    torch.testing.assert_close(encoding.pooled, encoding.predictions[:, :20].mean(1))
