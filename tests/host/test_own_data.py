"""Long recordings with labelled events, at 48 kHz."""

import numpy as np
import pytest

from edge_cl import EdgeError
from edge_cl.model.bundle import load_bundle
from edge_cl.synth.sounds import Beeper
from trainer_host.data.cache import Cache
from trainer_host.data.corpus import load_corpora, usable_clips
from trainer_host.data.readers import read_manifest
from trainer_host.data.timelines import cut_into_clips
from trainer_host.evaluate_events import Timeline, event_scores
from trainer_host.progress import silent
from trainer_host.recipe_files import load_recipe

from command import records, run
from sounds import RATE, noise, write

TABLE = "path,onset,offset,label\naudio/a.wav,1.5,4,dog\naudio/a.wav,3,5.25,cat\n"
HIGH_RATE, PITCHES = 48_000, {"squeal": 11_000, "whine": 17_000}
TINY = [
    "sample_rate=48000", "channels=[8,16,16]", "width=48", "dilations=[1]", "latent=32", "controller=16",
    "embedding=32", "epochs=2", "least_epoch_crops=600", "batch_size=16", "batches_per_step=1", "learning_rate=0.01",
    "beeper_share=0", "background_share=0.15", "room_chance=0.2", "replay=none", "calibration_plays=100",
]  # fmt: skip


@pytest.fixture
def folder(tmp_path):
    write(tmp_path / "audio" / "a.wav", noise(50))
    return tmp_path.resolve()


def events(source):
    return [(clip.path.name, clip.span, clip.label) for clip in read_manifest([source])]


@pytest.mark.parametrize(
    "text",
    [
        TABLE,
        "\ufeff" + TABLE.replace(",", ";").replace("1.5", "1,5").replace("5.25", "5,25").replace("\n", "\r\n\r\n"),
        TABLE.replace(",", "\t").replace("1.5", "1,50").replace("path\tonset", "PATH\tOnset"),
        TABLE.replace("1.5", '"1,5"').replace("audio/", "audio\\"),
        TABLE.replace("audio/", "C:\\Users\\Ana María\\data\\audio\\"),
    ],
)
def test_a_table_of_events_reads_the_same_however_it_was_saved(folder, text):
    (folder / "events.csv").write_bytes(text.encode())
    assert events(folder / "events.csv") == [("a.wav", (1.5, 4), "dog"), ("a.wav", (3, 5.25), "cat")]
    assert read_manifest([folder / "events.csv"])[0].path == folder / "audio" / "a.wav"


def test_audacity_labels(folder):
    (folder / "audio" / "a.txt").write_bytes(b"1,500000\t4,000000\tdog\r\n\\\t100.0\t900.0\r\n3.0\t5.25\tcat\r\n")
    assert (
        events(folder)
        == events(folder / "audio" / "a.txt")
        == [("a.wav", (1.5, 4), "dog"), ("a.wav", (3, 5.25), "cat")]
    )
    write(folder / "audio" / "b.wav", noise(1))
    with pytest.raises(EdgeError, match=r"b\.wav has no label file"):
        read_manifest([folder])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TABLE.replace("1.5", "1,5"), "line 2: 5 cells under 4 columns"),
        (TABLE.replace("5.25", "1:05"), "line 3: '1:05' is no time in seconds"),
        (TABLE.replace("5.25", "3"), "line 3: the offset must come after"),
        (TABLE.replace("cat", ""), "line 3: the event has no label"),
        (TABLE.replace("3,5.25", "3000,5250"), "line 3: the onset lies past"),
        (
            TABLE.replace("label", "label,split").replace("dog", "dog,train").replace("cat", "cat,test"),
            "line 3: .* one split",
        ),
    ],
)
def test_what_is_ambiguous_is_named_with_its_line(folder, text, message):
    (folder / "events.csv").write_text(text)
    with pytest.raises(EdgeError, match=rf"events\.csv, {message}"):
        cut_into_clips(read_manifest([folder / "events.csv"]))


