"""From the user's choice of labels and sensitivities to a threshold for each reported label."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field

from edge_cl.arrays import logit, sigmoid
from edge_cl.errors import EdgeError
from edge_cl.learn.records import clean_name, folded, spelling

LOGIT_RANGE = 6.0  # from a sensitivity of 0 to one of 1


@dataclass(frozen=True)
class Choices:
    """A name need not be a label: it may have been forgotten, or be taught while listening."""

    only: Collection[str] | None = None
    exclude: Collection[str] = ()
    sensitivity: float = 0.5
    sensitivities: Mapping[str, float] = field(default_factory=dict)

    def thresholds(self, labels: list[str], operating_point: float) -> dict[str, float]:
        """The score at which each reported label starts an event."""
        usual = _threshold(self.sensitivity, operating_point)
        own = {
            spelling(clean_name(name), labels): _threshold(value, operating_point)
            for name, value in self.sensitivities.items()
        }
        return {label: own.get(label, usual) for label in self._reported(labels)}

    def warnings(self, labels: list[str], taught: Collection[str]) -> Iterator[str]:
        """A sentence for each way in which less is reported than the user may think."""
        for option, names in (("only", self.only), ("exclude", self.exclude), ("sensitivity", self.sensitivities)):
            for name in dict.fromkeys(map(clean_name, names or ())):
                if spelling(name, labels) not in labels:
                    yield f"There is no label '{name}', which `{option}` names; {_hint(name, labels)}"
        reported = self._reported(labels)
        if hidden := sorted(set(taught) - reported - _among(self.exclude, labels)):
            names = ", ".join(f"'{label}'" for label in hidden)
            yield f"`only` hides the taught {names}; add to `only` what you want reported, and the rest to `exclude`."
        if not reported:
            yield "No wanted label is left, so nothing can be reported."

    def _reported(self, labels: list[str]) -> set[str]:
        return (set(labels) if self.only is None else _among(self.only, labels)) - _among(self.exclude, labels)


def _threshold(sensitivity: float, operating_point: float) -> float:
    if not 0 <= sensitivity <= 1:
        raise EdgeError(f"a sensitivity runs from 0 to 1, not {sensitivity}")
    return sigmoid(logit(operating_point) + LOGIT_RANGE * (0.5 - sensitivity))


def _among(names: Collection[str], labels: list[str]) -> set[str]:
    return {spelling(clean_name(name), labels) for name in names} & set(labels)


def _hint(name: str, labels: list[str]) -> str:
    import difflib

    known = {folded(label): label for label in labels}
    near = [label for label in known if folded(name) in label] or difflib.get_close_matches(folded(name), known, 1)
    return f"did you mean '{known[near[0]]}'?" if near else "`edge-cl status` lists them."
