"""Microphones and cameras as origins of live audio. Each runs in a child process, which can always be killed."""

from __future__ import annotations

import json
import queue
import subprocess
import sys
import threading
import time
from collections.abc import Generator
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from edge_cl.audio.capture import Request
from edge_cl.audio.child import NOTE
from edge_cl.audio.convert import Piece
from edge_cl.audio.feed import TICK_S, Origin
from edge_cl.audio.pcm import Bytes, Wav
from edge_cl.errors import EdgeError


class _Child(Origin):
    opening_s: float  # a longer wait for the first audio is a fault
    stall_s: float  # and for any later
    mute: str  # what is said of a child that runs but writes nothing at all

    def __init__(self, name: str, module: str, request: dict[str, Any], block_s: float, buffer_s: float) -> None:
        super().__init__(name)
        self._module, self._request, self._block_s, self._buffer_s = module, request, block_s, buffer_s

    def pieces(self) -> Generator[Piece | None]:
        """Waiting is counted in ticks and not by the clock, so that our own standstill is no fault of the origin."""
        # -P: a folder named edge_cl in the working directory is not this package. Ctrl-C reaches only our session.
        command, pipe = [sys.executable, "-P", "-m", self._module], subprocess.PIPE
        process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True)
        arrived, notes = queue.Queue[Piece | None](), dict[str, Any]()
        noting = threading.Thread(target=self._read_notes, args=(process, notes), daemon=True)
        noting.start()
        threading.Thread(target=self._read_audio, args=(process, arrived), daemon=True).start()
        patience_s, fault = self.opening_s, self.mute
        try:
            while patience_s > 0:
                try:
                    piece = arrived.get(timeout=TICK_S)
                except queue.Empty:
                    patience_s -= TICK_S
                    yield None
                    continue
                if piece is None:
                    noting.join(TICK_S)
                    raise EdgeError(notes.get("error", f"reading {self.name} crashed ({notes.get('crash', 'killed')})"))
                patience_s, fault = self.stall_s + self._block_s, "delivers no audio any more; check its connection"
                yield piece
            raise EdgeError(f"{self.name} {fault}")
        finally:
            process.kill()
            with suppress(subprocess.TimeoutExpired):  # a driver can hold even a killed process
                process.wait(TICK_S)

    def _read_notes(self, process: subprocess.Popen[bytes], notes: dict[str, Any]) -> None:
        assert process.stdin and process.stderr
        with suppress(OSError), process.stdin as request:
            request.write(json.dumps(self._request).encode())
        with process.stderr as lines:
            for line in lines:
                with suppress(ValueError):
                    notes |= json.loads(line.decode(errors="replace").partition(NOTE)[2])
                    self.name = notes.pop("name", self.name)
                    self.overflows += notes.pop("overflow", 0)

    def _read_audio(self, process: subprocess.Popen[bytes], arrived: queue.Queue[Piece | None]) -> None:
        """In a thread, so that the newest audio is at hand however late we are. None ends it."""
        assert process.stdout
        with suppress(EdgeError), process.stdout as pipe:
            pcm, last, stale = Wav(Bytes(iter(lambda: pipe.read(1), b""), self.name)).pcm, None, False
            assert pcm
            size = 4 * pcm.channels * round(self._block_s * pcm.sample_rate)
            for piece in pcm.pieces(iter(lambda: pipe.read(size), b"")):
                waited, last = time.monotonic() - (last or time.monotonic()), time.monotonic()
                if waited > self._buffer_s + self._block_s:  # the whole process stood still, and the pipe is old
                    self.dropped_s, stale = self.dropped_s + waited, True
                elif not (stale := stale and waited < self._block_s / 2):
                    with suppress(queue.Empty):
                        if arrived.qsize() * self._block_s >= self._buffer_s:
                            arrived.get_nowait()
                            self.dropped_s += self._block_s
                    arrived.put(piece)
        arrived.put(None)


class Microphone(_Child):
    opening_s, stall_s, mute = 10.0, 2.0, "delivers no audio; check its connection"

    def __init__(self, request: Request, buffer_s: float) -> None:
        name = request.device or "the microphone"
        super().__init__(name, "edge_cl.audio.capture", asdict(request), request.block_s, buffer_s)


class Camera(_Child):
    opening_s, stall_s = 30.0, 4.0  # one on a battery has to wake first
    mute = "accepts the connection but delivers no audio; check that its microphone is on"
    gated = True

    def __init__(self, url: str, trusted: Path | None, sample_rate: int, block_s: float, buffer_s: float) -> None:
        from edge_cl.audio.camera import Address, tls_context

        address = Address.of(url)
        if trusted:
            if not address.secure:
                raise EdgeError("--camera-ca needs an rtsps:// URL")
            tls_context(str(trusted))
        request = {"url": url, "trusted": trusted and str(trusted), "sample_rate": sample_rate}
        super().__init__(address.name, "edge_cl.audio.camera", request, block_s, buffer_s)
