"""Steps that judge a model and register it."""

from collections.abc import Mapping
from typing import Any, ClassVar

from pydantic import Field

from panoworld import storage
from panoworld.evaluation.settings import EvaluationSettings
from panoworld_actors.tracking import tracking_uri
from panoworld_workflows.steps.step import Context, Name, Result, Step


class Evaluate(Step, EvaluationSettings):
    MAKES = "report"
    READS: ClassVar[Mapping[str, str]] = {"model": "model", "dataset": "dataset"}

    model: str
    dataset: str

    def run(self, context: Context) -> Result:
        from panoworld_actors.evaluate import evaluate

        model, dataset = context.results[self.model]["model"], context.results[self.dataset]["dataset"]
        folder = storage.join(context.folder, "evaluation")
        result = evaluate(model, dataset, folder, self.part(EvaluationSettings), context.profile)
        context.run.log_metrics(0, result["metrics"])
        context.run.log_files(folder)
        return result


class Register(Step):
    MAKES = "registered"
    READS: ClassVar[Mapping[str, str]] = {"model": "model"}

    model: str
    name: Name
    alias: str = Field("candidate", pattern=r"^[\w-]+$")

    def outside_state(self, workspace: str) -> Any:
        return tracking_uri(workspace)

    def run(self, context: Context) -> Result:
        from panoworld_actors.registry import BUNDLE_ARTIFACT, register

        made = context.results[self.model]
        context.run.log_files(made["model"], BUNDLE_ARTIFACT)
        tags = {"recipe": context.recipe, "location": made["model"], "datasets": " ".join(made.get("datasets", []))}
        return {"registered": register(context.workspace, self.name, self.alias, context.run.id, tags)}
