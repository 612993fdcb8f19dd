"""The properties that make offline a case of streaming, on both runtimes."""

import numpy as np
import pytest
import soxr

from edge_cl import Recognizer
from edge_cl.model.bundle import EMBEDDED, load_bundle
from edge_cl.model.model import Model
from edge_cl.model.runtimes import GRAPHS

from sounds import HOP, RATE, bell, noise, scene, starts


@pytest.fixture(scope="module", params=list(GRAPHS))
def embed(request):
    bundle = load_bundle(EMBEDDED)
    model = Model(bundle, request.param)
    return lambda *blocks: np.stack([window.embedding for window in model.encoder().windows(blocks)])


def cut(audio, seed):
    rng = np.random.default_rng(seed)
    return np.split(audio, np.sort(rng.integers(len(audio), size=rng.choice([1, 10, 500]))))


@pytest.mark.parametrize("seed", range(5))
def test_any_chunking_gives_the_same_embeddings(embed, two_rings, seed):
    np.testing.assert_array_equal(embed(*cut(two_rings, seed)), embed(two_rings))


@pytest.mark.parametrize("rate", [16_000, 44_100])
def test_any_chunking_gives_the_same_events(taught, two_rings, rate):
    audio = soxr.resample(two_rings, RATE, rate)
    whole = list(taught.listen(audio, rate))
    assert len(starts(whole, "bell")) == 2
    for seed in range(4):
        assert list(taught.listen(cut(audio, seed), rate)) == whole


@pytest.mark.parametrize("hops", [1, 4, 9])
def test_later_audio_never_changes_earlier_output(embed, two_rings, hops):
    changed = two_rings.copy()
    changed[hops * HOP :] = noise(18, seed=1, level=0.3)[hops * HOP :]
    before, after = embed(two_rings), embed(changed)
    np.testing.assert_array_equal(before[:hops], after[:hops])
    assert before[hops] @ after[hops] < 0.99


def test_a_sound_scores_the_same_early_and_late(taught):
    passage = scene(44 * HOP / RATE, {16: bell()})
    middle = noise(1200 * HOP / RATE, seed=1, level=0.2)
    early, late = starts(taught.listen([passage, middle, passage]), "bell")
    assert late.score == pytest.approx(early.score, abs=0.03)
    assert late.time - early.time == pytest.approx(1244 * HOP / RATE)


def test_the_state_forgets_completely(embed):
    passage = scene(20 * HOP / RATE, {7: bell()})
    after_noise = embed(noise(10 * HOP / RATE, seed=1, level=0.5), passage)
    np.testing.assert_array_equal(after_noise[-5:], embed(passage)[-5:])


def test_two_streams_do_not_disturb_each_other(taught, two_rings):
    first, second, events = taught.listener(), taught.listener(), []
    for block in np.array_split(two_rings, 40):
        events += first.push(block)
        second.push(noise(0.5, level=0.3))
    assert events + first.finish() == list(taught.listen(two_rings))


def test_both_runtimes_hear_the_same(taught, two_rings):
    heard = [starts(Recognizer(runtime=runtime).listen(two_rings), "bell") for runtime in GRAPHS]
    assert len(heard[0]) == 2
    assert [event.time for event in heard[0]] == pytest.approx([event.time for event in heard[1]], abs=0.5)


def test_nan_and_infinity_do_not_poison_the_stream(taught, two_rings):
    two_rings[[100, 20_000, 120_000]] = np.nan, np.inf, -1e38
    assert len(starts(taught.listen(two_rings), "bell")) == 2
