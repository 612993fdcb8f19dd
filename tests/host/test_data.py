import pytest

from edge_cl import EdgeError
from trainer_host.data.corpus import load_corpora, usable_clips
from trainer_host.data.manifest import Clip, require_files
from trainer_host.data.readers import read_manifest
from trainer_host.progress import silent
from trainer_host.recipe_files import load_recipe

from sounds import noise, write

TABLE = "path,label,split,group,domain\naudio/a.wav,dog,train,g1,home\naudio/b.wav,,test,,\n"


@pytest.fixture
def folder(tmp_path):
    for name in "ab":
        write(tmp_path / "data" / "audio" / f"{name}.wav", noise(0.1))
    return (tmp_path / "data").resolve()


@pytest.mark.parametrize(
    "text",
    [
        TABLE,
        "\ufeff" + TABLE.replace("\n", "\r\n"),
        "sep=;\nMy clips, 2026\n" + TABLE.replace(",", ";"),
        TABLE.replace(",", "\t"),
        TABLE.replace(",", ", ").replace("path, label", "Path, LABEL").replace("test", "Test"),
        "\n" + TABLE.replace("/", "\\") + ",,,,\n\n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(folder, text):
    (folder / "clips.csv").write_bytes(text.encode())
    a, b = folder / "audio" / "a.wav", folder / "audio" / "b.wav"
    assert read_manifest([folder]) == [Clip(a, "dog", "g1", "train", "", "home"), Clip(b, "", str(b), "test")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TABLE.replace("test", "tset"), "line 3: the split 'tset'"),
        (TABLE.replace("b.wav", "c.wav"), "line 3: there is no file"),
        (TABLE.replace("dog", "dog,cat"), "line 2: 6 cells under 5 columns"),
        (TABLE.replace("label", "class"), "no 'label' column"),
        ("", "a 'path' column"),
        (TABLE.replace("dog", "dog\0"), "line 2: .* cannot be a name"),
    ],
)
def test_a_bad_table_is_named_with_its_line(folder, text, message):
    (folder / "clips.csv").write_text(text)
    with pytest.raises(EdgeError, match=message):
        require_files(read_manifest([folder]))


def test_a_folder_per_label(folder):
    assert [(clip.path.name, clip.label) for clip in read_manifest([folder])] == [
        ("a.wav", "audio"),
        ("b.wav", "audio"),
    ]


def test_esc50_holds_out_fold_5(folder):
    (folder / "meta").mkdir()
    (folder / "meta" / "esc50.csv").write_text(
        "filename,fold,target,category,esc10,src_file,take\na.wav,1,0,dog,True,7,A\nb.wav,5,1,rain,True,8,A\n"
    )
    clips = [(clip.label, clip.split, clip.group) for clip in read_manifest([folder])]
    assert clips == [("dog", "train", "fs7"), ("rain", "test", "fs8")]


def test_a_second_source_cannot_move_a_test_clip_into_training(folder):
    (folder / "table.csv").write_text(TABLE)
    assert [clip.split for clip in read_manifest([folder / "table.csv", folder])] == ["train", "test"]


@pytest.mark.parametrize("seed", range(5))
def test_validation_takes_whole_groups_of_every_label(tmp_path, seed):
    manifest = [Clip(tmp_path / f"{i}.wav", f"label{i % 3}", f"group{i % 30}") for i in range(120)]
    clips = usable_clips(manifest, load_recipe("edge", [f"seed={seed}"]))
    train, validation = ([clip for clip in clips if clip.split == split] for split in ("train", "validation"))
    assert not {clip.group for clip in train} & {clip.group for clip in validation}
    assert len({clip.label for clip in validation}) == 3


def test_the_recipe_gives_each_set_its_role(tmp_path):
    rows = [("own", "dog")] * 2 + [("own", "cat")] * 2 + [("extra", "dog"), ("extra", "drill"), ("hum", ""), ("x", "")]
    manifest = [
        Clip(write(tmp_path / f"{i}.wav", noise(0.1, i)), label, str(i), set=name)
        for i, (name, label) in enumerate(rows)
    ]
    manifest.append(Clip(tmp_path / "never-opened.wav", "cow", "test", "test"))
    recipe = load_recipe("edge", ["roles.extra=support", "roles.hum=noise"])
    train, validation, _ = load_corpora(usable_clips(manifest, recipe), recipe, tmp_path / "cache", silent)
    assert train.labels == ["cat", "dog"]
    assert [len(part) for part in (train.sounds, validation.sounds, train.unlabelled, train.noise)] == [3, 2, 2, 1]


def test_a_recipe_file_lies_over_edge_and_under_the_overrides(tmp_path):
    (tmp_path / "mine.toml").write_bytes(b"\xef\xbb\xbfepochs = 3\r\nwidth = 32\r\ndropout = 0\r\n")
    recipe = load_recipe(str(tmp_path / "mine.toml"), ["epochs=5", "teacher="])
    assert (recipe.epochs, recipe.width, recipe.dropout, recipe.teacher, recipe.bands) == (5, 32, 0, "", 64)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("epoch=3", "did you mean 'epochs'"),
        ("epochs=many", "cannot be 'many'"),
        ("epochs=0", "cannot be 0"),
        ("room_chance=2", "cannot be 2"),
        ("hop_steps=50", "multiple of 8"),
        ("roles.x=boss", "a role is one of"),
        ("epochs", "KEY=VALUE"),
    ],
)
def test_a_bad_override_is_named(override, message):
    with pytest.raises(EdgeError, match=message):
        load_recipe("edge", [override])
