"""The simulation job on the town and on the demo's data, beside a loop over clips in one process."""

import tempfile
import time
from collections.abc import Callable, Sequence
from typing import Any

from pydantic import Field

from panoworld.media.video import write_video
from panoworld.progress import progress_bar
from panoworld.settings import ClipFrames, Height, Settings
from panoworld.simulation.flights import simulate_clip, simulate_flight
from panoworld.simulation.settings import SimulationSettings

Job = Callable[[str, SimulationSettings], object]
"""Simulates and publishes a dataset."""

_BASELINE_SHARE = 4


class SimulateBenchSettings(Settings):
    height: Height = 480
    frames: ClipFrames = 81
    clips: int = Field(4, ge=1)
    samples: int = Field(1, ge=1, le=2)


def bench_simulate(settings: SimulateBenchSettings, demo: Sequence[SimulationSettings], job: Job) -> dict[str, Any]:
    """Rates count everything from building scenes to encoding. Kernels are compiled and workers started beforehand."""
    town = SimulationSettings(environment="town", time_of_day="afternoon", **settings.model_dump())
    small = town.model_copy(update={"height": 16, "frames": 5, "clips": 4})
    with tempfile.TemporaryDirectory(prefix="panoworld-bench-") as folder:
        _loop(folder, [small])
        job(f"{folder}/warm-up", small)
        results = [_compare(name, folder, datasets, job) for name, datasets in (("town", [town]), ("demo", demo))]
    flight = simulate_flight(town, 0)
    start = time.perf_counter()
    rate = sum(1 for _ in flight.frames()) / (time.perf_counter() - start)
    return {"results": results, "town_triangles": len(flight.scene.triangles), "town_render_only_fps_one_core": rate}


def _compare(name: str, folder: str, datasets: Sequence[SimulationSettings], job: Job) -> dict[str, Any]:
    start = time.perf_counter()
    baseline = _loop(folder, datasets) / (time.perf_counter() - start)
    start = time.perf_counter()
    for number, dataset in enumerate(datasets):
        job(f"{folder}/{name}-{number}", dataset)
    seconds, frames = time.perf_counter() - start, sum(dataset.clips * dataset.frames for dataset in datasets)
    rates = {"speedup": frames / seconds / baseline, "fps": frames / seconds, "baseline_fps": baseline}
    return {"name": name, **rates, "frames": frames, "seconds": seconds}


def _loop(folder: str, datasets: Sequence[SimulationSettings]) -> int:
    """Write one clip in every few, and return the number of frames."""
    clips = [(dataset, index) for dataset in datasets for index in range(0, dataset.clips, _BASELINE_SHARE)]
    shown = progress_bar("one process", len(clips), "clip", clips)
    return sum(write_video(f"{folder}/loop.mp4", simulate_clip(*clip)[1]) for clip in shown)
