"""What to evaluate."""

from typing import Literal

from pydantic import Field

from panoworld.generation.settings import SamplingChanges
from panoworld.settings import ClipFrames, ClipShape, Seed, Settings

Variant = Literal[
    "repeat", "reversed", "no_dprc", "no_gma", "random_memory", "replicated", "aligned", "refined_aligned"
]
ABLATIONS: tuple[Variant, ...] = ("no_dprc", "no_gma", "random_memory")


class ExtractorSettings(Settings):
    """Each is a hub name, a local path or an s3:// URI. Without one, its metrics are not computed."""

    fid_model: str | None = Field("timm/inception_v3.tv_in1k", description="A timm model.")
    fvd_model: str | None = Field(None, description="I3D, as saved by torch.export.")
    qalign_model: str | None = Field(None, description="A transformers vision-language model.")


class EvaluationSettings(SamplingChanges, ExtractorSettings):
    clips: int = Field(90, ge=1, description="The most test clips to score.")
    frames: ClipFrames | None = Field(None, description="Score only this many of each clip's frames.")
    captions: bool = Field(True, description="Prompt with each clip's caption.")
    compare: tuple[Variant, ...] = ("repeat", "reversed")
    seed: Seed = 0
    videos_as: ClipShape | None = Field(None, description="Score given videos as a model with these clips would be.")


class ReferenceSettings(Settings):
    """How FAED's autoencoder and NIQE's statistics are fitted."""

    frames: int = Field(512, ge=8, le=4096, description="Frames to fit them to.")
    updates: int = Field(300, ge=1)
    seed: Seed = 0
