"""Live audio that outlasts its faults: it starts its origin again, stays current, and says what is wrong."""

from __future__ import annotations

import logging
import queue
import subprocess
import threading
import time
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from io import BufferedReader

import numpy as np

from edge_cl.arrays import Floats
from edge_cl.audio.convert import HELD_BACK_S, converted, mono
from edge_cl.audio.origins import Origin
from edge_cl.audio.pipe import wav_format
from edge_cl.errors import EdgeError

log = logging.getLogger(__name__)
TICK_S = 1.0
OPENING_S = 10.0
ZEROS_S, REOPEN_ZEROS_S = 5.0, 60.0  # until they are a fault; until the origin is started again
DROPS_REPORTED_EVERY_S = 10.0
NOTHING = np.zeros(0, np.float32)


class _Attempt:
    """One run of an origin's command. A thread reads it, so that the newest audio is at hand however late we are."""

    def __init__(self, origin: Origin, block_s: float, buffer_s: float) -> None:
        self._origin, self._block_s, self._buffer_s = origin, block_s, buffer_s
        self.blocks: queue.Queue[Floats | None] = queue.Queue()  # None ends it
        self.sample_rate, self.dropped_s = 0, 0.0
        self.warnings: tuple[str, ...] = ()
        self._lines: deque[str] = deque(maxlen=20)
        pipe = subprocess.PIPE  # in a session of its own, Ctrl-C reaches only us
        self._process = subprocess.Popen(origin.command, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True)
        self._threads = [threading.Thread(target=work, daemon=True) for work in (self._read_errors, self._read_audio)]
        for thread in self._threads:
            thread.start()

    def fault(self) -> str:
        self._threads[0].join(TICK_S)
        return self._origin.fault(list(self._lines))

    def close(self) -> None:
        self._process.kill()
        with suppress(subprocess.TimeoutExpired):  # a driver can hold even a killed process
            self._process.wait(TICK_S)

    def _read_errors(self) -> None:
        assert self._process.stdin and self._process.stderr
        with suppress(OSError), self._process.stdin as script:
            script.write(self._origin.script)
        with self._process.stderr as errors:
            for line in errors:
                self._lines.append(line.decode(errors="replace"))
                self._origin.hear(self._lines[-1])

    def _read_audio(self) -> None:
        assert isinstance(self._process.stdout, BufferedReader)
        with suppress(EdgeError), self._process.stdout as pipe:
            pipe.read(4)
            pcm, last, stale = wav_format(pipe), None, False
            self.sample_rate, size = pcm.sample_rate, round(self._block_s * pcm.sample_rate) * pcm.frame_bytes
            while len(data := pipe.read(size)) == size:
                waited, last = time.monotonic() - (last or time.monotonic()), time.monotonic()
                if waited > self._buffer_s + self._block_s:  # the whole process stood still, and the pipe is old
                    self.dropped_s, stale = self.dropped_s + waited, True
                elif not (stale := stale and waited < self._block_s / 2):
                    self._put(pcm.decode(data))
        self.blocks.put(None)

    def _put(self, block: Floats) -> None:
        with suppress(queue.Empty):
            if self.blocks.qsize() * self._block_s >= self._buffer_s:
                self.blocks.get_nowait()
                self.dropped_s += self._block_s
        self.blocks.put(block)


class Feed:
    def __init__(self, origin: Origin, sample_rate: int, block_s: float, buffer_s: float) -> None:
        self.origin, self._rate, self._block_s, self._buffer_s = origin, sample_rate, block_s, buffer_s
        self.trouble: str | None = "no audio has arrived yet"
        self.dropped_s = 0.0
        self._announced = self._was_well = False
        self._zeros_s, self._reported_s, self._reported_at = 0.0, 0.0, -DROPS_REPORTED_EVERY_S

    def once(self) -> Generator[Floats]:
        """Mono blocks, and an empty one for every second without any. The first fault ends it with an error."""
        with closing(_Attempt(self.origin, self._block_s, self._buffer_s)) as attempt:
            raw = self._arrivals(attempt)
            while not attempt.sample_rate:
                yield next(raw)[:0]
            # The resampler holds a little back. Starting that much early, each block still completes one of ours.
            size = round(self._block_s * self._rate)
            skipping = max(0, size - round(HELD_BACK_S * self._rate)) * (attempt.sample_rate != self._rate)
            pending = NOTHING
            for block in converted(raw, attempt.sample_rate, self._rate):
                pending, skipping = np.concatenate([pending, block[skipping:]]), max(0, skipping - len(block))
                whole = len(pending) - len(pending) % size
                yield pending[:whole]
                pending = pending[whole:]

    def forever(self) -> Generator[Floats]:
        """Each fault is told once, and the origin tried again until it works."""
        while True:
            try:
                with closing(self.once()) as blocks:
                    reopen_at = self._zeros_s + REOPEN_ZEROS_S
                    for block in blocks:
                        self._tell(self._silence() if len(block) else self.trouble if self._announced else None, block)
                        yield block
                        if self._zeros_s >= reopen_at:
                            break
            except EdgeError as error:
                self._tell(str(error), NOTHING)
                yield NOTHING
                time.sleep(TICK_S)

    def _silence(self) -> str | None:
        return (
            f"{self.origin.name} delivers only silence; check that it is not muted"
            if self._zeros_s >= ZEROS_S
            else None
        )

    def _tell(self, trouble: str | None, block: Floats) -> None:
        if trouble:
            if not self._announced:
                log.warning("Not hearing: %s. Trying again until it works.", trouble)
            self.trouble, self._announced = trouble, True
        elif len(block) and self.trouble:
            log.info("Hearing again: %s." if self._was_well else "Listening on %s. Ctrl-C stops.", self.origin.name)
            self.trouble, self._announced, self._was_well = None, False, True

    def _arrivals(self, attempt: _Attempt) -> Iterator[Floats]:
        """Waiting is counted in ticks and not by the clock, so that our own standstill is no fault of the origin."""
        patience_s, dropped_before = OPENING_S, self.dropped_s
        while patience_s > 0:
            try:
                block = attempt.blocks.get(timeout=TICK_S)
            except queue.Empty:
                patience_s -= TICK_S
                yield NOTHING
                continue
            if block is None:
                raise EdgeError(attempt.fault())
            patience_s, block = self.origin.stall_s + self._block_s, mono(_live_channels(block))
            self._zeros_s = self._zeros_s + self._block_s if block.min() == block.max() else 0.0
            self._count_drops(dropped_before + attempt.dropped_s)
            yield block
        raise EdgeError(f"{self.origin.name} delivers no audio; check its connection")

    def _count_drops(self, total_s: float) -> None:
        self.dropped_s = total_s
        if total_s > self._reported_s and time.monotonic() - self._reported_at >= DROPS_REPORTED_EVERY_S:
            log.warning("Fell behind: %.1f s of old audio dropped so far.", total_s)
            self._reported_s, self._reported_at = total_s, time.monotonic()


def _live_channels(block: Floats) -> Floats:
    """A channel that delivers only zeros would lower the level of the mix."""
    live = [channel for channel in block.T if channel.any()]
    return np.stack(live, 1) if 0 < len(live) < block.shape[1] else block
