"""The causal model's own ODE paths, each chunk after the given earlier ones, for the `ode` stage to learn from."""

import itertools

import torch
from torch import Tensor

from panoworld.generation.rollout import STUDENT_SHIFT, STUDENT_SIGMAS
from panoworld.models.settings import Chunking
from panoworld.models.sight import Sight, Written, teacher_forcing
from panoworld.models.transformer import PanoTransformer
from panoworld.training.samples import FIXED_HEADING, Batch, serialise
from panoworld.training.settings import PairSettings
from panoworld.training.stages.stage import shifted
from panoworld.training.stages.student import as_in_flight


@torch.inference_mode()
def make_pair(model: PanoTransformer, chunking: Chunking, batch: Batch, settings: PairSettings) -> bytes:
    """The window of a `batch` of one, with its `ode_states`, as safetensors."""
    batch = as_in_flight(batch, settings.wear, batch.randomness())
    anchors = batch.anchors
    assert batch.centres is not None
    assert anchors is not None
    assert anchors.used is not None
    states = _solve(model, chunking, batch, settings)
    latents = {"latents": batch.latents[0], "anchor_latents": anchors.latents[0], "ode_states": states[0]}
    poses = {"centres": batch.centres[0], "anchor_centres": anchors.centres[0], "anchors_used": anchors.used[0]}
    if model.architecture.wrap != "harmonic":  # any other model would solve a turned window differently
        poses[FIXED_HEADING] = torch.ones(())
    return serialise({name: tensor.half() for name, tensor in latents.items()} | poses)


def _solve(model: PanoTransformer, chunking: Chunking, batch: Batch, settings: PairSettings) -> Tensor:
    """Euler's method. Returns (B, states, channels, frames − 1, h, w)."""
    assert batch.centres is not None
    clean, noised = teacher_forcing(batch.latents.shape[2], chunking)
    history, before = batch.latents[:, :, : -chunking.latents], batch.centres[:, : -chunking.latents]
    centres, size = torch.cat([before, batch.centres[:, 1:]], dim=1), history.shape[3:]
    prompts = []
    for text in [batch.text] if settings.guidance == 1 or batch.no_text is None else [batch.text, batch.no_text]:
        keys = model.read_text(text)
        cache: Written = []
        given = model.locate(keys, size, before, batch.anchors)
        model(history, history.new_zeros(before.shape[:2]), given, sight=Sight(clean, written=cache))
        prompts.append((model.locate(keys, size, centres, batch.anchors), Sight(noised, cache)))

    state, states = batch.noise[:, :, 1:], []
    sigmas = shifted(torch.linspace(1, 0, settings.solver_steps + 1), STUDENT_SHIFT).tolist()
    for step, (sigma, following) in enumerate(itertools.pairwise(sigmas)):
        if step % (settings.solver_steps // len(STUDENT_SIGMAS)) == 0:
            states.append(state)
        timesteps = state.new_full((len(state), state.shape[2]), model.TIMESTEPS * sigma)
        seam = model.seam_at(step, state.shape[-1])
        velocities = [model(state, timesteps, given, seam, sight) for given, sight in prompts]
        state = state + (following - sigma) * torch.lerp(velocities[-1], velocities[0], settings.guidance)
    return torch.stack([*states, state], dim=1)
