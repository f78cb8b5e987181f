"""The step that caches a model's training windows."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

from pydantic import Field, field_validator

from panoworld import storage
from panoworld.training.settings import WindowSettings
from panoworld_workflows.steps.step import Context, Result, Step


class Encode(Step, WindowSettings):
    MAKES = "windows"
    READS: ClassVar[Mapping[str, str]] = {"model": "model", "datasets": "dataset"}

    model: str
    datasets: dict[str, Annotated[int, Field(ge=0, le=1000)]] = Field(description="Each with its weight in the mix.")

    @field_validator("datasets")
    @classmethod
    def _without_zeros(cls, weights: dict[str, int]) -> dict[str, int]:
        if not any(weights.values()):
            raise ValueError("no dataset has a weight above 0")
        return {name: weight for name, weight in weights.items() if weight}

    def own_settings(self) -> dict[str, Any]:
        return super().own_settings() | {"weights": list(self.datasets.values())}

    def still_holds(self, result: Result, workspace: str) -> bool:
        from panoworld_actors.encode import is_cached

        return super().still_holds(result, workspace) and is_cached(result["windows"])

    def run(self, context: Context) -> Result:
        from panoworld_actors.encode import encode

        datasets = {context.results[name]["dataset"]: weight for name, weight in self.datasets.items()}
        cache, index = storage.join(context.workspace, "cache"), storage.join(context.folder, "windows.parquet")
        model = context.results[self.model]["model"]
        counts = encode(model, datasets, cache, index, self.part(WindowSettings), context.profile)
        return {"windows": index, "datasets": list(datasets), "counts": counts}
