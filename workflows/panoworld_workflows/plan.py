"""What a recipe would run, and why.

WORKSPACE/steps/KIND-IDENTITY/result.json    written last: this finishes the step
WORKSPACE/recipes/RECIPE/STEP.json           what the step was when it last began, to explain a change
"""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from panoworld import storage
from panoworld.errors import InputError
from panoworld.settings import digest
from panoworld_actors.leases import Lease
from panoworld_workflows.recipe import Recipe
from panoworld_workflows.steps.step import Result, Step
from panoworld_workflows.steps.training import applicable

RESULT_FILE = "result.json"


@dataclass(frozen=True)
class PlannedStep:
    name: str
    step: Step
    recipe: str
    workspace: str
    definition: Mapping[str, Any]
    """Everything that decides the result."""
    problem: InputError | None
    """Why it is sure to fail."""
    memory_gb: float | None
    missing: Sequence[str] = ()
    """What its last result lacks."""

    @property
    def identity(self) -> str:
        return digest(self.definition)

    @property
    def output(self) -> str:
        """What the steps that read it know it by. They run again once what was missing is there."""
        return digest(self.identity, self.missing) if self.missing else self.identity

    @property
    def folder(self) -> str:
        return step_folder(self.workspace, self.definition)

    @property
    def _result_file(self) -> str:
        return storage.join(self.folder, RESULT_FILE)

    @property
    def _last_definition(self) -> str:
        return storage.join(self.workspace, "recipes", self.recipe, f"{self.name}.json")

    def result(self) -> Result | None:
        """None unless the step has finished, and all that it should make is there."""
        result = self.last_result()
        return (
            result if result and not result.get("missing") and self.step.still_holds(result, self.workspace) else None
        )

    def result_after(self, earlier: Mapping[str, Result]) -> Result | None:
        """As `result`, and None too if it describes other weights than those among the `earlier` results."""
        result = self.result()
        outdated = result and self.step.DESCRIBES_MODEL and result.get("model_stamp") != self.model_stamp(earlier)
        return None if outdated else result

    def model_stamp(self, earlier: Mapping[str, Result]) -> str | None:
        """Tells apart the trainings of the model that it reads, which share one identity."""
        return next((earlier.get(name, {}).get("stamp") for name in self.step.upstream().get("model", ())), None)

    def last_result(self) -> Result:
        return storage.read_record(self._result_file)

    def begin(self) -> None:
        storage.write_json(self._last_definition, self.definition)
        storage.delete(self._result_file)

    def forget(self) -> None:
        """The recipe no longer stands on what this step last made, so a clean-up may remove that."""
        storage.delete(self._last_definition)

    def finish(self, result: Result, lease: Lease) -> None:
        lease.publish(RESULT_FILE, json.dumps(result, indent=2))

    def reason(self) -> str:
        """Why an unfinished step has to run."""
        if self.missing:
            return f"it had to do without {self.missing[0]}" + " and others" * (len(self.missing) > 1)
        if storage.exists(self._result_file):
            return "its model is made again" if self.result() else "its output is gone or incomplete"
        if not storage.exists(self._last_definition):
            return "it has never run"
        before, now = storage.read_json(self._last_definition), self.definition
        old, new = before["settings"], now["settings"]
        causes = [f"{key} changed from {old.get(key)} to {new[key]}" for key in new if old.get(key) != new[key]]
        for field, names in self.step.upstream().items():
            if before["upstream"].get(field) != now["upstream"][field]:
                causes.append(f"{field} ({', '.join(names)}) changed")
        causes += ["its source changed"] if before["outside"] != now["outside"] else []
        causes += ["this release computes it differently"] if before["version"] != now["version"] else []
        return "; ".join(causes) or "it was interrupted, and will resume"


def step_folder(workspace: str, definition: Mapping[str, Any]) -> str:
    return storage.join(workspace, "steps", f"{definition['settings']['kind']}-{digest(definition)}")


def plan(recipe: Recipe, workspace: str) -> list[PlannedStep]:
    workspace = storage.absolute(workspace)
    planned = []
    steps = applicable({name: step.pinned(workspace) for name, step in recipe.steps.items()})
    for name, step in steps.items():
        problem = outside = memory = None
        try:
            step.check(name, steps, recipe.profile)
            outside = step.outside_state(workspace)
            memory = step.memory_gb(steps, recipe.profile)
        except InputError as error:
            problem = error
        settings = step.own_settings() | step.inherited_settings(steps)
        definition = {"version": step.VERSION, "settings": settings, "outside": digest(outside)}
        planned.append(PlannedStep(name, step, recipe.name, workspace, definition, problem, memory))
    return linked(planned, {})


def forecast(planned: Sequence[PlannedStep]) -> Iterator[tuple[str, str]]:
    """For each step, whether a run would `run` it, `skip` it or `fail`, and why."""
    steps, ended = {one.name: one.step for one in planned}, None
    results: dict[str, Result] = {}
    for one in planned:
        if one.problem:
            yield "fail", str(one.problem)
        elif ended:
            yield "skip", ended
        elif result := one.result_after(results):
            results[one.name] = result
            yield "skip", "already finished"
        else:
            yield "run", one.reason()
        ended = ended or one.step.ends_run(steps, results, one.workspace)


def linked(steps: Iterable[PlannedStep], results: Mapping[str, Result]) -> list[PlannedStep]:
    """With the outputs that each step reads in its definition: those of `results`, or else the stored ones."""
    done: dict[str, PlannedStep] = {}
    for planned in steps:
        upstream = {key: [done[name].output for name in names] for key, names in planned.step.upstream().items()}
        planned = replace(planned, definition={**planned.definition, "upstream": upstream})
        result = results.get(planned.name) or planned.last_result()
        done[planned.name] = replace(planned, missing=tuple(result.get("missing", ())))
    return list(done.values())
