"""One video from files, in this process."""

from typing import Any

from panoworld import storage
from panoworld.errors import InputError
from panoworld.generation.flight_plan import plan_flight
from panoworld.generation.settings import Placement, SamplingChanges
from panoworld.media.images import read_panorama
from panoworld.media.layouts import Layout
from panoworld.media.pose_logs.settings import LogSettings
from panoworld.media.video import write_video
from panoworld.progress import progress_bar
from panoworld.settings import Height
from panoworld_actors.bundles import read_config


class GenerationSettings(Placement, SamplingChanges):
    height: Height | None = None
    negative_prompt: str = ""
    layout: Layout = "auto"
    log: LogSettings = LogSettings()


def generate_video(
    model: str,
    image: str,
    trajectory: str,
    out: str,
    frames: int | None,
    seed: int,
    prompt: str,
    settings: GenerationSettings,
) -> dict[str, Any]:
    if not out.lower().endswith(".mp4"):
        raise InputError(out, "does not end in .mp4", "Name an MP4 file")
    out, config = storage.absolute(out), read_config(model)
    height = settings.height or config.default_height
    sampling = settings.applied_to(config.sampling)
    plan = plan_flight(trajectory, frames, config.clip, log=settings.log)
    first = read_panorama(image, height, settings.layout)

    # Only now, so that bad input is refused before the seconds that this import takes.
    from panoworld.generation.pipeline import PanoWorldPipeline

    pipeline = PanoWorldPipeline.from_pretrained(model, settings.base, settings.device, settings.precision)
    flown = pipeline.fly(first, plan, prompt, settings.negative_prompt, sampling, seed)
    count = write_video(out, progress_bar("generate", len(plan), "frame", flown))
    return {"video": out, "frames": count, "height": height, "width": 2 * height}
