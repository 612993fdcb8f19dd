"""The generative-replay paper's convolutional autoencoder (its Figure 4), at any size."""

from __future__ import annotations

from torch import Tensor, nn

from trainer_host.models.convolutions import Convolution, TransposedConvolution
from trainer_host.recipe import Recipe


class Encoder(nn.Module):
    """[batch, steps, bands] -> a mean and a log variance, each [batch, latent]. Only a VAE uses the second."""

    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        inputs, steps = recipe.bands, recipe.example_steps
        for kernel, stride in zip(recipe.encoder_kernels, recipe.generator_strides, strict=True):
            layers += [Convolution(inputs, recipe.generator_channels, kernel, stride), nn.ReLU()]
            inputs, steps = recipe.generator_channels, (steps - kernel) // stride + 1
        self.layers = nn.Sequential(*layers[:-1], nn.Flatten(), nn.Linear(steps * inputs, 2 * recipe.generator_latent))

    def forward(self, spectrograms: Tensor) -> list[Tensor]:
        return list(self.layers(spectrograms).chunk(2, 1))


class Decoder(nn.Module):
    """[batch, latent] -> logits [batch, steps, bands]. `edge_cl.model.generator` runs it on the device."""

    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        self.steps, channels = recipe.example_steps, recipe.generator_channels
        shapes = list(zip(recipe.decoder_kernels, reversed(recipe.generator_strides), strict=True))
        first = self.steps
        for kernel, stride in reversed(shapes):
            first = max(1, -(-(first - kernel) // stride) + 1)
        # A fully connected layer is a transposed convolution of one step.
        self.layers = nn.ModuleList([TransposedConvolution(recipe.generator_latent, channels, first, 1)])
        for number, (kernel, stride) in enumerate(shapes, 1):
            outputs = recipe.bands if number == len(shapes) else channels
            self.layers.append(TransposedConvolution(channels, outputs, kernel, stride))

    def forward(self, latents: Tensor) -> Tensor:
        x = latents[:, None]
        for number, layer in enumerate(self.layers):
            x = layer(x.relu() if number > 1 else x)
        return x[:, : self.steps]
