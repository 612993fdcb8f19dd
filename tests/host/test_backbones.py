"""Bundles on other people's models: a filter bank that takes waveforms, and one that takes log-mel patches."""

import numpy as np
import onnx
import pytest
import torch
from onnx import helper, numpy_helper
from torch import nn

from edge_cl import EdgeError, Recognizer
from edge_cl.model.bundle import EMBEDDED, load_bundle
from edge_cl.model.runtimes import LiteRtGraph
from edge_cl.synth.sounds import Beeper
from trainer_host.backbones.build import imported_bundle
from trainer_host.backbones.description import load_description
from trainer_host.backbones.surgery import trimmed
from trainer_host.progress import silent

from command import failure, run
from sounds import RATE, bell, noise, scene, starts, takes, write

PITCHES = {"low": 300, "middle": 1500, "high": 4500}
PATCH = """
features = "features"
scores = "scores"
scores_are_logits = true
labels = "labels.csv"
background_labels = ["hush"]
credit = "A filter bank. CC0."
[patch]
frame_samples = 400
fft_samples = 512
step_samples = 160
bands = 64
low_hz = 125
high_hz = 7500
"""


def tone(hz, seed=0):
    return Beeper((hz * np.random.default_rng(seed).uniform(0.97, 1.03),), 1.5, 0).play(1, RATE)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The ONNX model takes uint8 patches. Its scores say how far a band stands over the rest."""
    folder = tmp_path_factory.mktemp("backbones")
    for label, hz in PITCHES.items():
        for seed in range(6):
            write(folder / "clips" / label / f"{seed}.wav", scene(2, {0.2: tone(hz, seed)}, seed))
    weights = np.full((64, 3), -3 / 64, np.float32)
    weights[[4, 27], [0, 1]] += 3
    constants = {"size": np.float32(0.06), "zero": np.uint8(128), "weights": weights, "bias": np.float32([-9, -9, 0])}
    nodes = [
        helper.make_node("DequantizeLinear", ["patch", "size", "zero"], ["mel"]),
        helper.make_node("ReduceMax", ["mel"], ["features"], axes=[1], keepdims=0),
        helper.make_node("Gemm", ["features", "weights", "bias"], ["scores"]),
    ]
    ports = [helper.make_tensor_value_info(*port) for port in (("patch", 2, ["batch", 96, 64]), ("scores", 1, None))]
    initializers = [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()]
    graph = helper.make_graph(nodes, "bank", ports[:1], ports[1:], initializers)
    onnx.save(helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)]), folder / "bank.onnx")
    (folder / "labels.csv").write_text('index,name\n0,"Hum, low"\n1,Whistle\n2,hush\n')
    (folder / "patch.toml").write_text(PATCH)
    return folder


class Filters(nn.Module):
    def forward(self, audio):
        phases = torch.outer(torch.arange(160.0), torch.linspace(0.05, 3, 48))
        frames = audio.reshape(-1, 160) * torch.hann_window(160)
        return (
            ((frames @ phases.sin()).square() + (frames @ phases.cos()).square()).mean(0, keepdim=True) + 1e-6
        ).log()


@pytest.mark.parametrize("runtime", ["onnx", "litert"])
def test_the_whole_product_runs_on_an_imported_model(folder, tmp_path, runtime):
    words = (folder / "bank.onnx", "--preset", folder / "patch.toml")
    if runtime == "litert":
        import litert_torch

        litert_torch.convert(Filters().eval(), (torch.zeros(1, 12_800),)).export(str(tmp_path / "bank.tflite"))
        words = (tmp_path / "bank.tflite", "--no-generator")
    run("import-backbone", *words, "--data", folder / "clips", "--out", model := tmp_path / "model", blocked=())
    recognizer = Recognizer(model=model)
    assert recognizer.status()["runtime"] == runtime
    assert any("non-commercial" in credit for credit in load_bundle(model).credits) == (runtime == "onnx")
    assert [recognizer.classify(scene(3, {1: tone(hz, 9)})).label for hz in PITCHES.values()] == list(PITCHES)
    recognizer.enroll_domain("hall", [noise(12)])
    recognizer.teach("bell", takes(bell()))
    recognizer.ignore("kettle", takes(tone(2800)))
    heard = starts(recognizer.listen(scene(24, {3: tone(1500), 10: tone(2800), 17: bell()})))
    assert [event.label for event in heard] == ["middle", "bell"]


def test_without_data_the_labels_are_the_models_own_and_a_state_moves_to_it(folder, taught, tmp_path, monkeypatch):
    description = load_description(str(folder / "patch.toml"), [])
    imported_bundle(folder / "bank.onnx", description, [], True, silent).save(tmp_path / "model")
    monkeypatch.setattr("edge_cl.learn.update.MADE_UP_SOUNDS", 200)
    monkeypatch.setattr("edge_cl.learn.update.LEAST_RECOGNISED", 0.2)
    taught.update(tmp_path / "model", takes(bell(), 10), force=True)
    assert taught.labels == ["Hum, low", "Whistle", "bell"]
    taught.enroll_domain("hall", [noise(12)])
    taught.teach("bell", takes(bell()))  # as a forced update advises
    assert taught.classify(scene(3, {1: bell()})).label == "bell"
    assert [9 < event.time < 11 for event in starts(taught.listen(scene(20, {9: tone(1500)})), "Whistle")] == [True]
    assert all(taught.undo() for _ in range(3)) and taught.status()["model"] == load_bundle(EMBEDDED).id


def test_the_models_own_labels_do_not_compete_but_can_be_ignored(folder, tmp_path):
    description = load_description(str(folder / "patch.toml"), ["background_labels=[]"])
    imported_bundle(folder / "bank.onnx", description, [], False, silent).save(tmp_path / "model")
    recognizer, chord = Recognizer(model=tmp_path / "model"), tone(300) + tone(1500)
    for label in ("Hum, low", "Whistle"):
        assert starts(recognizer.listen(scene(9, {5: chord}), only=[label]))
    recognizer.ignore("chord", takes(chord))
    assert not starts(recognizer.listen(scene(9, {5: chord}), exclude=["hush"]))


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("features=nothing", "no tensor 'nothing'; its outputs are scores"),
        ("patch.bands=60", "does not take one log-mel patch"),
        ("labels=gone.txt", "cannot read the labels"),
        ("hop=1", "no key 'hop'"),
        ("pooled_hops=many", "cannot be 'many'"),
    ],
)
def test_a_wrong_description_is_named(folder, override, message):
    with pytest.raises(EdgeError, match=message):
        imported_bundle(
            folder / "bank.onnx", load_description(str(folder / "patch.toml"), [override]), [], False, silent
        )


def test_weights_that_follow_the_flatbuffer_survive_trimming(tmp_path):
    (file := tmp_path / "model.tflite").write_bytes(original := load_bundle(EMBEDDED).graphs["litert"])
    whole, cut = LiteRtGraph(original), LiteRtGraph(trimmed(file, [""]).graph)
    inputs = [np.ones(port.shape, np.float32) for port in whole.inputs]
    np.testing.assert_array_equal(cut(*inputs), whole(*inputs))


def test_a_damaged_model_gets_one_line(tmp_path):
    (tmp_path / "a.tflite").write_bytes(b"no model at all")
    words = "import-backbone", tmp_path / "a.tflite", "--preset", "yamnet-tflite", "--out", tmp_path / "out"
    assert "cannot read the model" in failure(*words, blocked=())
