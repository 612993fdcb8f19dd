"""Synthetic audio for the tests."""

import numpy as np
import soundfile

from edge_cl.model.bundle import EMBEDDED, load_bundle
from edge_cl.synth.replay import Replay
from edge_cl.synth.rooms import loudest_rms, recoloured
from edge_cl.synth.sounds import Beeper

RATE = 16_000
HOP = 7_680
# Unlike a usual doorbell, so that once it is taught the factory's label is not reported too.
BELL = Beeper((560.0, 900.0), on_s=0.7, off_s=0.0, decay_per_s=3.0, overtones=((0.5, 0.8), (1.41, 0.6)))


def noise(seconds, seed=0, level=0.003):
    rng = np.random.default_rng(seed)
    return level * recoloured(rng.standard_normal(round(seconds * RATE)), rng, -4, 0)


def scene(seconds, sounds, seed=0, level=0.05):
    """Room noise, with each sound of `sounds` beginning at its second."""
    audio = noise(seconds, seed)
    for start, sound in sounds.items():
        at = round(start * RATE)
        audio[at : at + len(sound)] += sound * level / loudest_rms(sound, RATE)
    return audio


def bell():
    return BELL.play(2, RATE)


def replayed(label, seed):
    bundle = load_bundle(EMBEDDED)
    return Replay(bundle, np.random.default_rng(seed))(bundle.labels.index(label))


def takes(sound, count=3):
    return [scene(len(sound) / RATE + 2, {0.5 + 0.2 * (take % 5): sound}, seed=100 + take) for take in range(count)]


def write(path, audio, rate=RATE, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, audio, rate, **options)
    return path


def pcm(audio):
    return np.round(audio * 32768).astype("<i2").tobytes()


def starts(events, label=None):
    return [event for event in events if event.type == "start" and label in (None, event.label)]
