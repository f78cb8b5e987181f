"""Steps that judge a model and register it."""

import json
import re
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

from pydantic import AfterValidator, Field

from panoworld import storage
from panoworld.errors import InputError
from panoworld.evaluation.settings import EvaluationSettings, ReferenceSettings
from panoworld.redaction import redact
from panoworld.training.settings import DISTILLING_STAGES
from panoworld_actors import registry
from panoworld_actors.cluster import ClusterProfile
from panoworld_actors.tracking import tracking_uri
from panoworld_workflows.steps.step import Context, Name, Result, Step, ancestors
from panoworld_workflows.steps.training import base_of, stages_of


def _not_reserved(alias: str) -> str:
    if re.fullmatch(r"latest|v\d+", alias, re.IGNORECASE):
        raise ValueError(f"MLflow reserves the alias {alias!r}")
    return alias


Alias = Annotated[str, Field(pattern=r"^[\w-]+$"), AfterValidator(_not_reserved)]
_SETTINGS_ARTIFACT = "settings.json"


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
    DESCRIBES_MODEL = True
    READS: ClassVar[Mapping[str, str]] = {"model": "model", "dataset": "dataset", "references": "references"}

    model: str
    dataset: str
    references: str | None = None

    def inherited_settings(self, steps: Mapping[str, Step]) -> dict[str, Any]:
        return base_of(self.model, steps).generation_defaults

    def run(self, context: Context) -> Result:
        from panoworld_actors.evaluate import Evaluation

        inputs = {field: context.results[names[0]][field] for field, names in self.upstream().items() if names}
        folder, settings = storage.join(context.folder, "evaluation"), self.part(EvaluationSettings)
        result = Evaluation(folder=folder, settings=settings, profile=context.profile, **inputs).run(context.run)
        not_loaded = [name for name in result["not_computed"] if getattr(self, name)]
        return {key: value for key, value in result.items() if key not in inputs} | {"missing": not_loaded}


class Registering(Step):
    MAKES = "registered"
    NEEDS_RAY = False
    DESCRIBES_MODEL = True

    model: str

    def inherited_settings(self, steps: Mapping[str, Step]) -> dict[str, Any]:
        return base_of(self.model, steps).generation_defaults

    def check(self, name: str, steps: Mapping[str, Step], profile: ClusterProfile) -> None:
        stages = [stage for stage in stages_of(self.model, steps) if stage != "decoder"]
        if "causal" in stages and stages[-1] not in DISTILLING_STAGES:
            cause = f"would release a student whose teacher has since changed, in the {stages[-1]} stage"
            raise InputError(f"step {name}", cause, "Distil it again after that, with a `dmd` stage")

    def outside_state(self, workspace: str) -> Any:
        return redact(tracking_uri(workspace))

    def add_version(self, context: Context, name: str, evaluation: str | None, **tags: str) -> registry.Version:
        """Register the model, with links to its datasets, settings, code and report."""
        made, chain = context.results[self.model], ancestors(self.model, context.steps)
        context.run.log_files(made["model"], registry.BUNDLE_ARTIFACT)
        settings = {step: context.steps[step].own_settings() | context.steps[step].upstream() for step in chain}
        context.run.log_json(_SETTINGS_ARTIFACT, settings)
        results = [context.results[step] for step in chain]
        tags |= {
            "recipe": context.recipe,
            "datasets": json.dumps(sorted({one["dataset"] for one in results if "dataset" in one}), ensure_ascii=False),
            "settings": f"runs:/{context.run.id}/{_SETTINGS_ARTIFACT}",
            "code": made.get("code", ""),
            "stamp": made.get("stamp", ""),
            "parent": next((result["parent"] for result in results if "parent" in result), ""),
            "report": context.results[evaluation]["report"] if evaluation else "",
        }
        tags = {key: value for key, value in tags.items() if value}
        context.lease.confirm()
        return registry.add_version(context.workspace, name, made["model"], context.run.id, tags)

    def result(self, context: Context, version: registry.Version) -> Result:
        return {
            "registered": version.reference,
            "model": context.results[self.model]["model"],
            "registry": self.outside_state(context.workspace),
            "lineage": dict(version.tags),
        }


class Register(Registering):
    READS: ClassVar[Mapping[str, str]] = {"model": "model"}

    name: Name
    alias: Alias = "candidate"

    def still_holds(self, result: Result, workspace: str) -> bool:
        version = registry.aliased(workspace, self.name, self.alias)
        return version is not None and version.tags.get("location") == result["model"]

    def run(self, context: Context) -> Result:
        finished = ((name, context.steps[name]) for name in context.results)
        scored = (name for name, step in finished if isinstance(step, Evaluate) and step.model == self.model)
        version = self.add_version(context, self.name, next(scored, None))
        context.lease.confirm()
        registry.move_alias(context.workspace, version, self.alias)
        return self.result(context, version)
