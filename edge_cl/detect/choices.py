"""From the user's choice of labels and sensitivities to a threshold for each reported label."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from edge_cl.detect.events import DEFAULT_THRESHOLD, raised
from edge_cl.errors import EdgeError
from edge_cl.learn.records import clean_name

LOGIT_RANGE = 6.0  # from a sensitivity of 0 to one of 1


def thresholds(
    labels: list[str],
    only: Collection[str] | None,
    exclude: Collection[str],
    sensitivity: float,
    sensitivities: Mapping[str, float],
) -> dict[str, float]:
    """The score at which each reported label starts an event."""
    wanted = {_known(name, labels) for name in (labels if only is None else only)}
    wanted -= {_known(name, labels) for name in exclude}
    if not wanted:
        raise EdgeError("every label is excluded, so nothing could be reported")
    own = {_known(name, labels): _threshold(value) for name, value in sensitivities.items()}
    return {label: own.get(label, _threshold(sensitivity)) for label in wanted}


def _threshold(sensitivity: float) -> float:
    if not 0 <= sensitivity <= 1:
        raise EdgeError(f"a sensitivity runs from 0 to 1, not {sensitivity}")
    return raised(DEFAULT_THRESHOLD, LOGIT_RANGE * (0.5 - sensitivity))


def _known(name: str, labels: list[str]) -> str:
    if clean_name(name) in labels:
        return clean_name(name)
    import difflib

    near = [label for label in labels if name.lower() in label.lower()] or difflib.get_close_matches(name, labels, 1)
    hint = f"did you mean '{near[0]}'?" if near else "`edge-cl status` lists them"
    raise EdgeError(f"there is no label '{name}'; {hint}")
