"""The step that starts a model."""

import functools
from collections.abc import Mapping
from typing import Any, ClassVar, Self

from pydantic import Field, model_validator

from panoworld import storage
from panoworld.generation.settings import ModelSettings, check_height
from panoworld.models.base import is_hub_name
from panoworld.models.settings import SmallBase
from panoworld.models.shapes import WanShape
from panoworld_actors.bundles import with_defaults
from panoworld_actors.cluster import ClusterProfile
from panoworld_workflows.steps.step import Context, Result, Step

_checkpoint_shape = functools.cache(WanShape.of_checkpoint)
_GENERATION_DEFAULTS = {"sampling", "video_height"}
"""A base's settings that no weight depends on."""


class MakesModel(Step):
    MAKES = "model"

    def base(self, steps: Mapping[str, Step]) -> Base:
        raise NotImplementedError

    def handed_on(self, result: Result, steps: Mapping[str, Step]) -> Result:
        return result | {"model": with_defaults(result["model"], self.base(steps).generation_defaults)}


class Base(MakesModel, ModelSettings):
    READS: ClassVar[Mapping[str, str]] = {"datasets": "dataset"}

    pretrained: str | None = Field(None, description="A Wan checkpoint: a hub name, a folder or an s3:// URI.")
    small: SmallBase | None = Field(None, description="In place of `pretrained`: the size of a new base.")
    datasets: list[str] = Field([], description="What a new base's codec is fitted to.")

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if bool(self.pretrained) == bool(self.small) or bool(self.small) != bool(self.datasets):
            raise ValueError("give `pretrained`, or else `small` with `datasets`")
        return self

    @property
    def shape(self) -> WanShape:
        return WanShape.of_small(self.small) if self.small else _checkpoint_shape(self.pretrained)

    @property
    def generation_defaults(self) -> dict[str, Any]:
        return self.model_dump(mode="json", include=_GENERATION_DEFAULTS)

    def base(self, steps: Mapping[str, Step]) -> Base:
        return self

    def own_settings(self) -> dict[str, Any]:
        return {key: value for key, value in super().own_settings().items() if key not in _GENERATION_DEFAULTS}

    def check(self, name: str, steps: Mapping[str, Step], profile: ClusterProfile) -> None:
        check_height(self.clip.height, self.shape.token_side, "clip.height")

    def outside_state(self, workspace: str) -> Any:
        if self.pretrained is None or is_hub_name(self.pretrained):
            return None
        return storage.list_objects(storage.absolute(self.pretrained))

    def run(self, context: Context) -> Result:
        from panoworld_actors.bases import start_from_pretrained, start_from_scratch

        model, settings = storage.join(context.folder, "model"), self.part(ModelSettings)
        if self.small:
            start_from_scratch(
                model, settings, self.small, [context.results[name]["dataset"] for name in self.datasets]
            )
        elif self.pretrained:
            base = self.pretrained if is_hub_name(self.pretrained) else storage.absolute(self.pretrained)
            start_from_pretrained(model, settings, base)
        return {"model": model}
