"""What to evaluate."""

from pydantic import Field

from panoworld.settings import Seed, Settings


class EvaluationSettings(Settings):
    clips: int = Field(90, ge=1, description="The most test clips to score.")
    captions: bool = Field(True, description="Prompt with each clip's caption.")
    seed: Seed = 0
