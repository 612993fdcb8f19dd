"""How a lesson joins what is known: the newest wins its sound, and takes as little as it can from any other."""

from __future__ import annotations

from dataclasses import dataclass, replace

from edge_cl.arrays import unit
from edge_cl.detect.scoring import sudden_scores
from edge_cl.learn import guards
from edge_cl.learn.examples import Example
from edge_cl.learn.prototypes import alike, bank_of
from edge_cl.learn.records import (
    ANYWHERE,
    Record,
    check_namespace,
    complete,
    folded,
    summed,
    taught_labels,
    with_lesson,
)
from edge_cl.model.model import Model


@dataclass(frozen=True)
class Lesson:
    """What the user should know about a sound just learned."""

    examples: int
    clipped: bool  # a recording was too loud for its microphone
    resembles: str | None  # the label that it was reported as until now, or a sound that it is easily confused with
    moved: tuple[str, ...] = ()  # the names under which this same sound had been taught or ignored
    costs: tuple[str, ...] = ()  # the labels that will be missed more often, although it was narrowed

    def told(self, outcome: str) -> str:
        said = [f"{outcome} from {self.examples} example{'s' * (self.examples != 1)}."]
        return " ".join(said + [f"It was known as '{name}', and has moved from there." for name in self.moved])

    @property
    def warnings(self) -> list[str]:
        said = [f"'{label}' may no longer be reported when it sounds like this." for label in self.costs]
        if self.resembles and self.resembles not in self.costs:
            said.append(f"It was reported as {self.resembles} until now, and is easily confused with it.")
        return said + ["A recording is clipped. Lower the gain or step back."] * self.clipped


def with_sound(
    model: Model, records: list[Record], name: str, examples: list[Example], ignored: bool, force: bool
) -> tuple[list[Record], Lesson]:
    """Teaches or ignores a sound. Unless forced, ignoring refuses to mask a taught one."""
    labels, cause = model.bundle.labels, f"`ignore {name}`"
    new = [Record.of(ANYWHERE, name, [one.embedding for one in examples], "ignored" if ignored else "heard")]
    new += [Record.of(ANYWHERE, name, [one.onset for one in examples], "onset")] * ignored
    same = [one for one in records if _is_same(one, new[0], labels)]
    named = [one for one in records if one.kind in ("heard", "ignored") and folded(one.name) == folded(name)]
    if not ignored and all(one.kind == "ignored" for one in named):  # the name itself is taken off the ignored ones
        same += [one for one in named if not any(one is other for other in same)]
    check_namespace([one for one in records if ignored or not any(one is other for other in same)], new)
    if ignored and not force:
        guards.refuse_masking({one.label for one in same}, cause)
    keys = {one.key for one in same}
    rest = complete([one for one in records if one.key not in keys])
    moved = [replace(one, domain=ANYWHERE, label=name, kind=new[0].kind, offset=0.0) for one in same]
    joined = with_lesson(summed([*rest, *moved]), new, labels)
    lesson = max((one for one in joined if one.kind == new[0].kind), key=lambda one: one.lesson)
    mean = unit(lesson.total)
    others = guards.taught_stand_ins(model, rest, mean) + guards.factory_stand_ins(model, mean)
    joined, lost = guards.narrowed(model, joined, lesson, others)
    if ignored and not force:
        taught = taught_labels(rest, labels) - set(labels)
        guards.refuse_masking({label for label in taught if lost.get(label, 0) >= guards.MASKED}, cause)
    if not ignored and (earlier := [one for one in rest if one.kind == "ignored"]):
        nearest = max(earlier, key=lambda one: unit(one.total).dot(mean))
        joined, _ = guards.narrowed(
            model, joined, nearest, guards.taught_stand_ins(model, [lesson], unit(nearest.total))
        )
    names = tuple(dict.fromkeys(one.label for one in same))
    resembles = None if ignored else _resembled(model, rest, lesson)
    return joined, Lesson(len(examples), any(one.clipped for one in examples), resembles, names, tuple(sorted(lost)))


def with_place(model: Model, records: list[Record], learned: list[Record], force: bool) -> list[Record]:
    """Enrols a domain. Unless forced, it refuses to mask a taught sound."""
    bundle = model.bundle
    check_namespace(records, learned)
    joined = with_lesson(records, learned, bundle.labels)
    if not force:
        heard = guards.reported(bank_of(bundle, records), guards.taught_stand_ins(model, records))
        lost = {
            label for label, share in guards.losses(bank_of(bundle, joined), heard).items() if share >= guards.MASKED
        }
        lost |= guards.masked_by_noise(joined, bundle.labels) - guards.masked_by_noise(records, bundle.labels)
        guards.refuse_masking(lost, f"`enroll-domain {learned[0].domain}`")
    return joined


def _is_same(earlier: Record, new: Record, factory_labels: list[str]) -> bool:
    """Whether a lesson under another name, or of the other kind, is of this very sound."""
    if earlier.of_place or earlier.kind == "onset" or (earlier.domain and earlier.label in factory_labels):
        return False
    renamed = earlier.kind != new.kind or (new.kind == "heard" and folded(earlier.label) != folded(new.label))
    return renamed and alike(earlier, new)


def _resembled(model: Model, records: list[Record], lesson: Record) -> str | None:
    bank = bank_of(model.bundle, records)
    heard = sudden_scores(bank, unit(lesson.total))
    label = max(heard.keys() - {"", lesson.label}, key=heard.__getitem__, default=None)
    return label if label and heard[label] >= bank.scorer.threshold else None
