"""Files as they come."""

import subprocess

import numpy as np
import pytest
import soxr

from edge_cl import EdgeError

from rigs import program
from sounds import RATE, bell, scene, write

CLIP = scene(4, {1: bell()})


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


@pytest.mark.parametrize("name", ["memo: -i.M4A", "a.aac"])
def test_a_phones_recording(taught, tmp_path, name):
    source = write(tmp_path / "a.wav", CLIP)
    subprocess.run(
        [program("ffmpeg"), "-v", "error", "-i", source, "-ar", "44100", f"file:{tmp_path / name}"], check=True
    )
    assert taught.classify(tmp_path / name).label == "bell"


def test_a_playlist_called_m4a_leads_nowhere(taught, tmp_path):
    program("ffmpeg")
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
    from edge_cl.audio.files import labelled_files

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
