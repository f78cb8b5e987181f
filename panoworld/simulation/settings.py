"""What to simulate."""

from pydantic import Field

from panoworld.settings import ClipShape, Seed, Split


class SimulationSettings(ClipShape):
    clips: int = Field(16, ge=1)
    seed: Seed = 0
    split: Split = "train"
