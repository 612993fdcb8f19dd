"""A LeJEPa run's answers for a folder of clips, as DCASE 2026 Task 7 wants them."""

from __future__ import annotations

from pathlib import Path

from edge_cl.audio.files import audio_files, read_file
from edge_cl.errors import EdgeError
from trainer_host.bank.domains import DomainBank, classified
from trainer_host.models.lejepa import LeJepa
from trainer_host.progress import Track, silent
from trainer_host.run import Run
from trainer_host.team import joined_team


def submission(run: Run, folder: Path, track: Track = silent) -> str:
    """A line for each clip: its name within `folder`, a tab and its class."""
    recipe, learned, paths = run.recipe, run.learned(), audio_files(folder)
    if recipe.model != "lejepa" or not learned.model:
        raise EdgeError(f"{run.folder} holds no LeJEPa model; export it, and use `edge-cl classify`")
    names = [path.relative_to(folder).as_posix() for path in paths]
    if broken := [name for name in names if not name.isprintable()]:
        raise EdgeError(f"the file name {broken[0]!r} cannot stand in a line of the table; rename it")
    with joined_team() as team:
        network = LeJepa.from_state(learned.model, recipe, len(learned.tasks)).to(team.device)
        clips = (read_file(path, recipe.sample_rate) for path in track(paths, "Classifying"))
        said = classified(network, DomainBank(**learned.model["bank"]), clips)
        return "".join(f"{name}\t{learned.labels[number]}\n" for name, number in zip(names, said, strict=True))
