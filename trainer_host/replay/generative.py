"""Generative replay. Only the decoder and the prior are kept; each task trains an encoder afresh."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator

import torch
from sklearn.mixture import GaussianMixture
from torch import Tensor, nn
from torch.nn import functional as F

from trainer_host.fitting import Fitter, Losses, Stage
from trainer_host.optimiser import Optimiser
from trainer_host.replay.autoencoder import Decoder, Encoder
from trainer_host.replay.memory import Critic, Examples, Memory

DECODER = "decoder."
CRITIC_EVERY = 4  # it hears one example in this many, as it costs several times as much as the autoencoder
LEAST_MEMBERS = 6  # examples for each component of a mixture, so that none stands for one recording alone


class Autoencoding(Stage):
    """The stage that trains a generator: eq. 3, with binary cross-entropy as the cost.

    `examples` are the task's, and then one for each of `recalled`: the predecessor's samples, from these latents.
    """

    def __init__(self, decoder: Decoder, examples: Examples, recalled: Tensor, critic: Critic, fit: Fitter) -> None:
        self._recipe = recipe = fit.run.recipe
        self._examples, self._recalled, self._critic, self._device = examples, recalled, critic, fit.device
        self._num_new = len(examples.labels) - len(recalled)
        self._encoder, self._decoder = Encoder(recipe), decoder
        # Each label gets a place of its own among the latents, from which the encoder departs.
        self._places = nn.Embedding(int(examples.labels.max()) + 1, recipe.generator_latent)
        nn.init.normal_(self._places.weight, std=recipe.label_spread)
        self._places.requires_grad_(recipe.label_spread > 0)
        self.modules = nn.ModuleList([self._encoder, decoder, self._places]).to(fit.device)
        networks = nn.ModuleList([self._encoder, decoder])
        self.optimiser = Optimiser(
            networks, self._places, recipe, recipe.generator_learning_rate, recipe.generator_optimiser
        )
        self._batch_new = math.ceil(recipe.generator_batch_size / (2 if len(recalled) else 1))
        self.epochs = math.ceil(recipe.epochs * recipe.generator_epoch_ratio)
        self.steps = math.ceil(self._num_new / self._batch_new)

    def losses(self, epoch: int, step: int) -> Iterator[Losses]:
        recipe, losses = self._recipe, {}
        new = torch.randint(self._num_new, (self._batch_new,))
        old = torch.randint(len(self._recalled), new.shape) if len(self._recalled) else new[:0]
        chosen = torch.cat([new, self._num_new + old])
        originals = self._examples.spectrograms[chosen].to(self._device)
        if recipe.replay == "vae":
            means, log_variance = self._encoder(originals)
            divergence = (means.square() + log_variance.exp() - log_variance - 1).sum(1).mean() / 2
            losses["divergence"] = divergence / originals[0].numel()
            latents = means + torch.randn_like(means) * (log_variance / 2).exp()
        else:
            # A replayed sample keeps the latent that it came from: encoding it again would blur it with every task.
            latents = torch.cat([self._encoded(new, recipe.latent_noise), self._recalled[old].to(self._device)])
        logits = self._decoder(latents)
        losses["reconstruction"] = F.binary_cross_entropy_with_logits(logits, originals)
        if recipe.critic_weight:
            judged = self._critic(logits[::CRITIC_EVERY].sigmoid(), chosen[::CRITIC_EVERY])
            losses["critic"] = recipe.critic_weight * judged
        yield losses

    @torch.no_grad()
    def latents(self) -> Tensor:
        """One for each example."""
        new = [self._encoded(part, 0).cpu() for part in torch.arange(self._num_new).split(256)]
        return torch.cat([*new, self._recalled])

    def _encoded(self, chosen: Tensor, noise: float) -> Tensor:
        """Noise makes the decoder answer sensibly between the latents too, where the mixture's samples fall."""
        spectrograms, labels = (part.to(self._device) for part in self._examples.take(chosen))
        own: Tensor = self._encoder(spectrograms)[0]
        shaken = own + noise * own.std(0) * torch.randn_like(own) if noise and len(own) > 1 else own
        return shaken.add(self._places(labels))


class Vae(Memory):
    """A standard Gaussian prior, whose samples have no label."""

    generative = True

    def sample(self, count: int) -> Examples:
        return self._decoded(*self._draw(count))

    def learn(self, examples: Examples, earlier_share: float, fit: Fitter, critic: Callable[[Tensor], Critic]) -> None:
        own_labels, recalled = examples.labels.unique().tolist(), torch.zeros(0, self.recipe.generator_latent)
        if self.kept:
            recalled, labels = self._draw(math.ceil(len(examples.labels) * earlier_share / (1 - earlier_share)))
            examples = examples.joined(self._decoded(recalled, labels))
        decoder = self.decoder()
        stage = Autoencoding(decoder, examples, recalled, critic(examples.spectrograms), fit)
        fit("generator", stage)
        self.kept = self._prior(stage, examples.labels, own_labels) | decoder.cpu().state_dict(prefix=DECODER)

    def decoder(self) -> Decoder:
        decoder = Decoder(self.recipe)
        if self.kept:
            decoder.load_state_dict({key: self.kept[DECODER + key] for key in decoder.state_dict()})
        return decoder

    @torch.no_grad()
    def _decoded(self, latents: Tensor, labels: Tensor) -> Examples:
        decoder = self.decoder()
        return Examples(torch.cat([decoder(part).sigmoid() for part in latents.split(256)]), labels)

    def _draw(self, count: int) -> tuple[Tensor, Tensor]:
        return torch.randn(count, self.recipe.generator_latent), torch.full((count,), -1)

    def _prior(self, stage: Autoencoding, labels: Tensor, changed: list[int]) -> dict[str, Tensor]:
        return {}


class AeGmm(Vae):
    """The paper's two steps: an autoencoder, then a Gaussian mixture on its latents, here one for each label."""

    def _draw(self, count: int) -> tuple[Tensor, Tensor]:
        shares, means, spreads = self.kept["shares"], self.kept["means"], self.kept["spreads"]
        labels = torch.arange(count) % len(shares)
        chosen = labels, torch.multinomial(shares[labels], 1)[:, 0]
        return torch.normal(means[chosen], spreads[chosen]), labels

    def _prior(self, stage: Autoencoding, labels: Tensor, changed: list[int]) -> dict[str, Tensor]:
        latents, most = stage.latents(), self.recipe.mixture_components
        size = (max(*changed, len(self.kept.get("shares", ())) - 1) + 1, most, latents.shape[1])
        prior = {"shares": torch.zeros(size[:2]), "means": torch.zeros(size), "spreads": torch.zeros(size)}
        for key in prior.keys() & self.kept.keys():
            prior[key][: len(self.kept[key])] = self.kept[key]
        for label in changed:
            own = latents[labels == label].double()
            count = max(1, min(most, len(own) // LEAST_MEMBERS))
            mixture = GaussianMixture(count, covariance_type="diag", tol=0.01, random_state=0)
            mixture.fit(own.repeat(2, 1).numpy())  # the library refuses a single example
            prior["shares"][label] = F.pad(torch.from_numpy(mixture.weights_), (0, most - count))
            prior["means"][label, :count] = torch.from_numpy(mixture.means_)
            prior["spreads"][label, :count] = torch.from_numpy(mixture.covariances_).sqrt()
        return prior
