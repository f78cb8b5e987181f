"""The Ray Data stages that turn sources into clips: survey, scan, plan and render.

Only the scan decodes source video, a segment to a task. It leaves a small copy of each frame under DATASET/scratch,
from which the clips are rendered once the whole flight has been planned.
"""

import functools
import re
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import cv2

from panoworld import storage
from panoworld.curation.cutting import ClipPlan
from panoworld.curation.planning import SourcePlan, plan_source
from panoworld.curation.records import Problem, SourceRecord
from panoworld.curation.rendering import render_clip, render_previews
from panoworld.curation.scan import Scan, join_scans, scan_segment
from panoworld.curation.settings import CurationSettings
from panoworld.curation.sources import Source
from panoworld.curation.survey import Survey, survey_source
from panoworld.errors import InputError
from panoworld.media.video import encode_video
from panoworld_actors.datasets import clip_media
from panoworld_actors.jobs import map_items
from panoworld_actors.runtime import cluster_cpus

_REFUSED = re.compile("Permission denied|ACCESS_DENIED|INVALID_OBJECT_STATE")
_SEGMENTS_PER_CPU = 32
"""Sources are taken in waves of about this size, which bounds the scratch space and the work lost to a crash."""


@dataclass(frozen=True)
class Failure:
    problem: Problem
    lasting: bool
    """Whether the same files would fail again. A file that may not be read, for one, might not."""


def survey_sources(sources: Sequence[Source], settings: CurationSettings) -> list[Survey | Failure]:
    calls = [(source, functools.partial(survey_source, source, settings)) for source in sources]
    return _run_all(calls, "survey", "video")


def curate_sources(
    sources: Sequence[Source], root: str, settings: CurationSettings
) -> Iterator[tuple[Source, SourceRecord | Failure]]:
    """Each source with its outcome, as soon as its clips are stored."""
    if not sources:
        return
    waves: list[list[tuple[Source, Survey]]] = [[]]
    segments = 0
    calls = [(source, functools.partial(_survey_and_hash, source, settings)) for source in sources]
    for listed, outcome in zip(sources, _run_all(calls, "survey", "video"), strict=True):
        if isinstance(outcome, Failure):
            yield listed, outcome
            continue
        source, survey = outcome
        if segments >= _SEGMENTS_PER_CPU * cluster_cpus():
            waves.append([])
            segments = 0
        waves[-1].append((source, survey))
        segments += len(survey.footage.segments)
    for wave in waves:
        scratch = storage.join(root, "scratch", uuid.uuid4().hex)
        try:
            outcomes = _curate_wave(wave, root, scratch, settings)
        finally:
            if wave and storage.exists(scratch):
                storage.delete_folder(scratch)
        yield from ((source, outcomes[index]) for index, (source, _) in enumerate(wave))


def _survey_and_hash(source: Source, settings: CurationSettings) -> tuple[Source, Survey]:
    survey = survey_source(source, settings)  # first, so that what it refuses is never read whole
    return source.hashed(), survey


def _curate_wave(
    wave: list[tuple[Source, Survey]], root: str, scratch: str, settings: CurationSettings
) -> dict[int, SourceRecord | Failure]:
    sources = [source for source, _ in wave]
    folders = [storage.join(scratch, str(index)) for index in range(len(wave))]
    outcomes: dict[int, SourceRecord | Failure] = {}

    def run(label: str, unit: str, calls: dict[int, list[Callable[[], Any]]]) -> dict[int, list[Any]]:
        """The results for each source whose calls all succeeded."""
        flat = [(index, call) for index in calls for call in calls[index]]
        results = defaultdict(list)
        for (index, _), result in zip(
            flat, _run_all([(sources[i], call) for i, call in flat], label, unit), strict=True
        ):
            results[index].append(result)
            if isinstance(result, Failure):
                outcomes.setdefault(index, result)
        return {index: results[index] for index in calls if index not in outcomes}

    scanning: dict[int, list[Callable[[], Any]]] = {
        index: [
            functools.partial(scan_segment, source, survey.footage, number, settings.height, folders[index])
            for number in range(len(survey.footage.segments))
        ]
        for index, (source, survey) in enumerate(wave)
    }
    scans = run("scan", "segment", scanning)
    plans = run("plan", "video", {i: [functools.partial(_plan, sources[i], scans[i], settings)] for i in scans})
    rendering: dict[int, list[Callable[[], Any]]] = {
        index: [functools.partial(_render, clip, root, folders[index], clip is plan.clips[0]) for clip in plan.clips]
        for index, (plan,) in plans.items()
    }
    for index, previews in run("render", "clip", rendering).items():
        outcomes[index] = plans[index][0].record.model_copy(update={"previews": next(iter(previews), [])})
    return outcomes


def _plan(source: Source, segments: list[tuple[Scan, Problem | None]], settings: CurationSettings) -> SourcePlan:
    problems = [problem for _, problem in segments if problem]
    return plan_source(source, join_scans([scan for scan, _ in segments]), settings, problems)


def _render(plan: ClipPlan, root: str, scratch: str, with_previews: bool) -> list[str]:
    media = clip_media(root, plan.clip.id)
    if not storage.exists(media):
        encode_video(media, (planes.to_frame() for planes in render_clip(plan, scratch)))
    return render_previews(plan, scratch) if with_previews else []


def _run_all[Result](
    calls: Sequence[tuple[Source, Callable[[], Result]]], label: str, unit: str
) -> list[Result | Failure]:
    """The calls' results in order. One source's failure is a result like any other, and stops nothing."""
    items = [(place, source.video.location, call) for place, (source, call) in enumerate(calls)]
    results = dict(map_items(_attempt, items, label, unit))
    return [results[place] for place in range(len(calls))]


def _attempt(item: tuple[int, str, Callable[[], Any]]) -> tuple[int, Any]:
    place, subject, call = item
    cv2.setNumThreads(1)  # a task has one core
    try:
        return place, call()
    except InputError as error:
        return place, Failure(Problem.of(error), lasting=True)
    except Exception as error:
        if isinstance(error, OSError) and not _REFUSED.search(str(error)):
            raise  # storage is away or full, which says nothing about this source
        cause = f"could not be curated ({type(error).__name__}: {error})"
        return place, Failure(Problem(subject=subject, cause=cause, fix="Run the command again to retry it"), False)
