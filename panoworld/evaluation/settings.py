"""What to evaluate."""

from pydantic import Field

from panoworld.generation.settings import SamplingChanges
from panoworld.settings import ClipFrames, Seed


class EvaluationSettings(SamplingChanges):
    clips: int = Field(90, ge=1, description="The most test clips to score.")
    frames: ClipFrames | None = Field(None, description="The flights' length, if it is not the model's clip length.")
    captions: bool = Field(True, description="Prompt with each clip's caption.")
    seed: Seed = 0