def test_overlaps_keep_both_labels_and_gaps_are_background(folder):
    (folder / "events.csv").write_text(TABLE)
    clips = cut_into_clips(read_manifest([folder / "events.csv"]))
    assert [(clip.span, clip.label, clip.beside) for clip in clips[:5]] == [
        ((0, 1.3), "", ()),
        ((1.5, 3), "dog", ()),
        ((3, 4), "cat", ("dog",)),
        ((3, 4), "dog", ("cat",)),
        ((4, 5.25), "cat", ()),
    ]
    assert (clips[5].span[0], clips[-1].span[1], {clip.label for clip in clips[5:]}) == (5.45, pytest.approx(50), {""})
    cached = Cache(folder / "cache", RATE)
    for clip in (*clips, clips[1])[::-1]:
        recording, (start, end) = cached(clip), (round(RATE * seconds) for seconds in clip.span)
        assert recording.read().std() * recording.peak == pytest.approx(noise(50)[start:end].std(), rel=0.01)


def test_a_recording_is_never_split(folder):
    rows = [
        f"{write(folder / f'{n}.wav', noise(9, n))},{at},{at + 1},{x}"
        for n in range(5)
        for at, x in ((1, "a"), (5, "b"))
    ]
    (folder / "events.csv").write_text("\n".join(["path,onset,offset,label", *rows]))
    recipe = load_recipe("edge")
    training, validation, _ = load_corpora(
        usable_clips(read_manifest([folder / "events.csv"]), recipe), recipe, folder, silent
    )
    heard, held = ({r.clip.path for r in (*corpus.sounds, *corpus.noise)} for corpus in (training, validation))
    assert (len(heard), len(held), heard & held) == (4, 1, set())


def test_event_scores():
    truth, detected = {"a": [(10, 11), (12, 13), (50, 51)]}, {"a": [(10.5, 15), (100, 103)], "b": [(5, 8)]}
    scores = event_scores([Timeline("", 1800, truth, detected)], ["a", "b"])
    assert list(scores["a"].values()) == [3, pytest.approx(200 / 3), 50, 2, 0.5]
    assert list(scores["b"].values()) == [0, None, 0, 2, None]


def test_sounds_above_8_khz_are_learned_from_the_users_recordings_alone(tmp_path):
    for number in range(6):
        rng, lines = np.random.default_rng(number), []
        audio = rng.normal(0, 0.003, 36 * HIGH_RATE)
        for at, (label, hz) in zip(range(3, 36, 8), [*PITCHES.items()] * 2, strict=False):
            tone = 0.1 * Beeper((hz * rng.uniform(0.97, 1.03),), 1.5, 0).play(1, HIGH_RATE)
            audio[at * HIGH_RATE : at * HIGH_RATE + len(tone)] += tone
            lines.append(f"{at}\t{at + 1.5}\t{label}\n")
        file = write(tmp_path / ("train" if number else "check") / f"{number}.wav", audio, HIGH_RATE)
        file.with_suffix(".txt").write_text("".join(lines))
    offline = ("huggingface_hub", "safetensors")
    run(
        "train",
        "edge",
        "--data",
        tmp_path / "train",
        "--out",
        tmp_path / "run",
        *(f"--set={x}" for x in TINY),
        blocked=offline,
    )
    run("export", tmp_path / "run", "--out", model := tmp_path / "own.bundle", "--profile", "pi-4", blocked=())
    assert load_bundle(model).credits == []
    (result,) = records(
        "evaluate", "--data", tmp_path / "check", "--model", model, "--picture", tmp_path / "events.png"
    )
    assert {x: (own["recall"], own["precision"]) for x, own in result["events"].items()} == dict.fromkeys(
        PITCHES, (100, 100)
    )
    assert (tmp_path / "events.png").read_bytes().startswith(b"\x89PNG")
