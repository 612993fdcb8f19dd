"""MQTT against mosquitto, the hook, systemd's watchdog and the configuration file."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from edge_cl import Recognizer
from edge_cl.outputs.mqtt import Topics

from command import failure, records, run
from rigs import Running, free_port, program, wait_for
from sounds import bell, noise, pcm, replayed, scene, takes, write

RING = pcm(scene(9.6, {3: bell()}))
CONFIGS = "homeassistant/binary_sensor/edge-cl-hall/"
BROKER = "import edge_cl.outputs.broker; edge_cl.outputs.broker"
AS_STRICT_AS_PYTHON_3_13 = """
import ssl
def strict(create=ssl.create_default_context, **options):
    context = create(**options)
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    return context
ssl.create_default_context = strict
"""


def listening(url, *words, **options):
    return Running("listen", "-", "--json", "--name", "hall", "--mqtt", url, *words, **options)


def payloads(messages, topic):
    return [payload for own, payload in messages if own == f"edge-cl/hall/{topic}"]


def sensors(broker):
    """A topic's last payload counts, and an empty one withdraws its sensor."""
    latest = dict(broker.watch())
    return {json.loads(payload)["name"] for topic, payload in latest.items() if payload and topic.startswith(CONFIGS)}


def test_home_assistant_gets_sensors_events_and_no_old_alert(taught, broker):
    messages = broker.watch()
    with listening(broker.url, "--only", "bell,dog") as listener:
        listener.send(pcm(noise(0.96)))
        wait_for(lambda: payloads(messages, "availability")[-1:] == ["online"])
        listener.send(RING + pcm(scene(3.84, {2: bell()})))
        wait_for(lambda: payloads(messages, "sound/bell") == ["OFF", "ON", "OFF", "ON"] and payloads(messages, "level"))
    wait_for(lambda: payloads(messages, "availability")[-1] == "offline")
    event = json.loads(payloads(messages, "event")[0])
    assert (event["label"], event["device"], event["model"]) == ("bell", "hall", taught.status()["model"])
    assert -70 < float(payloads(messages, "level")[0]) < -20
    retained = dict(broker.watch())
    config = json.loads(retained[CONFIGS + "bell/config"])
    assert (retained[config["state_topic"]], retained[config["availability_topic"]]) == ("OFF", "offline")
    assert config["device"]["identifiers"] and config["unique_id"] == "edge-cl-hall/binary_sensor/bell"
    assert config["default_entity_id"] == "binary_sensor.hall_bell"
    assert "edge-cl/hall/event" not in retained
    assert "homeassistant/sensor/edge-cl-hall/level/config" in retained
    assert sensors(broker) == {"bell", "dog"}


def test_sensors_come_and_go_with_what_is_learned(taught, broker):
    odd = "Tür/+# {{ 1 }}"
    with listening(broker.url) as listener:
        listener.send(RING)
        wait_for(lambda: "bell" in sensors(broker))
        taught.teach(odd, takes(replayed("frog", 0)))
        taught.forget("bell")
        listener.send(RING)
        wait_for(lambda: sensors(broker) == set(taught.labels))
    assert all(re.fullmatch(r"[\w/-]+", topic, re.ASCII) for topic, _ in broker.watch())
    taught.forget(odd)
    with listening(broker.url) as listener:
        listener.send(RING)
        wait_for(lambda: sensors(broker) == set(taught.labels))


def test_a_dead_or_frozen_broker_stalls_nothing_and_is_found_again(taught, broker):
    broker.stop()
    with listening(broker.url, "--only", "bell") as listener:
        listener.send(RING)
        wait_for(lambda: listener.starts("bell") and listener.said("cannot be reached"))
        broker.start()
        wait_for(lambda: sensors(broker) == {"bell"})
        broker.server.send_signal(signal.SIGSTOP)
        listener.send(RING * 5)
        wait_for(lambda: len(listener.starts("bell")) == 6)
        broker.stop()
        broker.start()
        wait_for(lambda: payloads(broker.watch(), "availability") == ["online"])
    assert listener.said("cannot be reached") == 1


def events(messages):
    return [json.loads(payload) for payload in payloads(messages, "event")]


