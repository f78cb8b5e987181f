"""Simulated clips as a Ray Data job."""

import functools

from panoworld import storage
from panoworld.clips import Clip
from panoworld.media.video import write_video
from panoworld.simulation.depth_files import depth_location, write_depth
from panoworld.simulation.flights import simulate_flight
from panoworld.simulation.raw_flights import write_raw_flight
from panoworld.simulation.raw_settings import RawFlightSettings
from panoworld.simulation.settings import SimulationSettings
from panoworld.simulation.user_files import list_user_files
from panoworld_actors.datasets import DatasetVersion, clip_media, publish
from panoworld_actors.jobs import map_items


def simulate(dataset: str, settings: SimulationSettings) -> DatasetVersion:
    root = storage.absolute(dataset)
    files = {key: storage.absolute(location) for key in ("scene", "sky") if (location := getattr(settings, key))}
    settings = settings.model_copy(update=files)
    list_user_files(settings)  # a missing file is refused before any work starts
    clips = map_items(functools.partial(_render, root, settings), range(settings.clips), "simulate", "clip")
    return publish(root, clips, {"made_by": "simulate", "settings": settings.model_dump()})


def simulate_raw(folder: str, settings: RawFlightSettings) -> list[str]:
    """Write shaky videos with noisy logs, as `curate` takes them, and return the videos' locations."""
    write = functools.partial(write_raw_flight, storage.absolute(folder), settings)
    return sorted(map_items(write, range(settings.flights), "simulate", "flight"))


def _render(root: str, settings: SimulationSettings, index: int) -> Clip:
    flight = simulate_flight(settings, index)
    media = clip_media(root, flight.clip.id)
    if not storage.exists(media):
        write_video(media, flight.frames())
    if settings.depth and not storage.exists(depth_location(media)):
        write_depth(depth_location(media), flight.depths())
    return flight.clip
