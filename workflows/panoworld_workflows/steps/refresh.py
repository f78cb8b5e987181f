"""Steps that start from the model in service, and replace it only with a better one."""

import sys
from collections.abc import Mapping
from typing import Any, ClassVar

from pydantic import Field

from panoworld.errors import InputError
from panoworld.evaluation.gates import Gate, Metric, judge
from panoworld.generation.settings import CONFIG_FILE, OWN_BASE, REGISTRY_SCHEME, BundleConfig, ModelSettings
from panoworld.models.settings import Chunking, SmallBase
from panoworld.models.shapes import WanShape
from panoworld.settings import digest
from panoworld_actors import registry
from panoworld_actors.cluster import ClusterProfile
from panoworld_workflows.steps.base import Base
from panoworld_workflows.steps.data import Curate, Simulate
from panoworld_workflows.steps.release import Alias, Evaluate, Registering
from panoworld_workflows.steps.step import Context, Name, Result, Step, ancestors

_OWN_BASE_CONFIGS = [f"{OWN_BASE}/{part}/config.json" for part in ("transformer", "vae")]


class Champion(Step):
    """The version that an alias points at when the run is planned."""

    MAKES = "model"
    READS: ClassVar[Mapping[str, str]] = {"watch": "dataset"}

    name: Name
    alias: Alias = "champion"
    watch: list[str] = Field([], description="The run ends here if a model has been judged on these datasets' clips.")

    def pinned(self, workspace: str) -> PinnedChampion:
        if (version := registry.aliased(workspace, self.name, self.alias)) is None:
            fix = f"Name the first one with `panoworld promote {REGISTRY_SCHEME}{self.name}/VERSION`"
            raise InputError(f"{REGISTRY_SCHEME}{self.name}@{self.alias}", "points at no model", fix)
        with registry.downloaded(version, workspace, CONFIG_FILE) as folder:
            config = BundleConfig.read((folder / CONFIG_FILE).read_bytes(), version.reference)
        origin: dict[str, Any] = {"pretrained": config.base.location}
        if config.base.location == OWN_BASE:
            with registry.downloaded(version, workspace, *_OWN_BASE_CONFIGS) as folder:
                shape = WanShape.of_checkpoint(str(folder / OWN_BASE))
            origin = {"small": SmallBase(**shape.model_dump(include=set(SmallBase.model_fields)))}
        model = {key: getattr(config, key) for key in (*ModelSettings.model_fields, "stages", "causal")}
        return PinnedChampion.model_construct(**dict(self), **model, **origin, version=version.reference)


class PinnedChampion(Base):
    """To the steps that train it, a champion is a base whose settings come from its bundle."""

    READS: ClassVar[Mapping[str, str]] = {}  # what it watches does not change it, so its evaluation is reused
    NEEDS_RAY = False

    name: str
    alias: str
    watch: list[str]
    version: str
    stages: tuple[str, ...]
    causal: Chunking | None

    def own_settings(self) -> dict[str, Any]:
        return {"kind": self.kind, "version": self.version}

    def outside_state(self, workspace: str) -> Any:
        return registry.find_version(self.version, workspace).run_id  # another registry has the same numbers

    def check(self, name: str, steps: Mapping[str, Step], profile: ClusterProfile) -> None:
        for other, step in steps.items():
            if isinstance(step, Curate | Simulate) and step.height < self.clip.height:
                cause = f"makes clips {step.height} high, and {self.version} was trained at {self.clip.height}"
                raise InputError(f"step {other}", cause, f"Set the recipe's `clip` to {self.clip.model_dump()}")

    def run(self, context: Context) -> Result:
        model = registry.fetch_model(self.version, context.workspace)
        return {"model": model, "parent": self.version, "stamp": self.version}

    def attempt(self, steps: Mapping[str, Step], results: Mapping[str, Result]) -> str:
        """The watched clips and the settings that train and judge on them, whichever model they start from."""
        from panoworld_actors.datasets import open_dataset

        clips = [open_dataset(results[name]["dataset"]).manifest["index"] for name in self.watch]
        return digest(clips, [step.own_settings() for step in steps.values() if step is not self])

    def ends_run(self, steps: Mapping[str, Step], results: Mapping[str, Result], workspace: str) -> str | None:
        # Without this, each promotion would give the next refresh a new model to train on the same clips.
        if not self.watch or not results.keys() >= set(self.watch):
            return None
        attempt = self.attempt(steps, results)
        for version in registry.list_versions(workspace, self.name):
            settled = "settled" in version.tags or version.reference == self.version
            if settled and version.tags.get("attempt") == attempt:
                return f"{version.reference} was already trained and judged on these clips"
        return None


