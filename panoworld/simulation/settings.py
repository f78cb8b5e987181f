"""What to simulate."""

from pydantic import Field

from panoworld.settings import ClipShape, Seed, Split

SIMULATOR_VERSION = 2
"""Part of every clip's id. Raise it when the same settings would give other pixels."""


class SimulationSettings(ClipShape):
    clips: int = Field(16, ge=1)
    seed: Seed = 0
    split: Split = "train"
