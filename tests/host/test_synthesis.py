import numpy as np
import pytest

from edge_cl import Recognizer
from trainer_host.data.readers import read_manifest
from trainer_host.synthesis.devices import KINDS, RATE, Workshop, random_device
from trainer_host.synthesis.voices import revoiced

from command import failure, run
from sounds import replayed, scene, starts, write


@pytest.mark.parametrize("seed", range(6))
def test_a_piezo_alarm_keeps_to_one_of_the_standard_patterns(seed):
    sound = Workshop(np.random.default_rng(seed)).piezo_alarm()
    levels = sound.reshape(-1, RATE // 100).std(1)
    edges = np.flatnonzero(np.diff(np.append(False, levels > levels.max() / 2))) / 100
    on_s, pause = edges[1] - edges[0], int(np.argmax(np.diff(edges) > 1))
    assert ((pause + 1) // 2, on_s) in [(3, pytest.approx(0.5, abs=0.09)), (4, pytest.approx(0.1, abs=0.03))]
    assert 2800 < np.abs(np.fft.rfft(sound)).argmax() / 6 < 3600


@pytest.mark.parametrize("label", KINDS)
def test_the_embedded_model_hears_new_devices_of_each_kind(label):
    recognizer, rng = Recognizer(), np.random.default_rng(12345)
    heard = [starts(recognizer.listen(scene(10, {2: random_device(label, rng)})), label) for _ in range(12)]
    assert sum(map(bool, heard)) >= 9


def test_a_new_voice_keeps_the_words_and_changes_the_pitch():
    speech = replayed("speech", 0)
    voices = [revoiced(np.pad(speech, (0, RATE)), RATE, np.random.default_rng(seed)) for seed in range(6)]
    assert all(np.isfinite(voice).all() and voice[-RATE // 2 :].std() < voice.std() / 30 for voice in voices)
    assert len({int(np.abs(np.fft.rfft(voice)).argmax() * RATE / len(voice) / 20) for voice in voices}) > 3


def test_the_command_writes_data_for_train_and_never_uses_a_test_clip(tmp_path):
    for name in ("a", "b"):
        write(tmp_path / f"{name}.wav", replayed("speech", 0))
    (tmp_path / "clips.csv").write_text("path,label,split,group\na.wav,speech,train,ann\nb.wav,speech,test,bob\n")
    words = ("synthesise", "--out", tmp_path / "made", "--data", tmp_path, "--count", 3)
    run(*words, blocked=())
    clips = read_manifest([tmp_path / "made"])
    assert sorted(clip.label for clip in clips if clip.path.exists()) == sorted([*KINDS, "speech"] * 3)
    assert {clip.group for clip in clips if clip.label == "speech"} == {"ann"}
    assert "exists" in failure(*words, blocked=())
