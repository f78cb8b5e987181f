"""What a refresh costs when there is nothing new, on a dataset of World360's size.

The sources are empty files with the records that curating them would have left, and the champion is a configuration
with no weights: a refresh that finds nothing new opens neither. The manifest, the index and the commands are real.
"""

import contextlib
import json
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from panoworld import storage
from panoworld.clips import Clip
from panoworld.curation.records import SourceRecord
from panoworld.curation.settings import CurationSettings
from panoworld.curation.sources import Source, find_sources
from panoworld.errors import InputError
from panoworld.generation.settings import CONFIG_FILE, BundleConfig
from panoworld.models.base import BasePin
from panoworld.models.shapes import WAN_5B
from panoworld.progress import progress_bar
from panoworld.settings import ClipShape, Settings, digest
from panoworld.yaml_files import parse_assignments
from panoworld_actors import registry
from panoworld_actors.curation import curate, record_location
from panoworld_actors.environment import environment
from panoworld_actors.tracking import tracked_run
from panoworld_workflows.plan import plan
from panoworld_workflows.recipe import load_recipe
from panoworld_workflows.steps.refresh import PinnedChampion

_PARALLEL_WRITES = 8


class RefreshBenchSettings(Settings):
    sources: int = Field(10_000, ge=10, le=100_000, description="A tenth as many are timed too.")
    clips_per_source: int = Field(12, ge=1, le=100)
    location: str | None = Field(None, description="Work below this folder or s3:// URI, and not in a temporary one.")


def bench_refresh(settings: RefreshBenchSettings) -> dict[str, Any]:
    """The baseline builds the version again from every source's stored record."""
    few, many = (_measure(settings, sources) for sources in (settings.sources // 10, settings.sources))
    return {"results": [few, many], "time_for_ten_times_the_sources": many["seconds"] / few["seconds"]}


def _measure(settings: RefreshBenchSettings, count: int) -> dict[str, Any]:
    with contextlib.ExitStack() as cleanup:
        local = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="panoworld-bench-"))
        cleanup.enter_context(environment({"MLFLOW_TRACKING_URI": f"sqlite:///{local}/mlflow.db"}))
        folder = storage.join(storage.absolute(settings.location or local), f"refresh-{uuid.uuid4().hex[:8]}")
        cleanup.callback(storage.delete_folder, folder)
        footage, dataset, workspace = (storage.join(folder, name) for name in ("footage", "dataset", "workspace"))
        step = {"source": footage, "publish_to": dataset, "step": 0.05, "long_frames": None, "stride": None}
        changes = [f"clip={ClipShape().model_dump_json()}", f"steps.footage={json.dumps(step, ensure_ascii=False)}"]
        recipe = load_recipe("refresh", parse_assignments(changes))
        curation = recipe.steps["footage"].part(CurationSettings)

        plant_sources(footage, dataset, curation, count, settings.clips_per_source)
        built, baseline = _timed(lambda: curate(footage, dataset, curation).version)
        champion = _register_champion(workspace, Path(local), recipe.steps["champion"].own_settings()["name"])
        steps = {planned.name: planned.step for planned in plan(recipe, workspace)}
        pinned = steps["champion"]
        assert isinstance(pinned, PinnedChampion)
        registry.set_tag(
            workspace, champion, "attempt", pinned.attempt(steps, {"footage": {"dataset": built.location}})
        )

        command = ["run", "refresh", f"--workspace={workspace}", *(f"--set={change}" for change in changes), "--json"]
        # The first refresh must check each source against the manifest. The second finds the listing as it was.
        checked, unchanged = (_timed(lambda: _refresh(command, built.location))[1] for _ in range(2))
    return {
        "name": f"{count} sources",
        "clips": built.manifest["clips"],
        "seconds": checked,
        "seconds_for_the_same_listing": unchanged,
        "baseline_seconds": baseline,
        "speedup": baseline / checked,
    }


def _timed[Outcome](call: Callable[[], Outcome]) -> tuple[Outcome, float]:
    began = time.perf_counter()
    return call(), time.perf_counter() - began


def _refresh(arguments: list[str], version: str) -> None:
    finished = subprocess.run([sys.executable, "-P", "-m", "panoworld_workflows", *arguments], stdout=subprocess.PIPE)
    if finished.returncode:
        raise InputError("bench refresh", "ran a refresh that failed", "See its message above")
    result = json.loads(finished.stdout)
    assert "unchanged" in result
    assert result["steps"]["footage"]["dataset"] == version


def plant_sources(footage: str, dataset: str, settings: CurationSettings, count: int, clips: int) -> None:
    """Empty videos and logs, with the records of having been curated into `clips` clips each."""

    def write_record(source: Source) -> None:
        rng = np.random.default_rng(int(digest(source.video.name), 16))
        paths = rng.normal(0, settings.step, (clips, settings.frames, 3)).cumsum(1)
        times = rng.uniform(0.01, 0.05, (clips, settings.frames)).cumsum().reshape(clips, -1)
        shared = {"source": source.video.location, "height": settings.height, "step": settings.step}
        cut = [
            Clip(id=digest(source.video.name, at[0]), times=at, positions=path, **shared)
            for at, path in zip(times.tolist(), paths.tolist(), strict=True)
        ]
        record = SourceRecord(clips=cut).model_dump_json().encode()
        storage.write_bytes(record_location(dataset, source.stamp(settings)), record)

    names = [
        f"day-{number // 100:03d}/flight-{number:06d}.{kind}" for number in range(count) for kind in ("mp4", "tum")
    ]
    with ThreadPoolExecutor(_PARALLEL_WRITES) as pool:
        written = pool.map(lambda name: storage.write_bytes(storage.join(footage, name), b""), names)
        list(progress_bar("sources", len(names), "file", written))
        sources, _ = find_sources(footage, settings, skip=dataset)
        list(progress_bar("records", count, "source", pool.map(write_record, sources)))


def _register_champion(workspace: str, scratch: Path, name: str) -> registry.Version:
    config = scratch / CONFIG_FILE
    config.write_text(BundleConfig(base=BasePin(location=WAN_5B, hashes={})).model_dump_json())
    with tracked_run(workspace, "benchmark", "champion", {"step": "champion"}) as run:
        run.log_files(str(config), registry.BUNDLE_ARTIFACT)
    version = registry.add_version(workspace, name, str(scratch), run.id, {})
    registry.move_alias(workspace, version, "champion")
    return version
