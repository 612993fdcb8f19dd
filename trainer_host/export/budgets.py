"""What a firmware profile asks of an export."""

from __future__ import annotations

import logging
import tempfile
from dataclasses import replace
from pathlib import Path

from edge_cl import cost
from edge_cl.errors import EdgeError
from edge_cl.model.bundle import Bundle
from edge_cl.profiles import Profile
from trainer_host.models.backbone import STEPS_PER_FRAME
from trainer_host.recipe import Recipe

log = logging.getLogger(__name__)


def at_hop(recipe: Recipe, hop_s: float) -> Recipe:
    """The same window, cut into the hops nearest to `hop_s`. The weights do not depend on where it is cut."""
    if not hop_s or recipe.model == "snippet":
        return recipe
    window, unit = recipe.example_steps, STEPS_PER_FRAME if recipe.model == "edge" else 1
    step_s = recipe.step_samples / recipe.sample_rate
    choices = [steps for steps in range(2 * unit, window // 2 + 1, unit) if not window % steps]
    steps = min(choices, key=lambda steps: abs(steps * step_s - hop_s))
    if abs(steps * step_s - hop_s) > 1e-6:
        log.info("The hop will be %g s, the nearest to %g s that divides the model's window.", steps * step_s, hop_s)
    return replace(recipe, hop_steps=steps, window_hops=window // steps, predict_frames=1)


def require_budget(profile: Profile, quantity: str, value: float) -> None:
    if not profile.allows(quantity, value):
        raise EdgeError(
            f"the model's {quantity} is {value:,.1f}, over the {profile.most(quantity):,.1f} of the profile "
            f"{profile.name}, so no bundle was written; use a smaller model or another profile"
        )


def within_budgets(bundle: Bundle) -> Bundle:
    """Memory is measured here, on the host. Only `doctor` can measure it, and the speed, on the board."""
    if bundle.profile.name:
        with tempfile.TemporaryDirectory() as folder:
            bundle.save(file := Path(folder, "model.bundle"))
            require_budget(bundle.profile, "bundle_mb", file.stat().st_size / 1e6)
            require_budget(bundle.profile, "memory_mb", cost.measure(file, None, bundle.profile).memory_mb)
    return bundle
