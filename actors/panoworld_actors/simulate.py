"""Simulated clips as a Ray Data job."""

import functools

from panoworld import storage
from panoworld.clips import Clip
from panoworld.media.video import write_video
from panoworld.simulation.flights import simulate_clip
from panoworld.simulation.raw_flights import write_raw_flight
from panoworld.simulation.raw_settings import RawFlightSettings
from panoworld.simulation.settings import SimulationSettings
from panoworld_actors.datasets import DatasetVersion, clip_media, publish
from panoworld_actors.jobs import map_items


def simulate(dataset: str, settings: SimulationSettings) -> DatasetVersion:
    root = storage.absolute(dataset)
    clips = map_items(functools.partial(_render, root, settings), range(settings.clips), "simulate", "clip")
    return publish(root, clips, {"made_by": "simulate", "settings": settings.model_dump()})


def simulate_raw(folder: str, settings: RawFlightSettings) -> list[str]:
    """Write shaky videos with noisy logs, as `curate` takes them, and return the videos' locations."""
    write = functools.partial(write_raw_flight, storage.absolute(folder), settings)
    return sorted(map_items(write, range(settings.flights), "simulate", "flight"))


def _render(root: str, settings: SimulationSettings, index: int) -> Clip:
    clip, frames = simulate_clip(settings, index)
    media = clip_media(root, clip.id)
    if not storage.exists(media):
        write_video(media, frames)
    return clip
