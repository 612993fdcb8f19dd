"""A picture that two of the tools draw."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from trainer_host.replay.memory import Examples

EACH = 3
MOST_LABELS = 10


def real_beside_generated(labels: list[str], real: Examples, generated: Examples, file: Path) -> None:
    """The first few examples of evenly spaced labels; nothing is picked for its looks."""
    shown = list(range(len(labels)))[:: max(1, len(labels) // MOST_LABELS)][:MOST_LABELS]
    figure = Figure((9, 0.8 * len(shown) + 0.4), layout="constrained")
    for row, number in zip(figure.subplots(len(shown), 2, squeeze=False), shown, strict=True):
        for axes, side, title in zip(row, (real, generated), ("Real", "Generated"), strict=True):
            own = side.spectrograms[side.labels == number][:EACH].numpy()
            gap = max(1, own.shape[1] // 40)
            strip = np.pad(own, ((0, 0), (0, gap), (0, 0)), constant_values=np.nan).reshape(-1, own.shape[2])
            axes.imshow(strip[:-gap].T, origin="lower", aspect="auto", cmap="magma", vmin=0, vmax=1)
            axes.set(xticks=[], yticks=[], title=title if number == shown[0] else "")
        row[0].set_ylabel(labels[number], rotation=0, ha="right", va="center")
    figure.savefig(file, dpi=90)
