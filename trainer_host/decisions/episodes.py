"""Simulated episodes of a device's life: it is taught, told what to ignore and enrolled, and then it listens."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from edge_cl.arrays import Floats
from edge_cl.detect.segmenter import Segmenter
from edge_cl.learn.enrolment import place_records
from edge_cl.learn.examples import Example, example_of
from edge_cl.learn.records import ANYWHERE, Record
from edge_cl.model.encoder import Window
from edge_cl.model.model import Model
from trainer_host.data.corpus import Corpus
from trainer_host.decisions.sources import Site, Source, Sources
from trainer_host.recipe import Recipe

IGNORE = ""  # the right answer to an ignored sound
PLAYS = 28  # sounds in an episode, besides those of its lessons
TELEVISION_CHANCE, TELEVISION_UNDER_DB = 0.45, (-4.0, 16.0)
EVENING_S = 240  # of an episode in which nothing is heard but the television


@dataclass(frozen=True)
class Lesson:
    label: str  # what its sounds are to be reported as
    records: list[Record]
    source: Source
    whole_kind: bool = False  # it is about all sounds of its source's kind, and not just that source

    def covers(self, source: Source) -> bool:
        return source.kind == self.source.kind if self.whole_kind else source.group == self.source.group


class Play(NamedTuple):
    source: Source
    first: int  # the hops whose windows hold it
    last: int
    clip: Floats | None = None  # its embedding as a clip, if nothing else sounds
    companion: bool = False


@dataclass(frozen=True)
class Episode:
    lessons: list[Lesson]
    place: list[Record]
    windows: list[Window]
    rises_db: list[float]
    plays: list[Play]

    @property
    def records(self) -> list[Record]:
        own = [replace(one, lesson=number) for number, lesson in enumerate(self.lessons) for one in lesson.records]
        return self.place + own

    @property
    def replaced(self) -> set[str]:
        """Classes that were taught under a new name. The factory is made to forget them."""
        return {one.source.kind for one in self.lessons if one.whole_kind and one.label != one.source.kind}

    def answers(self, source: Source) -> tuple[set[str], set[str]]:
        """The labels that are right for a sound, and those that are neither right nor wrong.

        A smoke alarm taught under a name of the user's is still a smoke alarm.
        """
        covering, own = {lesson.label for lesson in self.lessons if lesson.covers(source)}, {source.kind} - {""}
        if IGNORE in covering:
            return {IGNORE}, covering - own
        kin = {lesson.label for lesson in self.lessons if source.kind and lesson.source.kind == source.kind}
        return covering | own, {*source.also, *kin} - covering - own - {IGNORE}


class Life:
    def __init__(self, model: Model, corpus: Corpus, recipe: Recipe) -> None:
        self._model, self._corpus, self._rng = model, corpus, np.random.default_rng(recipe.seed)
        self._sources, self._rate = Sources(corpus, recipe, model.embed, self._rng), model.sample_rate
        self._known = [kind for kind in self._sources.by_kind if kind in model.bundle.labels]
        self._unknown = [kind for kind in self._sources.by_kind if kind not in model.bundle.labels]
        self._earlier: list[Lesson] = []
        self.has_television = bool(self._sources.programmes)

    def evening(self) -> Episode:
        return self._listened(Site(self._corpus, self._rate, self._rng), [], [], [], self._rng.uniform(-4, 8))

    def episode(self) -> Episode:
        rng, sources = self._rng, self._sources
        # Some places are noisy with what passes for a class. Elsewhere, that same sound is news.
        noise, in_it = sources.some(sources.steady) if rng.random() < 0.25 else [], rng.random() < 0.6
        site, elsewhere = (Site(self._corpus, self._rate, rng, *noise * here) for here in (in_it, not in_it))
        lessons, plays = list[Lesson](), noise * (0 if in_it else 3)
        for ignored in [False] * rng.choice([0, 2, 4, 6]) + [True] * rng.choice([0, 2, 3, 5]):
            lesson, later = self._lesson(site if rng.random() < 0.6 else elsewhere, ignored, lessons)
            lessons, plays = [*lessons, lesson], plays + later
        if rng.random() < 0.3:
            for lesson, later in self._enrolled_examples(site if rng.random() < 0.8 else elsewhere):
                lessons, plays = [*lessons, lesson], plays + later
        # Months of use leave lessons that have nothing to do with what sounds today.
        old = rng.permutation(len(self._earlier))[: rng.choice([0, 0, 5, 25])]
        self._earlier += [lesson for lesson in lessons if not lesson.whole_kind]
        lessons += [self._earlier[number] for number in old]
        for _ in range(PLAYS):
            plays += self._passing_sound()
        under_db = (
            rng.uniform(*TELEVISION_UNDER_DB) if self.has_television and rng.random() < TELEVISION_CHANCE else None
        )
        enrolled = noise or (rng.random() < 0.5 and not site.dry)
        place = self._place(elsewhere if noise and not in_it else site) if enrolled else []
        return self._listened(site, lessons, place, [plays[at] for at in rng.permutation(len(plays))], under_db)

    def _passing_sound(self) -> list[Source]:
        draw, sources = self._rng.random(), self._sources
        if draw < 0.8:
            return sources.of_any_kind(self._known if draw < 0.63 else self._unknown)
        return sources.some(sources.unlabelled) if draw < 0.96 else [sources.beeper()]

    def _lesson(self, site: Site, ignored: bool, so_far: list[Lesson]) -> tuple[Lesson, list[Source]]:
        """And what sounds later: the same again, and things that are like it."""
        rng, sources, shots = (
            self._rng,
            self._sources,
            int(self._rng.choice([1, 1, 3] if ignored else [1, 2, 3, 3, 5, 5])),
        )
        # A home's sounds are often alike: two beepers of one pitch, a shaver and a hair dryer.
        earlier, draw = sources.some([lesson.source for lesson in so_far]), rng.random()
        chosen = sources.near(earlier[0]) if earlier and rng.random() < 0.5 else []
        chosen = chosen or (sources.some(sources.unlabelled) if draw < 0.3 else [])
        (source,) = chosen or (sources.of_any_kind(list(sources.by_kind)) if draw < 0.72 else []) or [sources.beeper()]
        group, kin = sources.by_group.get(source.group, [source]), sources.by_kind.get(source.kind, [])
        whole_kind = (
            not ignored and len(kin) > 3 and len(sources.by_kind) > 2 and not source.exact and rng.random() < 0.7
        )
        if whole_kind:
            takes = [kin[at] for at in rng.permutation(len(kin))[: min(shots, len(kin) - 1)]]
            later = sources.some([one for one in kin if one not in takes], 3)
        else:
            takes = [source] * shots if ignored else sources.some(group, shots)
            later = sources.some([source] if ignored else [one for one in group if one not in takes] or group, 2)
            later += sources.some([one for one in kin if one not in group], 2)
        later += sources.near(source, 3 if source.beeper else 2)
        found, name = self._examples(site, takes), f"lesson {rng.integers(2**62)}"
        name = takes[0].kind if whole_kind and takes[0].kind in self._known and rng.random() < 0.2 else name
        records = [Record.of(ANYWHERE, name, [one.embedding for one in found], "ignored" if ignored else "heard")]
        records += [Record.of(ANYWHERE, name, [one.onset for one in found], "onset")] * ignored
        return Lesson(IGNORE if ignored else name, records, takes[0], whole_kind), later

    def _enrolled_examples(self, site: Site) -> Iterator[tuple[Lesson, list[Source]]]:
        rng, by_kind = self._rng, self._sources.by_kind
        for kind in rng.permutation([kind for kind in self._known if len(by_kind[kind]) > 2])[: rng.integers(3, 11)]:
            own = [by_kind[kind][at] for at in rng.permutation(len(by_kind[kind]))]
            takes = own[: min(rng.choice([2, 5, 5]), len(own) - 1)]
            record = Record.of("place", str(kind), [one.embedding for one in self._examples(site, takes)])
            yield Lesson(str(kind), [record], takes[0], True), self._sources.some(own[len(takes) :])

    def _examples(self, site: Site, takes: list[Source]) -> list[Example]:
        found = []
        for source in takes:
            margin = 0 if site.dry else int(self._rate * self._rng.uniform(0.3, 1.2))
            audio = site.heard(np.pad(site.played(source.play(self._rate, self._rng)), margin))
            windows = list(self._model.encoder().windows([audio]))
            found.append(example_of(windows, self._model, margin // self._model.bundle.hop_samples))
        return found

    def _place(self, site: Site) -> list[Record]:
        """Drift anchors are costly, and few episodes need them."""
        noise = site.heard(np.zeros(16 * self._rate, np.float32))
        return place_records("place", [([noise], "")], self._model, with_anchors=self._rng.random() < 0.15)

    def _listened(
        self, site: Site, lessons: list[Lesson], place: list[Record], sources: list[Source], under_db: float | None
    ) -> Episode:
        rng, model, hop, window = self._rng, self._model, self._model.bundle.hop_samples, self._model.bundle.window_hops
        parts, plays, at = [np.zeros(self._rate * (3 if sources else EVENING_S), np.float32)], [], 0
        for source in sources:
            sound, at = source.play(self._rate, rng), at + len(parts[-1])
            lasting = rng.random() < 0.06 and len(sound) > 2 * self._rate
            sound = site.played(np.resize(sound, 15 * self._rate) if lasting else sound)
            pause_s = rng.uniform(0, 0.8) if rng.random() < 0.1 else rng.uniform(2, 6)
            parts.append(np.pad(sound, (0, int(pause_s * self._rate))))
            begins = at + int(np.argmax(np.abs(sound) > 0.1 * np.abs(sound).max()))
            plays.append(Play(source, begins // hop, (at + len(sound)) // hop + window))
        audio = np.concatenate(parts)
        audio = np.pad(audio, (0, -len(audio) % hop + window * hop))
        if under_db is not None:
            programme, starts = self._sources.programme(len(audio))
            audio += site.television(programme, under_db)
            ends = [*(start for start, _ in starts[1:]), len(audio)]
            plays += [
                Play(s, at // hop, end // hop + window, None, True) for (at, s), end in zip(starts, ends, strict=True)
            ]
        audio, segmenter, rises = site.heard(audio), Segmenter(self._rate, hop), []
        windows = list(model.encoder().windows([audio]))
        for levels in segmenter.levels(audio.reshape(-1, hop)):
            segmenter.push(levels)
            rises.append(segmenter.rise_db())
        if under_db is None:
            plays = [one._replace(clip=self._clip(site, one, windows)) for one in plays]
        return Episode(lessons, place, windows, rises, plays)

    def _clip(self, site: Site, play: Play, windows: list[Window]) -> Floats:
        if site.dry:
            return self._model.embed(site.played(play.source.play(self._rate, self._rng)))
        return self._model.summary(windows[play.first : max(play.first + 1, play.last - 1)]).embedding