@pytest.mark.parametrize("fault", ["freeze", "outage"])
def test_an_alert_outlasts_the_broker_s_fault_and_says_when_it_was(taught, broker, fault):
    """The frozen broker is given up on, and then dies with all that was written to it."""
    with listening(broker.url, "--only", "bell", prelude=f"{BROKER}.KEEPALIVE_S = 1") as listener:
        listener.send(pcm(noise(0.96)))
        listener.until_said("Connected")
        broker.server.send_signal(signal.SIGSTOP if fault == "freeze" else signal.SIGKILL)
        listener.send(RING)
        wait_for(lambda: len(listener.lines) == 2 and listener.said("Listening goes on"))
        listener.process.send_signal(signal.SIGSTOP)  # until there is someone to see what it sends
        broker.stop()
        broker.start()
        messages = broker.watch()
        time.sleep(1)
        listener.process.send_signal(signal.SIGCONT)
        wait_for(lambda: payloads(messages, "sound/bell")[-2:] == ["ON", "OFF"])
        assert [event["type"] for event in events(messages)] == ["start", "end"]
        start, printed = events(messages)[0], listener.starts()[0]
        assert start["late_s"] >= 1 and start["time"] == printed["time"]
        assert json.loads(payloads(messages, "heard/bell")[0])["timestamp"] == start["timestamp"]

        broker.publish("homeassistant/status", "online")  # it found the broker later than the listener did
        wait_for(lambda: payloads(messages, "sound/bell")[-4:] == ["ON", "OFF"] * 2)
        assert len(events(messages)) == 2


def test_an_alert_that_is_too_old_is_counted_and_a_lasting_sound_still_told(taught, broker):
    messages = broker.watch()
    with listening(broker.url, "--only", "bell", prelude=f"{BROKER}.LATEST_S = 0.5") as listener:
        listener.send(pcm(noise(0.96)))
        wait_for(lambda: "online" in payloads(messages, "availability"))
        broker.server.send_signal(signal.SIGSTOP)
        listener.send(RING + pcm(scene(3.84, {1.8: bell()})))
        wait_for(lambda: len(listener.starts()) == 2)
        time.sleep(0.6)
        broker.server.send_signal(signal.SIGCONT)
        listener.until_said("did not reach the MQTT broker: 3")
        wait_for(lambda: payloads(messages, "sound/bell")[-1] == "ON")
        assert not events(messages)


def test_it_is_online_only_with_audio_and_a_wanted_label(taught, broker):
    messages = broker.watch()

    def until(availability):
        wait_for(lambda: listener.send(pcm(noise(0.48))) or payloads(messages, "availability")[-1:] == [availability])

    with listening(broker.url, "--only", "bell") as listener:
        assert wait_for(lambda: payloads(messages, "availability")) == ["offline"]
        until("online")
        taught.forget("bell")
        until("offline")
        taught.teach("bell", takes(bell()))
        until("online")


def test_a_listener_that_hangs_is_not_online(taught, broker, tmp_path):
    hang = (
        "import os, time, edge_cl.outputs.mqtt, edge_cl.detect.listener as module\n"
        "edge_cl.outputs.mqtt.STUCK_S, push = 0.3, module.Listener.push\n"
        "def hanging(*args):\n"
        f"    while os.path.exists({str(tmp_path / 'hang')!r}): time.sleep(0.05)\n"
        "    return push(*args)\n"
        "module.Listener.push = hanging"
    )
    messages = broker.watch()

    def until(availability):
        wait_for(lambda: listener.send(pcm(noise(0.01))) or payloads(messages, "availability")[-1:] == [availability])

    with listening(broker.url, prelude=hang) as listener:
        listener.send(pcm(noise(0.96)))
        until("online")
        (tmp_path / "hang").touch()
        until("offline")
        assert "stuck" in payloads(messages, "health")[-1]
        (tmp_path / "hang").unlink()
        until("online")


def test_credentials_and_a_home_made_authority(taught, broker, tmp_path):
    def openssl(words):
        subprocess.run([program("openssl"), *words.split()], cwd=tmp_path, check=True, capture_output=True)

    key = "-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes"
    openssl(f"req -x509 {key} -subj /CN=authority -keyout ca.key -out ca.pem")
    openssl(f"req {key} -subj /CN=broker -keyout key.pem -out request.pem")
    (tmp_path / "names").write_text("subjectAltName=IP:127.0.0.1")
    openssl("x509 -req -in request.pem -CA ca.pem -CAkey ca.key -set_serial 1 -extfile names -out own.pem")
    users, port = tmp_path / "users", free_port()
    subprocess.run([program("mosquitto_passwd"), "-b", "-c", users, "me", "hunter2"], check=True)
    broker.stop()
    files = f"certfile {tmp_path / 'own.pem'}", f"keyfile {tmp_path / 'key.pem'}"
    broker.start(f"password_file {users}", f"listener {port} 127.0.0.1", *files)
    trusting = "--mqtt-ca", tmp_path / "ca.pem"
    for address, options, outcome in [
        (f"hunter2@127.0.0.1:{port}", (), "not trusted (unable to get local issuer certificate)"),
        (f"hunter2@localhost:{port}", trusting, "not valid for 'localhost'"),
        (f"hunter3@127.0.0.1:{port}", trusting, "refused us"),
        (f"hunter2@127.0.0.1:{port}", trusting, "Connected"),
    ]:
        with listening(f"mqtts://me:{address}", *options, prelude=AS_STRICT_AS_PYTHON_3_13) as listener:
            listener.send(RING)
            wait_for(lambda: listener.said("MQTT broker"))
            assert listener.said(outcome)
        assert not listener.said("hunter")


