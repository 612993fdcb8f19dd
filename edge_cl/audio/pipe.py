"""Standard input as an origin of live audio: raw PCM, or a recording in any format."""

from __future__ import annotations

import queue
import threading
import time
from collections.abc import Generator, Iterator

from edge_cl.audio.convert import HELD_BACK_S, Piece
from edge_cl.audio.decode import decoded, is_recording
from edge_cl.audio.feed import TICK_S, Origin
from edge_cl.audio.pcm import Bytes, Pcm
from edge_cl.errors import EdgeError

PIPE_BYTES = 1 << 16  # what a Linux pipe holds before its writer blocks
EARLY_S = 0.01


class Pipe(Origin):
    """Nothing is dropped: a writer that is ahead waits."""

    restarts = False

    def __init__(self, raw: Pcm, sample_rate: int, hop_s: float) -> None:
        super().__init__("standard input")
        self._raw, self._rate, self._hop_s = raw, sample_rate, hop_s
        self._decoded_s = self._lag_s = 0.0

    def pieces(self) -> Generator[Piece | None]:
        arrived = queue.Queue[Piece | BaseException | None](2)
        threading.Thread(target=self._read, args=(arrived,), daemon=True).start()
        while True:
            try:
                item = arrived.get(timeout=TICK_S)
            except queue.Empty:
                yield None
                continue
            if item is None:
                return
            if isinstance(item, BaseException):
                raise item
            yield item

    def _read(self, arrived: queue.Queue[Piece | BaseException | None]) -> None:
        """In a thread, so that a writer that stalls can be told of. None ends it."""
        try:
            with open(0, "rb", buffering=0, closefd=False) as file:
                stream = Bytes(self._paced(iter(lambda: file.read(PIPE_BYTES), b"")), self.name)
                if len(stream.peek(4)) < 4:
                    raise EdgeError(f"{self.name} holds no audio")
                recording = is_recording(stream)
                for piece in decoded(stream, file) if recording else self._raw.pieces(iter(stream.read, b"")):
                    self._decoded_s += piece.seconds
                    self._lag_s = HELD_BACK_S * (piece.sample_rate != self._rate)
                    arrived.put(piece)
            arrived.put(None)
        except Exception as error:
            arrived.put(error)

    def _paced(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        """Waking for each small write of a live source would cost as much as the model, so sleep until a hop is due."""
        last_read = time.monotonic()
        for data in chunks:
            now, before_s = time.monotonic(), self._decoded_s
            waited_s, last_read = now - last_read, now
            yield data
            brought_s = self._decoded_s - before_s
            if 0 < brought_s < 2 * waited_s and len(data) < 0.75 * PIPE_BYTES:
                due_s = self._hop_s - (self._decoded_s - self._lag_s + 1e-6) % self._hop_s
                half_full_s = brought_s * PIPE_BYTES / 2 / len(data)
                time.sleep(max(0, now + min(due_s, half_full_s) - EARLY_S - time.monotonic()))
