"""A run's `metrics.json` as a page with pictures: the accuracy matrix, confusion matrices and curves."""

from __future__ import annotations

import json
import math
import re
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from trainer_host.metrics import Confusion
from trainer_host.plots import plain_text
from trainer_host.run import METRICS

PAGE = Path("report", "report.md")
CURVES_PER_ROW = 4
MOST_NAMED_LABELS = 80
SCORES = {"macro_accuracy": "Macro accuracy", "micro_accuracy": "Micro accuracy", "macro_f1": "Macro F1"}


def write_report(run: Path) -> Path:
    metrics, page = json.loads((run / METRICS).read_text(encoding="utf-8")), run / PAGE
    tasks = metrics["tasks"]
    names = [" + ".join(task["domains"]) or f"task {number}" for number, task in enumerate(tasks, 1)]
    page.parent.mkdir(exist_ok=True)
    with plain_text():
        pictures = {"accuracy": _accuracy(metrics["accuracy"], names), "curves": _curves(tasks, names)}
        for number, (domain, confusion) in enumerate(tasks[-1]["confusions"].items(), 1):
            pictures[f"confusion-{number}"] = _confusion(confusion, domain)
        for name, figure in pictures.items():
            figure.savefig(page.with_name(f"{name}.png"), dpi=100)
    falls = zip(names, metrics["forgetting_by_task"], strict=False)
    parts = [
        f"# Report\n\nIn percent, after the last task, on the {metrics['scored_on']} split.",
        _table(
            ["Domain", "Clips", *SCORES.values()],
            [[domain or "all", own["clips"], *map(own.get, SCORES)] for domain, own in tasks[-1]["scores"].items()],
        ),
        _table(
            ["Forgetting of", "Points"], [*map(list, falls), ["the earlier tasks, on average", metrics["forgetting"]]]
        ),
        *(f"![{name}]({name}.png)" for name in pictures),
    ]
    page.write_text("\n\n".join(parts) + "\n", encoding="utf-8")
    return page


def _table(header: list[str], rows: list[list[Any]]) -> str:
    def cell(value: object) -> str:
        if isinstance(value, str):
            return re.sub(r"([\\`*_\[\]<>|&])", r"\\\1", value)
        return "unmeasured" if value is None else f"{value:.1f}" if isinstance(value, float) else str(value)

    return "\n".join("| " + " | ".join(map(cell, row)) + " |" for row in [header, ["---"] * len(header), *rows])


def _accuracy(accuracy: list[list[float | None]], names: list[str]) -> Figure:
    figure = Figure((2.5 + 0.9 * len(names), 1.8 + 0.6 * len(names)), layout="constrained")
    axes, places = figure.subplots(), range(len(names))
    matrix = np.array([[*row, *[None] * (len(names) - len(row))] for row in accuracy], float)
    axes.imshow(matrix, cmap="Blues", vmin=0, vmax=160, aspect="auto")
    for row, column in ((after, on) for after in places for on in range(after + 1)):
        score = matrix[row, column]
        axes.text(column, row, "unmeasured" if math.isnan(score) else f"{score:.1f}", ha="center", va="center")
    axes.set(title="Macro accuracy, %", xlabel="On", ylabel="After learning")
    axes.set_xticks(places, names)
    axes.set_yticks(places, names)
    return figure


def _confusion(confusion: Confusion, domain: str) -> Figure:
    labels = sorted({*confusion, *(label for said in confusion.values() for label in said)})
    counts = np.array([[confusion.get(truth, {}).get(said, 0) for said in labels] for truth in labels])
    side = 3.5 + 0.13 * min(len(labels), MOST_NAMED_LABELS)
    figure = Figure((side + 1, side), layout="constrained")
    axes = figure.subplots()
    shares = 100 * counts / np.maximum(counts.sum(1, keepdims=True), 1)
    figure.colorbar(
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=100), label="% of the true label's clips", shrink=0.6
    )
    axes.set(title=domain, xlabel="Said", ylabel="True")
    if len(labels) <= MOST_NAMED_LABELS:
        axes.set_xticks(range(len(labels)), labels, rotation=90, fontsize=8)
        axes.set_yticks(range(len(labels)), labels, fontsize=8)
    return figure


def _curves(tasks: list[dict[str, Any]], names: list[str]) -> Figure:
    keys = list(dict.fromkeys(key for task in tasks for epoch in task["epochs"] for key in epoch))
    rows = max(1, math.ceil(len(keys) / CURVES_PER_ROW))
    figure, lines = Figure((3 * CURVES_PER_ROW, 2.3 * rows + 0.4), layout="constrained"), {}
    for place, key in enumerate(keys, 1):
        axes = figure.add_subplot(rows, CURVES_PER_ROW, place, title=key.replace("_", " "), xlabel="Epoch")
        for number, (task, name) in enumerate(zip(tasks, names, strict=True)):
            values = [epoch.get(key, math.nan) for epoch in task["epochs"]]
            lines[name] = axes.plot(range(1, len(values) + 1), values, ".-", color=f"C{number}", markersize=3)[0]
    figure.legend(lines.values(), lines.keys(), loc="outside upper center", ncols=min(len(names), 8))
    return figure
