"""What is asked of `generate`. It is all checked before a model or Ray is loaded."""

from typing import Self

from pydantic import Field, PositiveInt, model_validator

from panoworld import storage
from panoworld.errors import InputError
from panoworld.generation.settings import Pace, Placement, SamplingChanges
from panoworld.geometry.paths import PATH_NAMES
from panoworld.media.layout_names import Layout
from panoworld.media.log_settings import LogSettings
from panoworld.settings import Height, Seed, Settings


class GenerationSettings(Placement, SamplingChanges):
    height: Height | None = None
    negative_prompt: str = ""
    layout: Layout = "auto"
    log: LogSettings = LogSettings()


class BatchSettings(GenerationSettings):
    workers: PositiveInt = 2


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
