"""The Ray Data job that makes the causal model's ODE pairs."""

import functools
from collections.abc import Callable

import pyarrow as pa

from panoworld import storage
from panoworld.imports import heavy_imports
from panoworld.models.settings import Tuning
from panoworld.training.settings import PairSettings, TrainingSettings
from panoworld_actors.cluster import ClusterProfile
from panoworld_actors.jobs import map_items_with_model
from panoworld_actors.resources import model_options
from panoworld_actors.tables import write_table
from panoworld_actors.training.feed import Feed


def make_pairs(model: str, windows: str, folder: str, settings: PairSettings, profile: ClusterProfile) -> str:
    """Store pairs from the `windows` index in `folder`, keeping those already there. Returns their own index."""
    draws = TrainingSettings(stage="causal", seed=settings.seed, caption_dropout=settings.caption_dropout)
    feed = Feed.open(windows, draws)
    locations = [storage.join(folder, "pairs", f"{number}.safetensors") for number in range(settings.pairs)]
    stored = {item.location for item in storage.list_objects(storage.join(folder, "pairs"))}
    missing = [(number, location) for number, location in enumerate(locations) if location not in stored]
    load = functools.partial(_load_solver, model, windows, draws, settings, profile)
    for _ in map_items_with_model(load, missing, "ode pairs", "pair", profile.workers, **model_options(profile)):
        pass

    rows = []
    for number, location in enumerate(locations):
        draw = feed.order.draw(number)
        (source,) = feed.windows.slice(draw.window, 1).to_pylist()
        # A pair holds only for the prompt that it was solved with, so training may not drop that.
        text = source["no_text" if draw.drop_caption else "text"]
        rows.append(source | {"latents": location, "text": text, "no_text": text, "dataset": folder, "weight": 1})
    index = storage.join(folder, "windows.parquet")
    write_table(index, pa.Table.from_pylist(rows))
    return index


def _load_solver(
    location: str, windows: str, draws: TrainingSettings, settings: PairSettings, profile: ClusterProfile
) -> Callable[[tuple[int, str]], None]:
    with heavy_imports():
        import torch

        from panoworld.generation.bundle import Bundle
        from panoworld.training.ode_pairs import make_pair
        from panoworld.training.samples import Batch

    bundle, device, feed = Bundle.open(location), torch.device(profile.device), Feed.open(windows, draws)
    model = bundle.load_generator().for_generation(profile.precision, Tuning()).to(device)

    def solve(item: tuple[int, str]) -> None:
        assert bundle.config.causal
        batch = Batch.collate([feed.read(item[0])], bundle.config.architecture.text_tokens, device)
        storage.write_bytes(item[1], make_pair(model, bundle.config.causal, batch, settings))

    return solve
