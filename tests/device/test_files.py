"""Files as they come."""

import re
import subprocess
from itertools import product

import numpy as np
import pytest
import soundfile
import soxr

from edge_cl import EdgeError
from edge_cl.audio.decode import is_recording
from edge_cl.audio.files import labelled_files, read_file
from edge_cl.audio.pcm import Bytes

from command import records, run
from rigs import program
from sounds import RATE, bell, noise, pcm, scene, write

CLIP = scene(4, {1: bell()})
LONG = scene(12, {9: bell()})


@pytest.mark.parametrize(
    ("name", "rate", "channels", "subtype"),
    [
        ("a.wav", 8000, 1, "PCM_U8"),
        ("a.wav", 11_025, 2, "PCM_16"),
        ("Tür 鈴.WAV", 96_000, 6, "PCM_24"),
        ("a.wav", 48_000, 1, "PCM_32"),
        ("a.wav", 44_100, 2, "DOUBLE"),
        ("a.FLAC", 44_100, 2, None),
        ("a.ogg", 48_000, 2, None),
        ("a.mp3", 44_100, 2, None),
    ],
)
def test_the_same_sound_has_the_same_label(taught, tmp_path, name, rate, channels, subtype):
    audio = np.tile(soxr.resample(4 * CLIP, RATE, rate)[:, None], channels)
    assert taught.classify(write(tmp_path / name, audio, rate, subtype=subtype)).label == "bell"


def encoded(path, audio, *options, rate=44_100):
    """By the FFmpeg program, through a pipe if `options` name a format, so that no header is filled in afterwards."""
    command = [program("ffmpeg"), "-v", "error", "-f", "s16le", "-ar", str(RATE), "-i", "-", "-ar", str(rate), *options]
    path.parent.mkdir(parents=True, exist_ok=True)
    target = "-" if "-f" in options else f"file:{path}"
    done = subprocess.run([*command, target], input=pcm(audio), stdout=subprocess.PIPE, check=True)
    if done.stdout:
        path.write_bytes(done.stdout)
    return path.read_bytes()


def assert_whole(path, caplog):
    """It holds LONG, whose bell comes near the end."""
    audio = read_file(path, RATE)
    assert len(audio) / RATE == pytest.approx(12, abs=0.25)
    assert np.abs(audio).argmax() / RATE == pytest.approx(np.abs(LONG).argmax() / RATE, abs=1)
    assert not caplog.text


@pytest.mark.parametrize("name", ["memo: -i.M4A", "a.aac"])
def test_a_phones_recording(taught, tmp_path, name):
    encoded(tmp_path / name, CLIP)
    assert taught.classify(tmp_path / name).label == "bell"


@pytest.mark.parametrize("suffix", ["m4a", "mov", "caf", "webm", "aiff", "wma", "ts", "flac", "mp3", "wv"])
def test_a_file_is_read_by_its_content(tmp_path, caplog, suffix):
    content = encoded(tmp_path / f"a.{suffix}", LONG, "-metadata", b"title=T\xfcr", rate=48_000)
    (tmp_path / "misnamed.wav").write_bytes(content)
    assert_whole(tmp_path / "misnamed.wav", caplog)


@pytest.mark.parametrize("options", [("-f", "flac"), ("-q:a", "4", "-f", "mp3"), ("-c:a", "pcm_mulaw", "-f", "wav")])
def test_a_file_with_no_length_in_its_header(tmp_path, caplog, options):
    encoded(tmp_path / "a", np.concatenate([np.zeros(2 * RATE), LONG[2 * RATE :]]), *options)
    assert_whole(tmp_path / "a", caplog)


@pytest.mark.parametrize(("suffix", "second_rate"), [("mp3", 44_100), ("mp3", 22_050), ("ogg", 44_100), ("wav", 8000)])
def test_joined_files(tmp_path, caplog, suffix, second_rate):
    first = encoded(tmp_path / f"1.{suffix}", LONG[: 5 * RATE])
    (tmp_path / "a").write_bytes(first + encoded(tmp_path / f"2.{suffix}", LONG[5 * RATE :], rate=second_rate))
    assert_whole(tmp_path / "a", caplog)


@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24", "ULAW"])
def test_a_wav_whose_recorder_lost_power(tmp_path, caplog, subtype):
    content = (path := write(tmp_path / "a.wav", LONG, subtype=subtype)).read_bytes()
    at = content.index(b"data") + 4
    path.write_bytes(content[:at] + (96_000).to_bytes(4, "little") + content[at + 4 :])
    assert_whole(path, caplog)


@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24", "PCM_U8"])
def test_what_follows_a_wavs_data_is_not_heard(tmp_path, caplog, subtype):
    expected = soundfile.read(path := write(tmp_path / "a.wav", CLIP[:-1], subtype=subtype), dtype="float32")[0]
    path.write_bytes(path.read_bytes() + b"LIST" + (5001).to_bytes(4, "little") + b"x" * 5002 + b"TAG" + bytes(125))
    assert np.array_equal(read_file(path, RATE), expected)
    assert not caplog.text


