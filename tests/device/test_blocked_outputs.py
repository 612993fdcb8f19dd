"""No output holds up another, or the end of the process."""

import json
import os
import shlex
import signal
import subprocess
import sys
from contextlib import suppress

import pytest

from edge_cl.outputs.hook import words_of

from rigs import Running, wait_for
from sounds import bell, noise, pcm, scene, write

RING = scene(9.6, {3: bell()})
LISTEN = "listen", "--json", "--only", "bell", "--name", "hall"


@pytest.fixture
def full_pipe():
    """Its reading and its writing end. It is full of empty lines."""
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    with suppress(BlockingIOError):
        while True:
            os.write(writer, b"\n" * 512)
    os.set_blocking(writer, True)
    with open(reader) as reading, open(writer, "w") as writing:
        yield reading, writing


def lines(file):
    return file.read_text().splitlines() if file.exists() else []


def alerts(messages):
    return messages.count(("edge-cl/hall/sound/bell", "ON"))


@pytest.mark.parametrize("streams", [["stdout"], ["stderr"], ["stdout", "stderr"]], ids=" and ".join)
def test_a_blocked_stream_stops_neither_the_others_nor_a_signal(taught, broker, full_pipe, tmp_path, streams):
    messages, hook = broker.watch(), f"sh -c 'echo chatter; cat >> {tmp_path / 'hooked'}'"
    blocked = dict.fromkeys(streams, full_pipe[1])
    with Running(*LISTEN, "-", "--mqtt", broker.url, "--hook", hook, **blocked) as listener:
        listener.send(pcm(RING) * 2)
        wait_for(lambda: alerts(messages) == 2 and len(lines(tmp_path / "hooked")) == 4)
        listener.process.terminate()
        assert listener.wait() == 0
    assert "stdout" in streams or len(listener.lines) == 4


def test_a_slow_reader_gets_every_event_of_a_file(taught, broker, full_pipe, tmp_path):
    messages, (reading, writing) = broker.watch(), full_pipe
    file = write(tmp_path / "rings.wav", [*RING] * 3)
    limits = "import edge_cl.outputs.text as text, edge_cl.cli.stopping as stop; text.MOST_WAITING, stop.GRACE_S = 1, 0"
    with Running(*LISTEN, file, "--mqtt", broker.url, stdout=writing, prelude=limits) as listener:
        writing.close()
        wait_for(lambda: alerts(messages) == 3)
        with pytest.raises(subprocess.TimeoutExpired):
            listener.process.wait(1)
        assert [json.loads(line)["type"] for line in reading if line.strip()] == ["start", "end"] * 3
        assert listener.wait() == 0


def test_the_others_say_when_live_lines_are_left_out(taught, broker, full_pipe):
    messages, (reading, writing) = broker.watch(), full_pipe

    def health():
        listener.send(pcm(noise(0.48)))
        return dict(messages).get("edge-cl/hall/health", "")

    limit = "import edge_cl.outputs.text as text; text.MOST_WAITING = 1"
    with Running(*LISTEN, "-", "--mqtt", broker.url, stdout=writing, prelude=limit) as listener:
        listener.send(pcm(RING) * 2)
        wait_for(lambda: "Standard output is" in health())
        listener.until_said("Standard output is")
        os.read(reading.fileno(), 1 << 16)
        wait_for(lambda: json.loads(health())["status"] == "ok")


@pytest.mark.parametrize("ending", ["timeout", signal.SIGTERM, signal.SIGHUP])
def test_a_hung_hook_takes_its_children_along(taught, tmp_path, ending):
    """The child holds a named pipe open, so the end of that pipe is the child's."""
    os.mkfifo(fifo := tmp_path / "fifo")
    hook = f"sh -c '[ $EDGE_CL_EVENT_TYPE = end ] || {{ (echo up; sleep 200) > {fifo} & wait; }}'"
    limit = f"import edge_cl.outputs.hook as hook; hook.LONGEST_S = {1 if ending == 'timeout' else 200}"
    with Running(*LISTEN, "-", "--hook", hook, prelude=limit) as listener:
        listener.send(pcm(RING))
        with open(os.open(fifo, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as child:
            wait_for(child.read)
            if ending != "timeout":
                listener.process.send_signal(ending)
                assert listener.wait() == 0
            wait_for(lambda: child.read() == b"")
        wait_for(lambda: listener.said("The hook was stopped"))


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_full_disk_gets_one_line(taught, tmp_path):
    with open("/dev/full", "w") as full, Running(*LISTEN, write(tmp_path / "ring.wav", RING), stdout=full) as listener:
        assert listener.wait() == 1
    assert len(listener.log) == listener.said("No space left") == 1


def test_a_hook_keeps_its_backslashes_on_windows():
    command = r'"C:\Program Files\Python\python.exe" C:\hooks\ring.py \\nas\share\ #1'
    expected = [r"C:\Program Files\Python\python.exe", r"C:\hooks\ring.py", "\\\\nas\\share\\", "#1"]
    assert words_of(command, windows=True) == expected
    assert words_of(shlex.join(words := [*expected, "O'Brien", ""]), windows=True) == words  # a list in --config
    assert words_of(r"my\ hook 'a b'", windows=False) == ["my hook", "a b"]
