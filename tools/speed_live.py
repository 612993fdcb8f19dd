"""The costs of listening in real time, for speed.py. It needs PulseAudio and mosquitto."""

from __future__ import annotations

import os
import pty
import socket
import subprocess
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import soundfile
from usage import Usage, usage_so_far

BLOCK_S, WARM_UP_S = 0.08, 10.0


@contextmanager
def running(words: Sequence[object], **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    quiet: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(list(map(str, words)), **quiet | options) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def broker() -> Iterator[str]:
    """Its URL. With no configuration, mosquitto listens on loopback alone."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with running(["mosquitto", "-p", port], env={"PATH": os.environ["PATH"] + ":/usr/sbin"}):
        yield f"mqtt://127.0.0.1:{port}"


def on_a_pipe(words: Sequence[object], recording: Path, terminal: bool = False) -> Usage:
    """CPU seconds for a second of audio, which arrives in small blocks at its own pace."""
    pcm, rate = soundfile.read(recording, dtype="int16")
    size, warm = round(BLOCK_S * rate), 0.0
    with ExitStack() as stack:
        screen = {"stdout": stack.enter_context(_terminal())} if terminal else {}
        process = stack.enter_context(running(words, stdin=subprocess.PIPE, bufsize=0, **screen))
        assert process.stdin
        began = time.monotonic()
        for at in range(0, len(pcm), size):
            time.sleep(max(0, began + (at + size) / rate - time.monotonic()))
            if at == WARM_UP_S * rate:
                warm = usage_so_far(process.pid).cpu_s
            assert process.poll() is None, f"it ended early: {words}"
            process.stdin.write(pcm[at : at + size].tobytes())
        cpu_s, peak_mb = usage_so_far(process.pid)
    return Usage((cpu_s - warm) / (len(pcm) / rate - WARM_UP_S), peak_mb)


def on_a_microphone(words: Sequence[object], recording: Path) -> Usage:
    """The same from a virtual stereo microphone at 48 kHz. The sound server's own work is not counted."""
    folder, seconds = recording.parent, soundfile.info(recording).duration - WARM_UP_S
    env = os.environ | {
        "HOME": str(folder),
        "XDG_RUNTIME_DIR": str(folder),
        "PULSE_SERVER": f"unix:{folder}/pulse.sock",
    }
    modules = "null-sink rate=48000 channels=2 norewinds=1", f"native-protocol-unix socket={folder}/pulse.sock"
    with running(["pulseaudio", "-n", "--exit-idle-time=-1", *(f"--load=module-{m}" for m in modules)], env=env):
        time.sleep(1)
        with running(["paplay", recording], env=env), running([*words, "--device", "pulse"], env=env) as process:
            time.sleep(WARM_UP_S)
            warm = usage_so_far(process.pid).cpu_s
            time.sleep(seconds)
            cpu_s, peak_mb = usage_so_far(process.pid)
    return Usage((cpu_s - warm) / seconds, peak_mb)


@contextmanager
def _terminal() -> Iterator[int]:
    ours, theirs = pty.openpty()

    def drain() -> None:
        with suppress(OSError), open(ours, "rb", buffering=0) as screen:
            while screen.read(4096):
                pass

    threading.Thread(target=drain, daemon=True).start()
    yield theirs
    os.close(theirs)
