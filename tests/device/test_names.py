"""Names: their letter case, their clashes with a model's labels, and the choices that name no label."""

from dataclasses import replace

import numpy as np
import pytest

from edge_cl import EdgeError, Recognizer
from edge_cl.model.bundle import EMBEDDED, load_bundle

from command import records, run
from sounds import bell, noise, starts, takes, write

HISS = noise(2, level=0.1)


def learned(recognizer):
    status = recognizer.status()
    return status["taught"], status["ignored"], {name: one["examples"] for name, one in status["domains"].items()}


def test_every_command_matches_whatever_the_case():
    recognizer = Recognizer()
    for sound, ignored, place in (("Straße", "Hiss", "Hall"), ("STRASSE", "hISS", "hall")):
        recognizer.teach(sound, bell())
        recognizer.ignore(ignored, HISS, force=True)
        recognizer.enroll_domain(place, examples={"Dog": [HISS], "DOG": [HISS], sound.lower(): [bell()]}, force=True)
    assert learned(recognizer) == ({"Straße": 2}, {"Hiss": 2}, {"Hall": {"dog": 4, "Straße": 2}})
    setup = recognizer.listener(["strasse", "DOG", "cat"], ["Cat"], 0.5, {"Dog": 0.9}).setup
    assert (setup.reported, setup.warnings) == (["dog", "Straße"], ())
    assert setup.thresholds["dog"] < setup.thresholds["Straße"]
    with pytest.raises(EdgeError, match="'HALL' cannot name both"):
        recognizer.teach("HALL", bell())
    for name in ("strasse", "HISS", "hALL"):
        recognizer.forget(name)
    assert learned(recognizer) == ({}, {}, {})


def test_the_users_names_outlive_a_model_that_gains_them(tmp_path):
    bundle, recognizer = load_bundle(EMBEDDED), Recognizer()
    labels = ["chime", "whirr", "pantry", "drone", *bundle.labels[4:]]
    replace(bundle, labels=labels, generator_labels=bundle.labels).identified().save(tmp_path / "new")
    drone = np.sin(np.arange(32_000) / 20) / 10
    recognizer.teach("Chime", takes(bell()))
    recognizer.ignore("whirr", HISS)
    recognizer.enroll_domain("Pantry", examples={"Drone": [drone]})
    recognizer.update(tmp_path / "new")
    recognizer.backup(tmp_path / "backup")
    second = Recognizer(tmp_path / "second")
    second.restore(tmp_path / "backup")
    for device in (recognizer, second):
        device.teach("Chime", bell())
        device.ignore("whirr", HISS)
        device.enroll_domain("pantry", examples={"drone": [drone]})
        assert learned(device) == ({"chime": 4}, {"whirr": 2}, {"Pantry": {"drone": 2}})
        assert device.labels == labels
        for name in ("Chime", "whirr", "pantry"):
            device.forget(name)
        assert learned(device) == ({}, {}, {})


def test_a_factory_label_may_name_an_ignored_sound_or_a_place():
    recognizer = Recognizer()
    recognizer.ignore("dog", HISS)
    recognizer.enroll_domain("cat", examples={"cow": [bell()]})
    assert learned(recognizer) == ({}, {"dog": 1}, {"cat": {"cow": 1}})
    assert {"dog", "cat"} <= set(recognizer.listener().setup.reported)


def test_forgetting_a_place_keeps_the_sounds_that_were_new_there(two_rings):
    recognizer = Recognizer()
    recognizer.teach("hiss", HISS)
    recognizer.enroll_domain("hall", examples={"bell": takes(bell()), "hiss": [HISS], "dog": [HISS]}, force=True)
    said = run("forget", "hall").stdout
    assert said == "Forgot hall. Kept as taught sounds: bell. Erased with it, its clips of: dog, hiss.\n"
    assert learned(recognizer) == ({"bell": 3, "hiss": 1}, {}, {})
    assert starts(recognizer.listen(two_rings), "bell")


@pytest.mark.parametrize(
    ("choices", "warning"),
    [
        ({"only": ["dog", "Wood_Knock"]}, "did you mean 'door_wood_knock'"),
        ({"exclude": ["zzzz"]}, "no label 'zzzz', which `exclude` names"),
        ({"sensitivities": {"dogg": 1}}, "did you mean 'dog'"),
        ({"only": ["dog"], "exclude": ["dog"]}, "nothing can be reported"),
    ],
)
def test_a_choice_that_reports_nothing_is_a_warning(choices, warning):
    (said,) = Recognizer().listener(**choices).warnings
    assert warning in said


def test_listen_starts_without_a_forgotten_label(taught, tmp_path, two_rings):
    events = records("listen", write(tmp_path / "rings.wav", two_rings), "--only", "bell,gone")
    assert [event["label"] for event in events if event["type"] == "start"] == ["bell"] * 2


def test_warnings_follow_what_is_taught_while_listening(two_rings):
    listener, other = Recognizer().listener(only=["Bell"], exclude=["dog"]), Recognizer()
    assert len(at_first := listener.warnings) == 2
    other.teach("bell", takes(bell()))
    other.teach("dog", HISS)
    assert starts(listener.push(two_rings), "bell")
    assert listener.warnings == ()
    other.teach("hiss", HISS)
    listener.push(noise(1))
    assert "`only` hides the taught 'hiss';" in listener.warnings[0]
    for name in ("hiss", "bell"):
        other.forget(name)
    listener.push(noise(1))
    assert listener.warnings == at_first


def test_listening_from_python_logs_each_warning_once(caplog):
    list(Recognizer().listen([noise(1), noise(1)], only=["dog", "gone"]))
    assert caplog.text.count("no label 'gone'") == 1
