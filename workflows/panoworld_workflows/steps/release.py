"""Steps that judge a model and register it."""

from collections.abc import Mapping
from typing import Any, ClassVar

from pydantic import Field

from panoworld import storage
from panoworld.evaluation.settings import EvaluationSettings, ReferenceSettings
from panoworld_actors.tracking import tracking_uri
from panoworld_workflows.steps.step import Context, Name, Result, Step


class FitReferences(Step, ReferenceSettings):
    MAKES = "references"
    READS: ClassVar[Mapping[str, str]] = {"dataset": "dataset"}

    dataset: str

    def run(self, context: Context) -> Result:
        from panoworld_actors.references import fit_references

        location = storage.join(context.folder, "references.safetensors")
        fit_references(context.results[self.dataset]["dataset"], None, location, self.part(ReferenceSettings))
        return {"references": location}


class Evaluate(Step, EvaluationSettings):
    MAKES = "report"
    READS: ClassVar[Mapping[str, str]] = {"model": "model", "dataset": "dataset", "references": "references"}

    model: str
    dataset: str
    references: str | None = None

    def still_holds(self, result: Result, workspace: str) -> bool:
        # An extractor that was named but did not load is tried again.
        return super().still_holds(result, workspace) and not any(
            getattr(self, name) for name in result["not_computed"]
        )

    def run(self, context: Context) -> Result:
        from panoworld_actors.evaluate import Evaluation

        inputs = {field: context.results[names[0]][field] for field, names in self.upstream().items() if names}
        folder, settings = storage.join(context.folder, "evaluation"), self.part(EvaluationSettings)
        result = Evaluation(folder=folder, settings=settings, profile=context.profile, **inputs).run(context.run)
        return {key: value for key, value in result.items() if key not in inputs}


class Register(Step):
    MAKES = "registered"
    READS: ClassVar[Mapping[str, str]] = {"model": "model"}

    model: str
    name: Name
    alias: str = Field("candidate", pattern=r"^[\w-]+$")

    def outside_state(self, workspace: str) -> Any:
        return tracking_uri(workspace)

    def still_holds(self, result: Result, workspace: str) -> bool:
        from panoworld_actors.registry import alias_points_at

        return alias_points_at(workspace, self.name, self.alias, result["model"])

    def run(self, context: Context) -> Result:
        from panoworld_actors.registry import BUNDLE_ARTIFACT, register

        made = context.results[self.model]
        context.run.log_files(made["model"], BUNDLE_ARTIFACT)
        tags = {"recipe": context.recipe, "datasets": " ".join(made.get("datasets", []))}
        version = register(context.workspace, self.name, self.alias, made["model"], context.run.id, tags)
        return {"registered": version, "model": made["model"]}
