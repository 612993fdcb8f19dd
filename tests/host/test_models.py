import numpy as np
import pytest
import torch
from torch import nn

from edge_cl.model.frontend import LogMel, MelSettings
from trainer_host.export.step import Step
from trainer_host.losses import crag_loss
from trainer_host.models.fast_weights import ETA_RANGE, DenseFastWeights, FastWeights
from trainer_host.models.frontend import Frontend
from trainer_host.models.network import Network, size_of
from trainer_host.models.streaming import Memory
from trainer_host.optimiser import orthogonalised
from trainer_host.recipe_files import load_recipe

from sounds import HOP, bell, scene


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("settings", [MelSettings(), MelSettings(48_000, 1024, 480, 40, 100, 20_000)])
@pytest.mark.parametrize("gain", [0, 0.01, 10])
def test_the_front_ends_agree(settings, gain):
    audio = scene(4.8, {1: bell()}) * np.float32(gain)
    device = LogMel(settings, HOP)
    streamed = np.concatenate([device.push(hop) for hop in audio.reshape(-1, HOP)])
    np.testing.assert_allclose(streamed, Frontend(settings)(torch.from_numpy(audio)), atol=1e-3)


@torch.no_grad()
def test_fast_weights_equal_the_explicit_recurrence():
    readout, features = FastWeights(inputs=5, latent=8, hidden=6, span=4), torch.randn(1, 12, 5)
    latents, predictions = readout(features, Memory())
    deltas = [torch.outer(*update.chunk(2)) / 8**0.5 for update in readout.updates(latents[0])]
    weights = readout.initial.weight.clone()
    for t, z in enumerate(latents[0]):
        weights += readout.eta * (deltas[t] - (deltas[t - 4] if t >= 4 else 0))
        torch.testing.assert_close(predictions[0, t], weights @ z)


@torch.no_grad()
def test_the_low_rank_form_equals_the_dense_one_on_the_same_updates():
    ours, dense, features = FastWeights(5, 8, 6, 12), DenseFastWeights(5, 8, 6, 12), torch.randn(2, 12, 5)
    dense.slow, dense.initial = ours.slow, ours.initial
    dense.updates = lambda z: torch.einsum("bti,btj->btij", *ours.updates(z).chunk(2, 2)).flatten(2)
    torch.testing.assert_close(dense(features, Memory()), ours(features, Memory()))


def test_eta_is_clamped_yet_learnable():
    readout = FastWeights(5, 8, 6, 4)
    readout.raw_eta.data.fill_(3)
    readout.eta.backward()
    assert (readout.eta.item(), readout.raw_eta.grad.item()) == (ETA_RANGE[1], 1)


@torch.no_grad()
def test_hop_by_hop_equals_the_whole():
    network, mel = Network(load_recipe("edge")).eval(), torch.randn(2, 9 * 48, 64)
    state, pooled = None, []
    for hop in mel.split(48, 1):
        memory = Memory(state)
        pooled.append(network(hop, memory).pooled)
        state = memory.next_state()
    torch.testing.assert_close(torch.cat(pooled, 1), network(mel).pooled, atol=1e-4, rtol=1e-4)


def test_the_edge_model_is_within_its_budget():
    recipe = load_recipe("edge")
    step = Step(Network(recipe), nn.Linear(2 * recipe.latent, recipe.embedding), (recipe.hop_steps, recipe.bands))
    size = size_of(step, step.example, recipe)
    assert 1e5 < size["parameters"] <= 1.5e6
    assert 1e6 < size["multiply_adds_per_s"] <= 40e6


def test_crag_runs_from_isotropic_to_collapsed():
    assert crag_loss(torch.randn(1, 5000, 8)).item() == pytest.approx(0, abs=0.01)
    assert crag_loss(torch.randn(1, 5000, 1) * torch.ones(8)).item() == pytest.approx(7 / 8)


@pytest.mark.parametrize("shape", [(16, 64), (64, 16)])
def test_muon_evens_out_singular_values(shape):
    values = torch.linalg.svdvals(orthogonalised(100 * torch.randn(shape)))
    assert 0.6 < values.min() < values.max() < 1.3
