"""Several channels, some of them no good."""

import numpy as np
import pytest

from edge_cl.audio.convert import converted

from command import failure, records
from sounds import RATE, bell, noise, pcm, scene, write

ROOM = scene(8, {4: bell()})
TIME = np.arange(len(ROOM)) / RATE
HUM = np.sin(2 * np.pi * 50 * TIME)
MUSIC = 0.3 * np.sin(2 * np.pi * 220 * TIME * (1 + TIME // 0.5 % 4)) * (0.1 + (TIME % 0.5 < 0.3)) * (TIME > 1)


def hiss(level, seed=0):
    return np.random.default_rng(seed).normal(0, level, len(ROOM))


CASES = {
    "inverted": [ROOM, -ROOM],
    "dead": [0 * ROOM, ROOM],
    "stuck": [0 * ROOM + 0.3, ROOM],
    "hiss": [hiss(0.15), ROOM],
    "faint hiss": [hiss(0.0005), ROOM],
    "rumble": [ROOM, noise(8, seed=5, level=0.2)],
    "hum": [0.3 * HUM, ROOM],
    "playback": [ROOM, MUSIC],
    "array with playback": [*(ROOM + hiss(0.0003, seed) for seed in range(4)), MUSIC, MUSIC],
    "array, one inverted": [hiss(0.1), ROOM, -ROOM, ROOM],
}


def mixed(channels, size=None, rate=RATE):
    audio = np.stack(channels, 1).astype(np.float32)
    blocks = np.split(audio, range(size, len(audio), size)) if size else [audio]
    return np.concatenate(list(converted(blocks, rate, RATE)))


def share_of(sound, mix, during=slice(4 * RATE, 5 * RATE)):
    return abs(np.corrcoef(sound[during], mix[during])[0, 1])


@pytest.mark.parametrize("case", CASES)
def test_the_room_comes_through_at_its_level(case):
    mix = mixed(CASES[case])
    assert share_of(ROOM, mix) > 0.99
    assert mix[4 * RATE : 5 * RATE].std() == pytest.approx(ROOM[4 * RATE : 5 * RATE].std(), rel=0.1)


@pytest.mark.parametrize("rate", [RATE, 44_100])
@pytest.mark.parametrize("case", ["inverted", "playback", "array with playback"])
def test_block_size_changes_nothing(case, rate):
    whole = mixed(CASES[case], rate=rate)
    assert all(np.array_equal(mixed(CASES[case], size, rate), whole) for size in (77, 1280, 50_001))


def test_equal_channels_are_that_channel():
    assert np.array_equal(mixed([ROOM, ROOM]), ROOM.astype(np.float32))


def test_a_faint_hum_on_an_unused_input_does_not_displace_a_steady_sound():
    steady = noise(8, level=0.05)
    assert share_of(steady, mixed([0.00005 * HUM, steady])) > 0.99


def test_a_first_knock_on_inverted_microphones_that_had_only_their_own_noise():
    knock = noise(8, level=0.1) * ((TIME > 4) & (TIME < 4.05))
    assert share_of(knock, mixed([knock + hiss(0.001, 1), hiss(0.001, 2) - knock])) > 0.95


def test_wide_stereo_keeps_both_sides():
    left, right = scene(8, {1: bell()}, seed=1), scene(8, {4: bell()}, seed=2)
    assert share_of(left, mix := mixed([left, right]), slice(RATE, 2 * RATE)) > 0.95
    assert share_of(right, mix) > 0.95


@pytest.mark.parametrize("case", ["inverted", "hiss", "array with playback"])
def test_the_bell_is_heard_in_an_array_a_file_and_a_pipe(taught, tmp_path, case):
    audio = np.stack(CASES[case], 1)
    assert taught.classify(audio).label == "bell"
    assert taught.classify(write(tmp_path / "a.wav", audio)).label == "bell"
    assert records("listen", "-", "--only", "bell", "--channels", audio.shape[1], stdin=pcm(audio))


def test_a_channel_can_be_chosen(taught, tmp_path):
    audio = np.stack([noise(8, seed=3), ROOM], 1)
    path = write(tmp_path / "a.wav", audio)
    for channel, rings in [(1, False), (2, True)]:
        words = ["--channel", channel]
        assert (records("classify", path, *words)[0]["label"] == "bell") == rings
        assert bool(records("listen", path, "--only", "bell", *words)) == rings
        assert bool(records("listen", "-", "--only", "bell", *words, stdin=path.read_bytes())) == rings
    assert "no channel 3; the audio has 2" in failure("listen", path, "--channel", 3)
