"""What a bundle says about itself, and the limits on a request."""

import json
from typing import Annotated, Literal, Self

from pydantic import Field

from panoworld.errors import InputError
from panoworld.models.base import BasePin
from panoworld.models.settings import Architecture, Chunking, LightDecoderShape, Precision, Tuning
from panoworld.settings import FRAMES_PER_LATENT, ClipShape, Height, Settings

BUNDLE_FORMAT_VERSION = 1
CONFIG_FILE = "panoworld.json"
OWN_BASE = "base"
REGISTRY_SCHEME = "models:/"
MAX_FRAMES = 100_000
Share = Annotated[float, Field(ge=0, le=1)]
Pace = Literal["poses", "steady", "rescaled"]
"""`poses`: a frame for each pose. `steady`: the poses are waypoints, flown at one step a frame. `rescaled`: a frame for
each pose, with the path scaled to an average of one step a frame, for files whose unit of length is arbitrary."""


class Sampling(Settings):
    steps: int = Field(30, ge=1, le=1000)
    guidance: float = Field(5.0, ge=1, description="Classifier-free guidance on the prompt; 1 turns it off.")
    refine_boundary: bool = Field(True, description="Carry the photo's detail into the generated frames.")
    align_latents: bool = Field(False, description="Give each later clip's first frame the photo's latent statistics.")
    steadying: Share = Field(0.2, description="How far a causal model's chunks are drawn back to the photo's look.")
    light_decoder: bool = Field(False, description="Decode a causal model's videos as its streams are decoded.")


class SamplingChanges(Settings):
    """Whatever is unset takes the value that the model was saved with."""

    steps: int | None = Field(None, ge=1, le=1000)
    guidance: float | None = Field(None, ge=1)
    refine_boundary: bool | None = None
    align_latents: bool | None = None
    steadying: Share | None = None
    light_decoder: bool | None = None

    def applied_to(self, saved: Sampling) -> Sampling:
        return saved.model_copy(update=self.model_dump(include=set(Sampling.model_fields), exclude_none=True))


class AnchorRule(Settings):
    """Which past views GMA is given."""

    count: int = Field(4, ge=1)
    nearest: float = Field(0.2, ge=0, description="Metres from the clip's first frame.")
    farthest: float = Field(2.0, gt=0, description="In training. Generation recalls views up to twice as far.")


class ModelSettings(Settings):
    """What a recipe chooses for a model before any stage trains it."""

    clip: ClipShape = ClipShape()
    video_height: Height | None = Field(None, description="The default size of videos, if it is not the clips'.")
    architecture: Architecture = Architecture()
    sampling: Sampling = Sampling()
    anchors: AnchorRule = AnchorRule()


class BundleConfig(ModelSettings):
    format_version: int = BUNDLE_FORMAT_VERSION
    base: BasePin
    stages: tuple[str, ...] = ()
    """The training stages so far, in order."""
    causal: Chunking | None = None
    light_decoder: LightDecoderShape | None = None

    @property
    def chunk_frames(self) -> int:
        """How many frames are made at a time."""
        return FRAMES_PER_LATENT * self.causal.latents if self.causal else self.clip.frames - 1

    @property
    def default_height(self) -> int:
        return self.video_height or self.clip.height

    def in_effect(self, sampling: Sampling) -> Sampling:
        """With what this model cannot use turned off."""
        # The refiner takes the frames for panoramas that follow the path.
        refines = sampling.refine_boundary and "action" in self.stages and self.architecture.wrap != "off"
        aligns = sampling.align_latents and not self.causal
        return sampling.model_copy(update={"refine_boundary": refines, "align_latents": aligns})

    @classmethod
    def read(cls, data: bytes, bundle: str) -> Self:
        try:
            values = json.loads(data)
            newer = values["format_version"] > BUNDLE_FORMAT_VERSION
        except ValueError, KeyError, TypeError:
            raise InputError(f"{bundle}/{CONFIG_FILE}", "is damaged", "Copy the bundle again") from None
        if newer:
            raise InputError(bundle, f"has bundle format {values['format_version']}", "Upgrade PanoWorld to read it")
        return cls.parse(values, f"{bundle}/{CONFIG_FILE}")


class Placement(Settings):
    """Where and how a model is loaded."""

    device: Literal["cpu", "cuda"] = "cpu"
    precision: Precision = "fp32"
    tuning: Tuning = Tuning()
    base: str | None = Field(None, description="Another copy of the model's base, for when that has moved.")


def not_a_bundle(location: str) -> InputError:
    return InputError(location, f"holds no {CONFIG_FILE}", "Name the `model` location that a run printed")


def check_height(height: int, token_side: int, subject: str) -> None:
    if height <= 0 or height % token_side:
        below = max(height // token_side, 1) * token_side
        fix = f"Use {below} or {below + token_side}"
        raise InputError(subject, f"{height} is not a multiple of this model's {token_side}-pixel tokens", fix)
