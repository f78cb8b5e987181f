"""A short video from a model that a stage has just trained."""

import functools

from panoworld.imports import heavy_imports
from panoworld.media.video import write_video
from panoworld_actors.cluster import ClusterProfile
from panoworld_actors.datasets import as_clips, open_dataset, read_frames
from panoworld_actors.jobs import run_once
from panoworld_actors.resources import model_options


def write_sample(model: str, dataset: str, video: str, profile: ClusterProfile) -> None:
    """Fly forward from the first frame of a clip: a test clip, if the dataset has one."""
    run_once(functools.partial(_write, model, dataset, video, profile), **model_options(profile))


def _write(model: str, dataset: str, video: str, profile: ClusterProfile) -> None:
    with heavy_imports():
        from panoworld.generation.flight_plan import plan_flight
        from panoworld.generation.pipeline import PanoWorldPipeline

    pipeline = PanoWorldPipeline.from_pretrained(model, None, profile.device, profile.precision)
    version, shape = open_dataset(dataset), pipeline.config.clip
    clip = next(as_clips(version.index("test") or version.index()))
    first = read_frames(version.root, clip.id, shape.height)[0]
    write_video(video, pipeline.fly(first, plan_flight("forward", None, shape), clip.caption, generator=0))
