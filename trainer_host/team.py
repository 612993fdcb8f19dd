"""The processes that train one model together: distributed data parallelism under `torchrun`, or one alone."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import TypeVar

import torch
from torch import Tensor, distributed

T = TypeVar("T")
LONGEST_WAIT = timedelta(hours=6)  # a machine with a filled cache waits for one that is still decoding


@dataclass(frozen=True)
class Team:
    """Each takes its `rows` of every batch. Only the leader reads and writes the run, so no disk need be shared."""

    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        return self.rank == 0

    @property
    def rows(self) -> slice:
        return slice(self.rank, None, self.size)

    def from_leader(self, get: Callable[[], T]) -> T:
        """What `get` gives on the leader, which alone calls it."""
        value: T = self.shared(get() if self.leads else None)  # type: ignore[assignment]
        return value

    def shared(self, value: T) -> T:
        """The leader's `value`."""
        box = [value]
        if distributed.is_initialized():
            distributed.broadcast_object_list(box)
        return box[0]

    @torch.no_grad()
    def average(self, tensors: Iterable[Tensor]) -> None:
        """In place, with one exchange."""
        if distributed.is_initialized() and (parts := list(tensors)):
            flat = torch.cat([part.flatten() for part in parts]) / self.size
            distributed.all_reduce(flat)
            for part, mean in zip(parts, flat.split([part.numel() for part in parts]), strict=True):
                part.copy_(mean.view(part.shape))


@contextmanager
def joined_team() -> Iterator[Team]:
    device = torch.device("cpu")
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        torch.cuda.set_device(device)
    if not distributed.is_torchelastic_launched():
        yield Team(device)
        return
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=LONGEST_WAIT)
    try:
        yield Team(device, distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
