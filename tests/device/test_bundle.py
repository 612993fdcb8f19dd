import zipfile
from dataclasses import replace

import numpy as np
import pytest

from edge_cl import EdgeError, Recognizer
from edge_cl.model import bundle as bundles
from edge_cl.model.bundle import EMBEDDED, load_bundle
from edge_cl.model.frontend import MelSettings
from edge_cl.model.scorer import general_scorer

from sounds import replayed


def test_the_embedded_model_is_small_whole_and_credited():
    bundle = load_bundle(EMBEDDED)
    assert EMBEDDED.stat().st_size <= 8e6
    with zipfile.ZipFile(EMBEDDED) as archive:
        assert replace(bundle, training=archive.read(bundles.TRAINING_FILE)).identified().id == bundle.id
    assert not bundle.training
    assert len(bundle.labels) == 60
    assert 0 < len(bundle.generator) <= 2e6
    assert any("non-commercial" in credit for credit in bundle.credits)


def test_the_embedded_generator_makes_sounds_of_the_label_asked_for():
    recognizer = Recognizer()
    assert np.mean([recognizer.classify(replayed(label, 0)).label == label for label in recognizer.labels]) > 0.8


def test_any_damaged_byte_is_refused_or_harmless(tmp_path):
    small = replace(load_bundle(EMBEDDED), graphs={"litert": b"a", "onnx": b"b"}, generator=b"").identified()
    small.save(tmp_path / "model")
    whole, rng, refused = (tmp_path / "model").read_bytes(), np.random.default_rng(0), 0
    for at in rng.integers(-500, 100, 300):  # where the zip's own structure lies
        damaged = bytearray(whole)
        damaged[at] ^= 1 << rng.integers(8)
        (tmp_path / "model").write_bytes(damaged)
        try:
            assert load_bundle(tmp_path / "model").identified().id == small.id
        except EdgeError:
            refused += 1
    assert refused > 50


def test_a_newer_format_is_refused(tmp_path, monkeypatch):
    bundle = load_bundle(EMBEDDED)
    with monkeypatch.context() as newer:
        newer.setattr(bundles, "FORMAT_VERSION", bundles.FORMAT_VERSION + 1)
        bundle.save(tmp_path / "model")
    with pytest.raises(EdgeError, match="newer edge-cl"):
        load_bundle(tmp_path / "model")


@pytest.mark.parametrize(
    "change",
    [
        {"hop_samples": 10**12},
        {"hop_samples": 7000},
        {"window_hops": -1},
        {"labels": [None] * 60},
        {"mel": MelSettings(bands=10**9)},
        {"mel": MelSettings(step_samples=0)},
        {"backgrounds": np.full((2, 256), np.nan)},
        {"scorer": replace(general_scorer(0.3), threshold=1.0)},
        {"scorer": replace(general_scorer(0.3), logit=general_scorer(0.3).affine)},
        {"companions": ["radio"]},
        {"graphs": {}},
        {"graphs": {"litert": b"not a graph"}},
        {"graphs": {"onnx": b"not a graph"}},
    ],
)
def test_a_malformed_bundle_is_refused(tmp_path, change):
    replace(load_bundle(EMBEDDED), **change).save(tmp_path / "model")
    with pytest.raises(EdgeError, match=r"damaged|does not run"):
        Recognizer(model=tmp_path / "model").classify(np.ones(8000))


def test_an_oversized_bundle_is_refused_unread(tmp_path):
    with zipfile.ZipFile(tmp_path / "model", "w") as archive:
        archive.writestr("manifest.json", "{}")
        archive.filelist[0].file_size = 2**31
    with pytest.raises(EdgeError, match="over the limit"):
        load_bundle(tmp_path / "model")
