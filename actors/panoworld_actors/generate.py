"""One video from files, in this process."""

import functools
from typing import TYPE_CHECKING, Any

from panoworld import storage
from panoworld.generation.flight_plan import plan_flight
from panoworld.generation.outputs import write_outputs
from panoworld.imports import heavy_imports
from panoworld.media.images import read_panorama
from panoworld.progress import progress_bar
from panoworld_actors.bundles import read_config
from panoworld_actors.video_requests import GenerationSettings, VideoRequest, check_outputs

if TYPE_CHECKING:
    from panoworld.generation.pipeline import PanoWorldPipeline


class VideoMaker:
    def __init__(self, model: str, settings: GenerationSettings) -> None:
        self._model, self._settings, self._config = model, settings, read_config(model)

    @functools.cached_property
    def pipeline(self) -> PanoWorldPipeline:
        """Loaded late, so that bad input is refused before the seconds that this takes."""
        with heavy_imports():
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
