"""Standard input as a live source."""

import numpy as np
import pytest

from edge_cl.audio.convert import Piece
from edge_cl.audio.feed import Feed, Origin

from command import run
from rigs import Running, wait_for
from sounds import RATE, bell, noise, pcm, scene


@pytest.mark.parametrize("before", [b"", b"RIFF", pcm(noise(2))], ids=["at once", "in a header", "later"])
def test_a_stall_is_told(before):
    with Running("listen", "-") as listener:
        listener.send(before)
        listener.until_said("Not hearing: standard input delivers no audio")


def test_zeros_are_told_and_outlasted(taught):
    with Running("listen", "-", "--json") as listener:
        listener.send(pcm(np.zeros(8 * RATE)))
        listener.until_said("Not hearing: standard input delivers only silence")
        listener.send(pcm(scene(8, {3: bell()})))
        listener.until_said("Hearing again")
        wait_for(lambda: listener.starts("bell"))


def test_a_gated_source_may_send_zeros():
    assert not run("listen", "-", "--gated", stdin=pcm(np.zeros(20 * RATE))).stderr


class Played(Origin):
    restarts = False

    def __init__(self, audio):
        super().__init__("the pipe")
        self._audio = audio

    def pieces(self):
        yield from (Piece(second, RATE) for second in self._audio.reshape(-1, RATE))


def test_clipping_is_a_warning_only_while_it_lasts():
    loud = np.clip(noise(8, level=2), -1, 1)
    feed = Feed(Played(np.concatenate([loud[:RATE], noise(2), loud, noise(8)])), RATE, 1)
    told = [feed.warnings for block in feed.forever() if len(block)]
    assert told == [()] * 7 + [("the pipe is clipping; lower its gain",)] * 8 + [()] * 4