class Promote(Registering):
    """Registers a model beside the champion that it came from, and moves the alias if every gate passes."""

    READS: ClassVar[Mapping[str, str]] = {"model": "model", "evaluation": "report", "baseline": "report"}

    evaluation: str
    baseline: str = Field(description="The same evaluation, of the champion.")
    gates: dict[Metric, Gate | None] = Field(description="By metric. Null removes one that an extended recipe has.")

    def check(self, name: str, steps: Mapping[str, Step], profile: ClusterProfile) -> None:
        super().check(name, steps, profile)
        ours, theirs, subject = steps[self.evaluation], steps[self.baseline], f"step {name}"
        assert isinstance(ours, Evaluate)
        assert isinstance(theirs, Evaluate)
        if not any(self.gates.values()):
            raise InputError(subject, "has no gate", "Give one, or use a `register` step")
        if ours.model != self.model:
            raise InputError(subject, "would judge by the evaluation of another model", f"Evaluate {self.model}")
        if not isinstance(steps[theirs.model], PinnedChampion) or theirs.model not in ancestors(self.model, steps):
            raise InputError(subject, "has a baseline that is not the model's champion", "Evaluate the champion step")
        if ours.model_dump(exclude={"model"}) != theirs.model_dump(exclude={"model"}):
            cause = f"compares {self.evaluation} with {self.baseline}, whose data or settings differ"
            raise InputError(subject, cause, "Make the two the same except for `model`")

    def still_holds(self, result: Result, workspace: str) -> bool:
        # Wherever the alias is now: running again must not undo a rollback.
        return registry.version_if_any(result["registered"], workspace) is not None

    def run(self, context: Context) -> Result:
        champion = context.steps[context.steps[self.baseline].upstream()["model"][0]]
        assert isinstance(champion, PinnedChampion)
        ours, theirs = (context.results[name]["metrics"] for name in (self.evaluation, self.baseline))
        verdicts = [judge(metric, gate, ours, theirs) for metric, gate in self.gates.items() if gate]
        passed = all(verdict["passed"] for verdict in verdicts)
        context.run.log_json("gates.json", {"champion": champion.version, "gates": verdicts})
        attempt, gates = champion.attempt(context.steps, context.results), "passed" if passed else "failed"
        version = self.add_version(context, champion.name, self.evaluation, attempt=attempt, gates=gates)
        for key, value in {"attempt": attempt, "gates": gates}.items():
            if version.tags.get(key) != value:  # it was judged before, under other gates
                registry.set_tag(context.workspace, version, key, value)
        if passed:
            context.lease.confirm()
            registry.move_alias(context.workspace, version, champion.alias, only_from=champion.version)
        # Last, so that a crash before is made good, as is an extractor that could not be loaded.
        if passed or not any(context.results[name].get("missing") for name in (self.evaluation, self.baseline)):
            registry.set_tag(context.workspace, version, "settled", "true")
        failures = "; ".join(
            f"{verdict['metric']} {verdict['reason']}" for verdict in verdicts if not verdict["passed"]
        )
        outcome = f"is now @{champion.alias}" if passed else f"does not replace {champion.version}: {failures}"
        print(f"{version.reference} {outcome}.", file=sys.stderr)
        return self.result(context, version) | {"promoted": passed, "gates": verdicts}
