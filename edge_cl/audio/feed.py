"""Live audio that outlasts its faults: it starts its origin again, and says what is wrong."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Generator, Iterator
from contextlib import closing

import numpy as np

from edge_cl.arrays import Floats
from edge_cl.audio.channels import Mixer
from edge_cl.audio.convert import HELD_BACK_S, Piece, resampled
from edge_cl.errors import EdgeError

log = logging.getLogger(__name__)
TICK_S = 1.0
STALLED_S = 5.0  # without audio from an origin that cannot be started again, until that is a fault
ZEROS_S, REOPEN_ZEROS_S = 5.0, 60.0  # until they are a fault; until the origin is started again
GATED_ZEROS_S = 600.0  # from an origin that gates its silence, until they are worth a warning
FULL_SCALE, MOST_CLIPPED, CLIPPING_S = 0.95, 0.01, 5.0  # the share of a block's samples; how long until it is lasting
OVERFLOW_TOLD_S = 60.0
DROPS_REPORTED_EVERY_S = 10.0
NOTHING = np.zeros(0, np.float32)


class Origin:
    """Where live audio comes from."""

    restarts = True  # a fault ends `pieces`, which may then be called again
    gated = False  # it may send zeros whenever nothing is to be heard

    def __init__(self, name: str) -> None:
        self.name = name  # safe to show
        self.dropped_s, self.overflows = 0.0, 0

    def pieces(self) -> Generator[Piece | None]:
        """None for each tick without any."""
        raise NotImplementedError


class Feed:
    def __init__(
        self, origin: Origin, sample_rate: int, block_s: float, channel: int | None = None, gated: bool = False
    ) -> None:
        self.origin, self._rate, self._block_s, self._channel = origin, sample_rate, block_s, channel
        self.mixer, self._gated = Mixer(sample_rate, channel), gated or origin.gated
        self.trouble = "no audio has arrived yet" if origin.restarts else None  # why nothing is heard
        self._announced, self._was_well = False, not origin.restarts
        self._waited_s = self._zeros_s = self._clipped_s = 0.0
        self._clipping, self._overflows, self._overflowed_at = False, 0, -math.inf
        self._reported_s, self._reported_at = 0.0, -math.inf

    @property
    def dropped_s(self) -> float:
        return self.origin.dropped_s

    @property
    def warnings(self) -> tuple[str, ...]:
        """What may cost a sound although audio arrives. Each is there, in the same words, for as long as it lasts."""
        conditions = {
            "is clipping; lower its gain": self._clipping,
            "overflows, which loses audio; this machine is too busy": (
                time.monotonic() - self._overflowed_at < OVERFLOW_TOLD_S
            ),
            f"has sent only silence for over {GATED_ZEROS_S / 60:.0f} minutes; check that it is not muted": (
                self._gated and self._zeros_s >= GATED_ZEROS_S
            ),
        }
        return tuple(f"{self.origin.name} {words}" for words, holds in conditions.items() if holds)

    def once(self) -> Generator[Floats]:
        """Mono blocks, and an empty one for every tick without any. The first fault ends it with an error."""
        self.mixer = Mixer(self._rate, self._channel)
        with closing(self.origin.pieces()) as pieces:
            for first in pieces:
                if first:
                    break
                self._waited_s += TICK_S
                yield NOTHING
            else:
                return
            blocks = resampled(self._arrivals(first, pieces), self._rate)
            if self.origin.restarts:
                blocks = self._in_step(blocks, first.sample_rate != self._rate)
            for block in blocks:
                mix = self.mixer.push(block)
                self._watch(block, mix)
                yield mix
        yield self.mixer.finish()

    def forever(self) -> Generator[Floats]:
        """Each fault is told once, and the origin tried again until it works. Only a pipe ends."""
        while True:
            try:
                with closing(self.once()) as blocks:
                    reopen_at = self._zeros_s + REOPEN_ZEROS_S
                    for block in blocks:
                        self._tell(self._fault(block), block)
                        yield block
                        if self._zeros_s >= reopen_at and self.origin.restarts and not self._gated:
                            break
                    else:
                        return
            except EdgeError as error:
                if not self.origin.restarts:
                    raise
                self._tell(str(error), NOTHING)
                yield NOTHING
                time.sleep(TICK_S)

    def _arrivals(self, latest: Piece, pieces: Iterator[Piece | None]) -> Iterator[Piece]:
        """A tick becomes an empty piece, so that it passes through every later stage."""
        self._waited_s = 0.0
        yield latest
        for piece in pieces:
            self._waited_s = 0.0 if piece else self._waited_s + TICK_S
            yield (latest := piece or Piece(latest.samples[:0], latest.sample_rate))

    def _in_step(self, blocks: Iterator[Floats], resampling: bool) -> Iterator[Floats]:
        """The resampler holds a little back. Starting that much early, each block still completes one of ours."""
        size, pending = round(self._block_s * self._rate), None
        skipping = max(0, size - round(HELD_BACK_S * self._rate)) * resampling
        for block in blocks:
            pending = block[skipping:] if pending is None else np.concatenate([pending, block[skipping:]])
            skipping, whole = max(0, skipping - len(block)), len(pending) - len(pending) % size
            yield pending[:whole]
            pending = pending[whole:]

    def _watch(self, block: Floats, mix: Floats) -> None:
        now, seconds = time.monotonic(), len(mix) / self._rate
        if not len(mix):
            return
        low, high = float(mix.min()), float(mix.max())
        self._zeros_s = self._zeros_s + seconds if high - low < 1e-6 else 0.0
        used = block[:, self.mixer.weights != 0] if block.shape[1] > 1 else mix
        loud = used.ndim == 2 or max(high, -low) >= FULL_SCALE
        clipped = loud and np.count_nonzero(np.abs(used) >= FULL_SCALE) > MOST_CLIPPED * len(used)
        self._clipped_s = min(max(self._clipped_s + (seconds if clipped else -seconds), 0), CLIPPING_S)
        self._clipping = self._clipped_s > 0 if self._clipping else self._clipped_s == CLIPPING_S
        if self.origin.overflows > self._overflows:
            self._overflows, self._overflowed_at = self.origin.overflows, now
        if self.dropped_s > self._reported_s and now - self._reported_at >= DROPS_REPORTED_EVERY_S:
            log.warning("Fell behind: %.1f s of old audio dropped so far.", self.dropped_s)
            self._reported_s, self._reported_at = self.dropped_s, now

    def _fault(self, block: Floats) -> str | None:
        if not self.origin.restarts and self._waited_s >= STALLED_S:
            return f"{self.origin.name} delivers no audio; check the program that writes to it"
        if not len(block):
            return self.trouble if self._announced else None
        if self._zeros_s >= ZEROS_S and not self._gated:
            return f"{self.origin.name} delivers only silence; check that it is not muted, or give --gated"
        return None

    def _tell(self, trouble: str | None, block: Floats) -> None:
        if trouble:
            if not self._announced:
                log.warning("Not hearing: %s.%s", trouble, " Trying again until it works." * self.origin.restarts)
            self.trouble, self._announced = trouble, True
        elif len(block) and self.trouble:
            log.info("Hearing again: %s." if self._was_well else "Listening on %s. Ctrl-C stops.", self.origin.name)
            self.trouble, self._announced, self._was_well = None, False, True