def test_a_hook_gets_each_event_as_data(tmp_path, two_rings):
    label = f"$(touch {tmp_path.name}); `x` \"'"[:100]
    Recognizer().teach(label, takes(bell()))
    script = "import os, sys; print(os.environ['EDGE_CL_EVENT_LABEL'], sys.stdin.read().strip(), sep='|'); sys.exit(3)"
    (tmp_path / "config.toml").write_text(f"json = true\nhook = {json.dumps([sys.executable, '-c', script])}")
    done = run(
        "listen", write(tmp_path / "rings.wav", two_rings), "--only", label, "--config", tmp_path / "config.toml"
    )
    heard = [line for line in done.stderr.splitlines() if "|" in line]
    assert len(heard) == 4
    assert heard == [f"{label}|{line}" for line in done.stdout.splitlines()]
    assert done.stderr.count("exited with 3") == 1


def test_the_watchdog_is_fed(tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0edge-cl-test-{os.getpid()}")
        run("listen", "-", stdin=RING, env=os.environ | {"NOTIFY_SOCKET": f"@edge-cl-test-{os.getpid()}"})
        systemd.setblocking(False)
        assert b"READY=1\nWATCHDOG=1\nSTATUS=Listening" in iter(lambda: systemd.recv(999), b"STOPPING=1")


def test_no_network_socket_is_opened_unasked(broker):
    audit = (
        "import os, socket\n"
        "sys.addaudithook(lambda name, args: name == 'socket.__new__' and args[1] != socket.AF_UNIX and os._exit(9))"
    )
    assert run("listen", "-", "--hook", "true", stdin=RING, prelude=audit, check=False).returncode == 0
    assert run("listen", "-", "--web", "--web-port", 0, stdin=RING, prelude=audit, check=False).returncode == 9


def test_a_configuration_lies_under_the_command_line(taught, tmp_path, two_rings):
    write(tmp_path / "rings.wav", two_rings)
    text = '\ufeffsource = "rings.wav"\nstate = "state"\nname = "hall"\nonly = ["bell"]\n'
    text += "[sensitivity]\ndefault = 0\nbell = 0.6\n"
    (config := tmp_path / "config.toml").write_bytes(text.replace("\n", "\r\n").encode())
    env = os.environ | {"EDGE_CL_STATE": ""}
    assert [(e["label"], e["device"]) for e in records("listen", "--config", config, env=env)] == [("bell", "hall")] * 4
    assert records("listen", "--only", "dog", "--config", config, env=env) == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("mqt = 'x'", "did you mean 'mqtt'"),
        ("web = 'yes'", "true or false"),
        ("only = 3", "list of labels"),
        ("web_port = 70000", "web_port"),
        ("mqtt_password = hunter2", "not valid UTF-8 TOML"),
        ("hook = '/no/such/program'", "is no program"),
    ],
)
def test_a_bad_configuration_gets_one_line(tmp_path, text, message):
    (tmp_path / "config.toml").write_text(text)
    assert message in failure("listen", "-", "--config", tmp_path / "config.toml")


def test_the_service_and_the_command_line_share_one_state(broker, tmp_path, state):
    """The unit's command with the example configuration, and the link that the guide makes."""
    deploy, service_state = Path(__file__).parents[2] / "deploy", tmp_path / "var"
    settings = (deploy / "edge-cl.toml").read_text().replace('device = "USB"', 'source = "-"')
    settings = settings.replace("homeassistant.local", f"127.0.0.1:{broker.port}")
    (tmp_path / "edge-cl.toml").write_text(settings)
    service_state.mkdir(0o700)
    state.symlink_to(service_state)
    command = re.search(r"ExecStart=\S+ (.*)", (deploy / "edge-cl@.service").read_text())[1]
    own = {"/etc/edge-cl.toml": tmp_path / "edge-cl.toml", "/var/lib/edge-cl": service_state}
    messages = broker.watch()
    with Running(*(own.get(word, word) for word in command.split())) as service:
        service.send(pcm(noise(1)))
        wait_for(lambda: ("edge-cl/hall/availability", "online") in messages)
        Recognizer().teach("doorbell", takes(bell()))
        service.send(RING)
        wait_for(lambda: ("edge-cl/hall/sound/doorbell", "ON") in messages)


def test_the_automations_name_entities_that_discovery_asks_for():
    configs = Topics("hall", "homeassistant").configs(["doorbell", "smoke_alarm"], "model").values()
    named = re.findall(r"\w*sensor\.\w+", (Path(__file__).parents[2] / "deploy/automations.yaml").read_text())
    assert named and set(named) <= {json.loads(config)["default_entity_id"] for config in configs}
