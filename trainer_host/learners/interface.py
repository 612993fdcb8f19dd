"""What the task loop asks of a kind of model."""

from __future__ import annotations

from typing import Any, Protocol

from torch import Tensor

from trainer_host.fitting import History
from trainer_host.metrics import Answer
from trainer_host.replay.memory import Critic, Examples, Memory


class Learner(Protocol):
    """Made for one task, from the `state` that the task before it left, if any."""

    def learn(self, memory: Memory) -> History:
        """Train the classifier on the task, and on what `memory` replays."""

    def examples(self) -> Examples:
        """The task's data, in the form in which it is remembered."""

    def critic(self, originals: Tensor) -> Critic: ...

    def answers(self) -> list[Answer]:
        """To the data that is scored."""

    def state(self) -> dict[str, Any]:
        """Tensors and plain values only, on the CPU."""
