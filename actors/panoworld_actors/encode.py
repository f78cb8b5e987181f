"""The Ray Data job that caches latents and text embeddings, so that training never loads an encoder.

CACHE/latents/KEY/WINDOW.safetensors    KEY names the autoencoder, its padding and the picture's height
CACHE/texts/KEY/CAPTION.safetensors     KEY names the tokenizer, the text encoder and the token limit
"""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import pyarrow as pa

from panoworld import storage
from panoworld.arrays import Floats
from panoworld.imports import heavy_imports
from panoworld.settings import digest
from panoworld.training.settings import WindowSettings
from panoworld.training.windows import Window, cut_windows
from panoworld_actors.bundles import read_config
from panoworld_actors.cluster import ClusterProfile
from panoworld_actors.datasets import read_frames, usable_clips
from panoworld_actors.jobs import map_items_with_model
from panoworld_actors.resources import model_options
from panoworld_actors.tables import read_table, write_table


@dataclass(frozen=True)
class _ClipWork:
    root: str
    clip_id: str
    positions: Floats | None
    windows: dict[str, Window]
    """By the location that each is to be stored at."""


@dataclass(frozen=True)
class _TextWork:
    caption: str
    location: str


def encode(
    model: str, datasets: Mapping[str, int], cache: str, index: str, settings: WindowSettings, profile: ClusterProfile
) -> dict[str, int]:
    """Encode whatever `cache` lacks of the training clips in `datasets`, and list every window at `index`.

    Each dataset comes with its weight in the mix.
    """
    config = read_config(model)
    hashes, architecture = config.base.hashes, config.architecture
    latents = storage.join(cache, "latents", digest(hashes["vae"], architecture.wrap != "off", config.clip.height))
    texts = storage.join(cache, "texts", digest(hashes["tokenizer"], hashes["text_encoder"], architecture.text_tokens))
    cached = {item.location for folder in (latents, texts) for item in storage.list_objects(folder)}

    def text_location(caption: str) -> str:
        return storage.join(texts, f"{digest(caption)}.safetensors")

    rows, captions, clip_work = [], {""}, []
    for dataset, weight in datasets.items():
        root, clips = usable_clips(dataset, "train", config.clip.frames)
        for clip in clips:
            cut = cut_windows(clip, config.clip.frames, config.anchors, settings)
            windows = {storage.join(latents, f"{window.name(clip)}.safetensors"): window for window in cut}
            captions.add(clip.caption)
            shared = {"dataset": dataset, "weight": weight, "clip": clip.id, "posed": clip.positions is not None}
            shared |= {"text": text_location(clip.caption), "no_text": text_location("")}
            rows += [{"latents": at, "anchored": bool(window.anchors), **shared} for at, window in windows.items()]
            if missing := {at: window for at, window in windows.items() if at not in cached}:
                clip_work.append(_ClipWork(root, clip.id, clip.local_positions(), missing))
    text_work = [_TextWork(text, at) for text in sorted(captions) if (at := text_location(text)) not in cached]

    work: list[_ClipWork | _TextWork] = [*text_work, *clip_work]
    load = functools.partial(_load_encoder, model, profile)
    encoded = sum(map_items_with_model(load, work, "encode", "item", profile.workers, **model_options(profile)))
    write_table(index, pa.Table.from_pylist(rows))
    return {"windows": len(rows), "encoded": encoded}


def is_cached(index: str) -> bool:
    """Whether the cache that `index` points into is still there."""
    first = read_table(index).slice(0, 1).to_pylist()[0]
    return all(storage.exists(first[column]) for column in ("latents", "text"))


def _load_encoder(model: str, profile: ClusterProfile) -> Callable[[_ClipWork | _TextWork], int]:
    with heavy_imports():
        import torch

        from panoworld.generation.bundle import Bundle
        from panoworld.training.samples import encode_window, serialise_text

    bundle, device = Bundle.open(model), torch.device(profile.device)
    codec = functools.cache(lambda: bundle.load_codec(device))
    text_encoder = functools.cache(lambda: bundle.load_text_encoder(device, profile.precision))

    @torch.inference_mode()
    def encode_item(work: _ClipWork | _TextWork) -> int:
        """Returns how many windows it encoded."""
        if isinstance(work, _TextWork):
            storage.write_bytes(work.location, serialise_text(text_encoder().encode(work.caption)))
            return 0
        frames = read_frames(work.root, work.clip_id, bundle.config.clip.height)
        for location, window in work.windows.items():
            storage.write_bytes(location, encode_window(codec(), frames, work.positions, window, device))
        return len(work.windows)

    return encode_item
