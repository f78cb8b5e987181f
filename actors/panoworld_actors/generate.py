"""One video from files, in this process."""

import functools
from typing import TYPE_CHECKING, Any, Self

from pydantic import Field, model_validator

from panoworld import storage
from panoworld.errors import InputError
from panoworld.generation.flight_plan import Pace, plan_flight
from panoworld.generation.outputs import write_outputs
from panoworld.generation.settings import Placement, SamplingChanges
from panoworld.geometry.paths import PATH_NAMES
from panoworld.media.images import read_panorama
from panoworld.media.layouts import Layout
from panoworld.media.pose_logs.settings import LogSettings
from panoworld.progress import progress_bar
from panoworld.settings import Height, Seed, Settings
from panoworld_actors.bundles import read_config

if TYPE_CHECKING:
    from panoworld.generation.pipeline import PanoWorldPipeline


class GenerationSettings(Placement, SamplingChanges):
    height: Height | None = None
    negative_prompt: str = ""
    layout: Layout = "auto"
    log: LogSettings = LogSettings()


class VideoRequest(Settings):
    image: str = Field(min_length=1)
    out: str
    trajectory: str = "forward"
    pace: Pace = "poses"
    frames: int | None = None
    seed: Seed = 0
    prompt: str = ""
    poses: str | None = Field(None, description="Where to write each frame's pose, as TUM.")
    flat: str | None = Field(None, description="Where to write an ordinary video of what the camera faces.")

    @model_validator(mode="after")
    def _videos_are_mp4(self) -> Self:
        for video in (self.out, self.flat):
            if video is not None and not video.lower().endswith(".mp4"):
                raise ValueError(f"{video} does not end in .mp4")
        return self

    @property
    def inputs(self) -> dict[str, str]:
        is_named = self.trajectory.lower() in PATH_NAMES
        return {"image": self.image} | ({} if is_named else {"trajectory": self.trajectory})

    @property
    def outputs(self) -> dict[str, str]:
        return self.model_dump(include={"out", "poses", "flat"}, exclude_none=True)


def check_outputs(requests: list[VideoRequest]) -> None:
    """No output may take the place of an input or of another output."""
    taken = {storage.absolute(location) for request in requests for location in request.inputs.values()}
    for location in (storage.absolute(location) for request in requests for location in request.outputs.values()):
        if location in taken:
            raise InputError(location, "would be written over, being also an input or another output", "Rename it")
        taken.add(location)


class VideoMaker:
    def __init__(self, model: str, settings: GenerationSettings) -> None:
        self._model, self._settings, self._config = model, settings, read_config(model)

    @functools.cached_property
    def pipeline(self) -> "PanoWorldPipeline":
        """Loaded late, so that bad input is refused before the seconds that this takes."""
        from panoworld.generation.pipeline import PanoWorldPipeline

        settings = self._settings
        return PanoWorldPipeline.from_pretrained(
            self._model, settings.base, settings.device, settings.precision, settings.tuning
        )

    def make(self, request: VideoRequest, show_progress: bool = True) -> dict[str, Any]:
        check_outputs([request])
        settings, height = self._settings, self._settings.height or self._config.default_height
        plan = plan_flight(request.trajectory, request.frames, self._config.clip, log=settings.log, pace=request.pace)
        first = read_panorama(request.image, height, settings.layout)
        sampling = settings.applied_to(self._config.sampling)
        flown = self.pipeline.fly(first, plan, request.prompt, settings.negative_prompt, sampling, request.seed)
        files = {key.replace("out", "video"): storage.absolute(place) for key, place in request.outputs.items()}
        write_outputs(progress_bar("generate", len(plan), "frame", flown) if show_progress else flown, plan, **files)
        return {**files, "frames": len(plan), "height": height, "width": 2 * height}
