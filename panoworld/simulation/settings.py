"""What to simulate."""

from collections.abc import Mapping
from typing import Any, Literal, Self, get_args

from pydantic import Field, model_validator

from panoworld.settings import ClipShape, Seed, Split

SIMULATOR_VERSION = 2
"""Part of every clip's id. Raise it when the same settings would give other pixels."""

Environment = Literal["town", "forest", "canyon", "harbour", "desert", "farmland", "snow", "industrial"]
TimeOfDay = Literal["dawn", "morning", "noon", "afternoon", "sunset", "overcast"]
PathMode = Literal["level", "climbing", "returning"]
ENVIRONMENTS: tuple[Environment, ...] = get_args(Environment)
PATH_MODES: tuple[PathMode, ...] = get_args(PathMode)
BENCHMARK_CLIPS = 90
LONGEST_PLANNED_FLIGHT = 200.0
MOST_RAY_ROWS = 4096
_BENCHMARK = {"clips": BENCHMARK_CLIPS, "split": "test", "seed": 0, "paths": "auto"}


class SimulationSettings(ClipShape):
    clips: int = Field(16, ge=1)
    seed: Seed = 0
    split: Split = "train"
    environment: Literal["plain", "all"] | Environment = Field("plain", description="`all` takes the eight in turn.")
    scene: str | None = Field(None, min_length=1, description="In place of `environment`: a .glb or .gltf file.")
    time_of_day: Literal["any"] | TimeOfDay = "any"
    sky: str | None = Field(None, min_length=1, description="In place of `time_of_day`: an .exr or .hdr panorama.")
    paths: Literal["auto", "manoeuvres"] | PathMode = Field(
        "auto", description="`auto` is `manoeuvres` in plain scenes, and elsewhere any of the planner's three modes."
    )
    vertical_share: float = Field(0.15, ge=0, le=1, description="Of `manoeuvres`, those straight up or down.")
    benchmark: bool = Field(False, strict=True, description="The fixed test sequences, on scenes that no seed gives.")
    samples: int = Field(2, ge=1, le=4, description="Rays along each side of a pixel.")
    depth: bool = Field(False, description="Store each clip's depth beside its video.")

    @property
    def plain(self) -> bool:
        return self.environment == "plain" and self.scene is None

    @model_validator(mode="before")
    @classmethod
    def _benchmark_defaults(cls, values: Any) -> Any:
        return {**_BENCHMARK, **values} if isinstance(values, Mapping) and values.get("benchmark") is True else values

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.scene and self.environment != "plain":
            raise ValueError("give `scene` or `environment`, not both")
        if self.sky and self.time_of_day != "any":
            raise ValueError("give `sky` or `time_of_day`, not both")
        for key, value in _BENCHMARK.items() if self.benchmark else ():
            if getattr(self, key) != value:
                raise ValueError(f"the benchmark fixes `{key}` at {value}")
        if self.height * self.samples > MOST_RAY_ROWS:
            raise ValueError(f"height × samples is over the limit of {MOST_RAY_ROWS}")
        planned = not self.plain or self.paths in PATH_MODES
        if planned and (length := (self.frames - 1) * self.step) > LONGEST_PLANNED_FLIGHT:
            raise ValueError(f"frames × step is {length:g} m, over the planner's limit of {LONGEST_PLANNED_FLIGHT:g} m")
        return self
