"""The replay methods, by their names in a recipe."""

from trainer_host.replay.generative import AeGmm, Vae
from trainer_host.replay.memory import Memory, Rehearsal

MEMORIES: dict[str, type[Memory]] = {"none": Memory, "rehearsal": Rehearsal, "vae": Vae, "ae_gmm": AeGmm}
