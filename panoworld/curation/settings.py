"""What to curate, and what a user can declare about a flight."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveInt, ValidationInfo, field_validator, model_validator

from panoworld.media.layout_names import Layout
from panoworld.media.log_settings import LogSettings
from panoworld.settings import ClipFrames, ClipShape, Settings, Split

Share = Annotated[float, Field(ge=0, le=1)]
Stabilisation = Literal["none", "levelled", "locked"]


class Mount(Settings):
    """How the camera is turned from the body that the log describes: degrees about z, then y, then x."""

    yaw: float = 0.0
    pitch: float = 0.0
    roll: float = 0.0


class FlightSettings(Settings):
    """The keys of flight.yaml."""

    log: LogSettings = LogSettings()
    log_suffix: str | None = Field(None, description="Which file beside the video is its log, or `none`.")
    offset: float | None = Field(None, description="What the log's clock reads at the video's first frame.")
    mount: Mount = Mount()
    mask: str | list[tuple[Share, Share, Share, Share]] = Field(
        [], description="What turns with the camera: an image that is white there, or left, top, right, bottom boxes."
    )
    layout: Layout = "auto"
    stabilisation: Stabilisation | Literal["auto"] = "auto"
    camera: str = Field(
        "panorama_original", coerce_numbers_to_str=True, description="Picks one of several series of pictures by name."
    )
    split: Split | None = None
    caption: str = ""

    @field_validator("log", "mount", "mask", "caption", "layout", "stabilisation", "camera", "split", mode="before")
    @classmethod
    def _as_typed(cls, value: Any, field: ValidationInfo) -> Any:
        """A key with nothing after it takes its default, and a choice may be in any letter case."""
        if value is None:
            return cls.model_fields[str(field.field_name)].default
        is_choice = field.field_name not in ("mask", "caption")
        return value.lower() if is_choice and isinstance(value, str) else value

    @model_validator(mode="after")
    def _boxes_have_area(self) -> Self:
        if isinstance(self.mask, list) and any(box[0] >= box[2] or box[1] >= box[3] for box in self.mask):
            raise ValueError("a mask box is [left, top, right, bottom], with left < right and top < bottom")
        return self


class Filters(Settings):
    scheme: Literal["none", "exposure", "dual"] = "exposure"
    min_mean: float = Field(30, ge=0, le=255)
    min_deviation: float = Field(20, ge=0, le=255)
    max_blown: Share = 0.4
    min_quality: Share = Field(0.5, description="The dual scheme's lowest score.")


class Captioner(Settings):
    """The vision-language model that writes captions and, for the dual scheme, scores quality."""

    model: str | None = Field(None, description="A Hugging Face name or a folder.")
    captions: bool = True
    frames: PositiveInt = 21
    scored_frames: PositiveInt = 3
    max_tokens: PositiveInt = 120
    workers: PositiveInt = 1
    gpus: float = Field(0, ge=0, le=1, description="For each worker.")


class CurationSettings(FlightSettings, ClipShape):
    """Flight keys that are given here override every flight.yaml."""

    long_frames: ClipFrames | None = Field(None, description="Also cut posed clips this long, for memory training.")
    stride: PositiveInt | None = Field(None, description="Frames between clips' starts. Unset, clips do not overlap.")
    unposed_fps: float = Field(30, gt=0, description="Footage without a log is thinned to about this rate.")
    test_fraction: Share = 0.1
    filters: Filters = Filters()
    captioner: Captioner = Captioner()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.long_frames is not None and self.long_frames < self.frames:
            raise ValueError(f"long_frames ({self.long_frames}) is below frames ({self.frames})")
        if self.filters.scheme == "dual" and self.captioner.model is None:
            raise ValueError("the dual scheme scores frames with a vision-language model: set captioner.model")
        return self
