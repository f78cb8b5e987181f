"""Scoring a model on a dataset's test clips, as a Ray Data job."""

import functools
from collections.abc import Callable
from typing import Any

from panoworld import storage
from panoworld.clips import Clip
from panoworld.errors import InputError
from panoworld.evaluation.report import ScoredClip, render_report, score_clip
from panoworld.evaluation.settings import EvaluationSettings
from panoworld.evaluation.steering import steer, summarise
from panoworld.media.video import write_video
from panoworld.settings import ClipShape
from panoworld_actors.bundles import read_config
from panoworld_actors.cluster import ClusterProfile
from panoworld_actors.datasets import clips_for_model, read_frames
from panoworld_actors.jobs import map_items_with_model
from panoworld_actors.resources import model_options

_ILLUSTRATED_CLIPS = 8


def evaluate(
    model: str, dataset: str, folder: str, settings: EvaluationSettings, profile: ClusterProfile
) -> dict[str, Any]:
    """Write a report and the first clip's generated video into `folder`."""
    shape = read_config(model).clip
    shape = shape.model_copy(update={"frames": settings.frames or shape.frames})
    root, clips = clips_for_model(dataset, shape, "test")
    clips = sorted((clip for clip in clips if clip.positions), key=lambda clip: clip.id)[: settings.clips]
    if not clips:
        raise InputError(dataset, "has no test clips with poses", "Add pose logs to the test flights")
    video, report = storage.join(folder, "flight.mp4"), storage.join(folder, "report.html")
    load = functools.partial(_load_scorer, model, root, video, shape, settings, profile)
    items = list(enumerate(clips))
    scored = map_items_with_model(load, items, "evaluate", "clip", profile.workers, **model_options(profile))
    in_order = sorted(scored, key=lambda clip: clip.id)
    metrics = summarise([clip.scores for clip in in_order])
    storage.write_bytes(report, render_report(model, dataset, metrics, in_order).encode())
    return {"report": report, "video": video, "metrics": metrics}


def _load_scorer(
    model: str, root: str, video: str, shape: ClipShape, settings: EvaluationSettings, profile: ClusterProfile
) -> Callable[[tuple[int, Clip]], ScoredClip]:
    from panoworld.generation.pipeline import PanoWorldPipeline

    pipeline = PanoWorldPipeline.from_pretrained(model, None, profile.device, profile.precision)
    sampling = settings.applied_to(pipeline.config.sampling)

    def score(item: tuple[int, Clip]) -> ScoredClip:
        number, clip = item
        truth, positions = read_frames(root, clip, shape.height)[: shape.frames], clip.local_positions()
        assert positions is not None
        prompt = clip.caption if settings.captions else ""
        fly = functools.partial(pipeline.fly, prompt=prompt, sampling=sampling, generator=settings.seed + number)
        steered = steer(fly, truth, positions[: shape.frames])
        if number == 0:
            write_video(video, steered.generated)
        return score_clip(clip, steered, illustrate=number < _ILLUSTRATED_CLIPS)

    return score