@pytest.mark.parametrize(
    ("suffix", "damage"),
    [*product(["wav", "flac", "mp3", "aiff"], ["cut"]), *product(["flac", "mp3", "m4a", "webm"], ["hole"])],
)
def test_what_cannot_be_read_is_measured(tmp_path, caplog, suffix, damage):
    content = encoded(path := tmp_path / f"a.{suffix}", noise(30), rate=48_000)
    third = len(content) // 3
    path.write_bytes(content[: 2 * third] if damage == "cut" else content[:third] + bytes(third) + content[2 * third :])
    read_s = len(read_file(path, RATE)) / RATE
    assert 10 < read_s < 21
    assert float(re.search(r"about ([\d.]+) s left out", caplog.text)[1]) == pytest.approx(30 - read_s, abs=1)


def test_a_chain_that_changes_its_codec_says_what_was_left_out(tmp_path, caplog):
    second = encoded(tmp_path / "2.opus", LONG, rate=48_000)
    (tmp_path / "a").write_bytes(encoded(tmp_path / "1.ogg", CLIP) + second)
    assert len(read_file(tmp_path / "a", RATE)) / RATE == pytest.approx(4, abs=0.2)
    assert float(re.search(r"(\d+) kB left out", caplog.text)[1]) == pytest.approx(len(second) / 1000, abs=10)


def test_a_folder_skips_nothing_that_decodes(tmp_path):
    for name in ("a.caf", "b.mov", "c.webm", "d.ac3"):
        content = encoded(tmp_path / "dog" / name, CLIP, rate=48_000)
    (tmp_path / "dog" / "e").write_bytes(content)
    (tmp_path / "dog" / "f.wav").write_bytes(b"broken, which its reader will say")
    (tmp_path / "dog" / "labels.txt").write_text("1.0\t2.0\tdog\n")
    np.save(tmp_path / "dog" / "features.npy", CLIP)
    assert [path.stem for path in labelled_files(tmp_path)["dog"]] == list("abcdef")


def test_plain_samples_cost_no_decoder(tmp_path):
    run("classify", write(tmp_path / "a.wav", CLIP), blocked=("av", "soundfile"))
    run("listen", "-", stdin=pcm(CLIP), blocked=("av", "soundfile"))


@pytest.mark.parametrize("suffix", ["aiff", "webm", "flac", "ogg", "mp3", "aac", "ts"])
def test_a_container_on_standard_input(taught, tmp_path, suffix):
    content = encoded(tmp_path / f"a.{suffix}", LONG, *["-id3v2_version", "0"] * (suffix == "mp3"), rate=48_000)
    events = records("listen", "-", "--only", "bell", stdin=content)
    assert [event["time"] for event in events if event["type"] == "start"] == [pytest.approx(10, abs=1.2)]


def test_raw_samples_that_begin_like_an_mp3_are_raw():
    assert not is_recording(Bytes([b"\xff\xfb\x90\0" + pcm(CLIP)], "raw"))


def test_a_playlist_called_m4a_leads_nowhere(taught, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "a.wav", CLIP)
    (tmp_path / "list.m4a").write_text("ffconcat version 1.0\nfile a.wav\n")
    with pytest.raises(EdgeError, match="cannot decode"):
        taught.classify(tmp_path / "list.m4a")


@pytest.mark.parametrize(("riff", "data"), [(0, 0), (36, 0), (2**32 - 1, 2**32 - 1), (0x7FFFF024, 0x7FFFF000)])
def test_a_wav_whose_header_was_written_before_its_length_was_known(taught, tmp_path, riff, data):
    content = bytearray((path := write(tmp_path / "a.wav", CLIP)).read_bytes())
    expected = taught.classify(path)
    content[4:8], content[40:44] = riff.to_bytes(4, "little"), data.to_bytes(4, "little")
    path.write_bytes(content)
    assert taught.classify(path) == expected


def test_what_macos_leaves_in_a_folder_is_passed_over(taught, tmp_path):
    clip = write(tmp_path / "clips" / "dog" / "A.WAV", CLIP)
    for name in (".DS_Store", "dog/.DS_Store", "dog/._A.WAV"):
        (tmp_path / "clips" / name).write_bytes(b"\0\5\26\7")
    assert labelled_files(tmp_path / "clips") == {"dog": [clip]}


def test_nan_does_not_reach_the_state(taught, tmp_path):
    broken = CLIP.copy()
    broken[::5000] = np.nan
    taught.teach("bell", [write(tmp_path / "a.wav", broken, subtype="FLOAT")])
    assert taught.classify(CLIP).label == "bell"
    assert taught.classify(CLIP).score > 0.6
