"""How long a training worker waits for Ray Data, with latents of the paper's size, beside reading them itself."""

import tempfile
import time
import uuid
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic import Field
from safetensors.numpy import save

from panoworld import storage
from panoworld.models.shapes import WanShape
from panoworld.settings import ClipShape, Settings
from panoworld.training.order import Sample, SampleOrder
from panoworld_actors.training.feed import Feed

_WINDOWS, _CAPTION_TOKENS = 16, 128


class FeedBenchSettings(Settings):
    location: str | None = Field(None, description="Where to put the latents for a while. By default a local folder.")
    clips: int = Field(100, ge=2)
    interval: float = Field(0.5, gt=0, description="Seconds that the consumer spends on each clip.")


def bench_feed(settings: FeedBenchSettings) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = storage.join(storage.absolute(settings.location or scratch), f"bench-{uuid.uuid4().hex}")
        try:
            feed, numbers = _random_feed(folder), range(settings.clips)
            ours = _consume(feed.samples(numbers), settings.interval)
            baseline = _consume(map(feed.read, numbers), settings.interval)
        finally:
            storage.delete_folder(folder)
    speedup = baseline["waiting_share"] / ours["waiting_share"]
    return {"baseline": baseline, "results": [{"name": "feed", "speedup": speedup, **ours}]}


def _random_feed(folder: str) -> Feed:
    shape, rng, text = WanShape(), np.random.default_rng(0), storage.join(folder, "text")
    storage.write_bytes(text, save({"text": rng.random((_CAPTION_TOKENS, shape.text_size), np.float32)}))
    rows = [{"latents": storage.join(folder, str(index)), "text": text, "no_text": text} for index in range(_WINDOWS)]
    for row in rows:
        latents = rng.normal(size=shape.latent_size(ClipShape())).astype(np.float16)
        storage.write_bytes(row["latents"], save({"latents": latents}))
    return Feed(pa.Table.from_pylist(rows), SampleOrder((_WINDOWS,), (1,), 0, 0), left_out=[])


def _consume(samples: Iterator[Sample], interval: float) -> dict[str, float]:
    """The wait for the first clip, and the share of all the time since then that went on waiting."""
    waits, asked = [], time.perf_counter()
    for _ in samples:
        waits.append(time.perf_counter() - asked)
        time.sleep(interval)
        asked = time.perf_counter()
    first, later = waits[0], sum(waits[1:])
    return {"first_clip_seconds": first, "waiting_share": later / (later + interval * len(waits))}
