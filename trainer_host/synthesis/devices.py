"""Made-up alarms, doorbells, appliances and telephones, from their standards and from how they work."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import accumulate

import numpy as np
from scipy import signal

from edge_cl.arrays import Floats
from edge_cl.synth.rooms import log_uniform, recoloured, rms

RATE, SECONDS = 16_000, 6
TIME = np.arange(RATE * SECONDS) / RATE
BAR_MODES = (1, 2.756, 5.404, 8.933, 13.34)  # of a free bar
WESTMINSTER = (4, 0, 2, -5, -5, 2, 4, 0)  # in semitones
Cadence = Sequence[float]  # seconds on, off, on, off...
TEMPORAL_3: Cadence = (0.5, 0.5, 0.5, 0.5, 0.5, 1.5)  # ISO 8201: evacuate
TEMPORAL_4: Cadence = (0.1, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1, 4.4)  # NFPA 72: carbon monoxide


class Workshop:
    """Each public method builds one random device of a kind, and gives what it sounds like, at any level."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng, self._between = rng, rng.uniform

    def piezo_alarm(self) -> Floats:
        return self._piezo(self._between(2850, 3550), rough=True) * self._gate(self._evacuation())

    def racing_alarm(self) -> Floats:
        """Older and European sounders pulse or sweep without a pause."""
        period, duty = self._log(0.12, 1.0), self._between(0.55, 0.95)
        hz = self._between(2850 if period > 0.45 else 2400, 3600)
        sweep = self._log(0.01, 0.15) * (self._rng.random() < 0.5) * self._ramp(period)
        swept = sweep.any() and period < 0.45 and self._rng.random() < 0.5
        return self._piezo(hz * (1 + sweep), rough=True) * (
            1 if swept else self._gate((duty * period, (1 - duty) * period))
        )

    def low_alarm(self) -> Floats:
        """The 520 Hz square wave that wakes the hard of hearing."""
        return self._tone(self._between(480, 560), odd=True, slope=self._between(0.6, 1.3)) * self._gate(
            self._evacuation()
        )

    def horn(self) -> Floats:
        """A diaphragm that the mains hammers, or an electronic horn of one or two notes."""
        if self._rng.random() < 0.45:
            steady = self._rng.random() < 0.3
            return self._buzz(1000, 4500) * (1 if steady else self._gate(self._loosely(TEMPORAL_3)))
        hz, odd = self._between(750, 1300), self._rng.random() < 0.8
        if self._rng.random() < 0.3:
            return self._tone(hz * (1 - 0.18 * (self._ramp(self._log(0.25, 1)) > 0)), odd, self._between(0.2, 1.2))
        cadence = self._loosely(TEMPORAL_3) if self._rng.random() < 0.6 else self._between(0.3, 0.7, 2).tolist()
        return self._tone(hz, odd, self._between(0, 1.2)) * self._gate(cadence)

    def whoop(self) -> Floats:
        """The slow whoop of NEN 2575, the falling sweep of DIN 33404, or the fast one of BS 5839."""
        start, end, period, gap = ((500, 1200, 3.5, 0.5), (1200, 500, 1, 0), (800, 970, self._log(0.14, 1), 0))[
            self._rng.integers(3)
        ]
        hz = self._between(0.92, 1.08) * (start + (end - start) * (TIME % (period + gap)) / period)
        return self._tone(hz, True, self._between(0.5, 1.5)) * self._gate((period, gap))

    def fire_bell(self) -> Floats:
        return self._hammered([self._gong(self._between(450, 900))], self._between(9, 25), self._gate((SECONDS, 0)))

    def chime(self) -> Floats:
        """A plunger strikes one bar, and a lower one as it springs back. A back door gets only the first."""
        hz, decay_s, brightness = self._log(480, 1000), self._log(0.25, 1.6), self._log(0.03, 1.2)
        notes = [0, -self._rng.choice([2, 3, 3, 4, 4, 4, 5, 7]) + self._between(-0.4, 0.4)]
        notes = notes[: 1 + (self._rng.random() < 0.9)] * (1 + (self._rng.random() < 0.2))
        return self._played(notes, self._log(0.18, 0.9), lambda ratio: self._bar(hz * ratio, decay_s, brightness))

    def tubular_chime(self) -> Floats:
        hz, decay_s = self._log(350, 800), self._log(0.5, 1.8)
        ratios = np.array([0.61, 1, 1.5, 2.08, 2.72, 3.42, 4.2, 5.05, 5.9])
        weights = self._rng.lognormal(0, 0.7, len(ratios)) / ratios
        notes = WESTMINSTER if self._rng.random() < 0.35 else (0, -self._rng.choice([3, 4, 5]))

        def tube(ratio: float) -> Floats:
            return self._struck(hz * ratio * ratios, weights, decay_s / ratios)

        return self._played(notes, self._between(0.35, 0.8), tube)

    def electronic_chime(self) -> Floats:
        """A chip's ding-dong, or its tune."""
        hz, decay_s, odd, slope = (
            self._log(450, 1100),
            self._log(0.15, 0.9),
            self._rng.random() < 0.6,
            self._log(0.6, 3),
        )
        tune = self._rng.choice([-5, -3, -1, 0, 2, 4, 5, 7], self._rng.integers(5, 14)).tolist()
        notes = [(0, -4), (0, -3), (0, -4, 0, -4), (0, -4, -7), WESTMINSTER, tune][self._rng.integers(6)]
        step = self._between(0.28, 0.75)
        held = np.exp(-TIME / decay_s) * ((step if len(notes) > 4 and self._rng.random() < 0.6 else SECONDS) > TIME)
        return self._played(notes, step, lambda ratio: self._tone(hz * ratio, odd, slope) * held)

    def trembler_bell(self) -> Floats:
        """One gong, for as long as a finger is on the button."""
        return self._hammered([self._gong(self._log(900, 4000))], self._log(18, 60), self._pressed())

    def buzzer(self) -> Floats:
        return self._buzz(300, 2500) * self._pressed()

    def beeps(self) -> Floats:
        """An appliance's piezo. At a smoke alarm's pitch, only blips that are too brief and too slow for one."""
        low, high = ((1900, 2200), (2200, 2750), (3750, 4400), (800, 1900), (2750, 3750))[
            self._rng.choice(5, p=[0.33, 0.27, 0.2, 0.08, 0.12])
        ]
        hz, on_s, off_s = self._between(low, high), self._log(0.06, 1.1), self._log(0.2, 1.0)
        if low == 2750:
            on_s, off_s = self._log(0.05, 0.2), self._between(0.4, 1.2)
        count = self._rng.choice([1, 1, 2, 3, 3, 4, 5, 6])
        return self._piezo(hz, rough=False) * self._gate((*(on_s, off_s) * count, 0, SECONDS))

    def timer_ding(self) -> Floats:
        hz = self._log(1900, 3600)
        return self._struck(
            hz * np.array([1, 1.003, self._between(2.2, 2.7)]), self._rng.random(3), self._log(0.3, 1.2)
        )

    def jingle(self) -> Floats:
        hz, step = self._log(1500, 2500), self._log(0.1, 0.3)
        notes = self._rng.choice([0, 2, 4, 5, 7], self._rng.integers(2, 7)).tolist()
        return self._played(notes, step, lambda ratio: self._piezo(hz * ratio, rough=False) * (0.9 * step > TIME))

    def telephone_bell(self) -> Floats:
        """The ringing current swings a clapper between two gongs."""
        hz = self._log(700, 2400)
        gongs = [self._gong(hz), self._gong(hz * self._between(1.03, 1.35))]
        return self._hammered(gongs, self._between(16, 27), self._gate(self._ringing()))

    def telephone_trill(self) -> Floats:
        notes = self._log(450, 1900) * self._between(1.1, 1.35) ** np.arange(self._rng.choice([2, 2, 3]))
        hz = notes[(TIME * self._log(8, 28) * len(notes)).astype(int) % len(notes)]
        return self._tone(hz, self._rng.random() < 0.7, self._log(0.4, 3)) * self._gate(self._ringing())

    def _log(self, low: float, high: float) -> float:
        return log_uniform(low, high, self._rng)

    def _loosely(self, cadence: Cadence) -> Cadence:
        """Within the standards' tolerance."""
        on, off = self._between(0.88, 1.15, 2)
        return [seconds * (off if number % 2 else on) for number, seconds in enumerate(cadence)]

    def _evacuation(self) -> Cadence:
        return self._loosely(TEMPORAL_3 if self._rng.random() < 0.65 else TEMPORAL_4)

    def _ringing(self) -> Cadence:
        """Britain's double ring, or one long one."""
        double = self._rng.random() < 0.3
        return self._loosely((0.4, self._between(0.08, 0.22), 0.4, 2) if double else (self._between(0.9, 2), 3))

    def _pressed(self) -> Floats:
        presses = [
            self._log(*limits) for _ in range(self._rng.choice([1, 1, 2])) for limits in ((0.25, 1.6), (0.2, 0.6))
        ]
        return self._gate((*presses, 0, SECONDS))

    def _ramp(self, period_s: float) -> Floats:
        return np.asarray(signal.sawtooth(2 * np.pi * TIME / period_s, self._rng.choice([0, 0.5, 1])))

    def _gate(self, cadence: Cadence) -> Floats:
        edges = list(accumulate(cadence))
        on = np.searchsorted(edges, TIME % edges[-1], side="right") % 2 == 0
        keep = np.exp(-1 / (RATE * self._log(0.001, 0.02)))
        return np.asarray(signal.lfilter([1 - keep], [1, -keep], on))

    def _wander(self, per_s: float) -> Floats:
        knots = self._rng.standard_normal(round(per_s * SECONDS) + 2)
        return np.asarray(np.interp(TIME, np.linspace(0, SECONDS, len(knots)), knots))

    def _partials(self, hz: float | Floats, ratios: Floats, weights: Floats) -> Floats:
        phase = (2 * np.pi * np.cumsum(hz + 0 * TIME) / RATE % (4 * np.pi)).astype(np.float32)
        audible = ratios * np.max(hz) < RATE / 2
        return np.asarray(weights[audible] @ np.sin(ratios[audible, None].astype(np.float32) * phase))

    def _tone(self, hz: float | Floats, odd: bool, slope: float) -> Floats:
        ratios = np.arange(1.0, 16)
        weights = ratios**-slope * self._rng.lognormal(0, 0.4, 15) * np.where(odd & (ratios % 2 == 0), 0.02, 1)
        return self._partials(hz, ratios, weights)

    def _piezo(self, hz: float | Floats, rough: bool) -> Floats:
        """An alarm's disc sets its own pitch by feedback, and is driven hard enough to rattle."""
        weights = np.array([1, *(self._log(0.003, 0.4) for _ in range(3)), 0, 0])
        if rough and self._rng.random() < 0.7:
            hz = hz * (1 + self._log(0.001, 0.012) * self._wander(self._log(10, 900)))
            weights[-2:] = self._log(0.001, 0.04)
        return self._partials(hz, np.array([1, 2, 3, 4, 0.5, 1.5]), weights)

    def _struck(self, hz: Floats, weights: Floats, decay_s: float | Floats) -> Floats:
        """Modes that ring on, after the click of the blow."""
        time, decay_s = TIME.astype(np.float32), decay_s + 0 * hz
        sound = self._rng.standard_normal(len(time)) * np.exp(-time / self._log(0.002, 0.03)) * self._log(0.02, 0.6)
        for own_hz, weight, own_s in zip(hz.tolist(), weights / weights.max(), decay_s.tolist(), strict=True):
            if own_hz < RATE / 2:
                sound += weight * np.sin(2 * np.pi * own_hz * time) * np.exp(-time / own_s)
        return np.asarray(sound)

    def _bar(self, hz: float, decay_s: float, brightness: float) -> Floats:
        """A resonator sustains the fundamental. The last modes twist the bar."""
        ratios = np.array([*BAR_MODES * self._between(0.98, 1.02, 5), *self._between(3, 9, 2)])
        weights = np.array([1, *brightness * self._rng.lognormal(-0.7, 1, 6)])
        return self._struck(hz * ratios, weights, decay_s * ratios ** -self._between(0.6, 1.6))

    def _gong(self, hz: float) -> Floats:
        """A steel dome's modes spread ever wider, and the upper ones are loud."""
        ratios = np.arange(1, 9) ** self._between(1.1, 1.45) * self._between(0.95, 1.05, 8)
        ratios = np.append(ratios, ratios * self._between(1.002, 1.02, 8))
        return self._struck(hz * ratios, self._rng.lognormal(0, 0.9, 16), self._log(0.1, 0.9) * ratios**-0.4)

    def _blows(self, per_s: float, jitter: float, lag: float = 0) -> Floats:
        count = int(per_s * SECONDS)
        moments = (np.arange(count) + lag + jitter * self._rng.random(count)) / per_s
        pulses = np.zeros(len(TIME))
        pulses[(moments * RATE).astype(int) % len(TIME)] = self._rng.lognormal(0, 2 * jitter, count)
        return pulses

    def _hammered(self, gongs: list[Floats], per_s: float, gate: Floats) -> Floats:
        blows = [gate * self._blows(per_s, self._log(0.02, 0.2), n / len(gongs)) for n in range(len(gongs))]
        return np.asarray(
            np.sum([signal.fftconvolve(*pair)[: len(TIME)] for pair in zip(blows, gongs, strict=True)], 0)
        )

    def _buzz(self, low_hz: float, high_hz: float) -> Floats:
        hz = np.array([self._log(low_hz, high_hz) for _ in range(5)])
        body = self._struck(hz, self._rng.random(5), self._log(0.002, 0.02))[: RATE // 8]
        blows = self._blows(self._rng.choice([50, 60, 100, 120, self._log(120, 400)]), self._log(0.002, 0.06))
        return np.asarray(signal.fftconvolve(blows, body)[: len(TIME)])

    def _played(self, semitones: Sequence[float], step_s: float, note: Callable[[float], Floats]) -> Floats:
        sound, at = np.zeros(len(TIME)), 0
        for semitone in semitones:
            if at < len(TIME):
                sound[at:] += note(2 ** (semitone / 12))[: len(TIME) - at] * self._between(0.6, 1)
            at += int(RATE * step_s * self._between(0.9, 1.1))
        return sound


# Each label's kinds of device, and how common each is.
KINDS: dict[str, dict[Callable[[Workshop], Floats], float]] = {
    "smoke_alarm": {
        Workshop.piezo_alarm: 42, Workshop.racing_alarm: 22, Workshop.low_alarm: 13, Workshop.horn: 14,
        Workshop.whoop: 5, Workshop.fire_bell: 4,
    },
    "doorbell": {
        Workshop.chime: 52, Workshop.tubular_chime: 11, Workshop.electronic_chime: 19, Workshop.trembler_bell: 13,
        Workshop.buzzer: 5,
    },
    "appliance_beep": {Workshop.beeps: 82, Workshop.timer_ding: 10, Workshop.jingle: 8},
    "phone_ring": {Workshop.telephone_bell: 60, Workshop.telephone_trill: 40},
}  # fmt: skip


def random_device(label: str, rng: np.random.Generator) -> Floats:
    """SECONDS at RATE, as coloured by its case."""
    kinds, shares = list(KINDS[label]), np.array(list(KINDS[label].values()))
    sound = kinds[rng.choice(len(kinds), p=shares / shares.sum())](Workshop(rng))
    return recoloured(sound / rms(sound), rng, rng.normal(0, 1.5), rng.uniform(0, 4))
