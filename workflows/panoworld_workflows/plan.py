"""What a recipe would run, and why.

WORKSPACE/steps/KIND-IDENTITY/result.json    written last: this finishes the step
WORKSPACE/recipes/RECIPE/STEP.json           what the step was when it last began, to explain a change
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from panoworld import storage
from panoworld.errors import InputError
from panoworld.settings import digest
from panoworld_actors.leases import Lease
from panoworld_workflows.recipe import Recipe
from panoworld_workflows.steps.step import Result, Step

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

    @property
    def identity(self) -> str:
        return digest(self.definition)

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
        """None unless the step has finished and what it made is still there."""
        if not storage.exists(self._result_file):
            return None
        result: Result = storage.read_json(self._result_file)
        return result if self.step.still_holds(result, self.workspace) else None

    def begin(self) -> None:
        storage.write_json(self._last_definition, self.definition)
        if storage.exists(self._result_file):
            storage.delete(self._result_file)

    def forget(self) -> None:
        """The recipe no longer stands on what this step last made, so a clean-up may remove that."""
        if storage.exists(self._last_definition):
            storage.delete(self._last_definition)

    def finish(self, result: Result, lease: Lease) -> None:
        lease.publish(RESULT_FILE, json.dumps(result, indent=2))

    def reason(self) -> str:
        """Why an unfinished step has to run."""
        if storage.exists(self._result_file):
            return "its output is gone or incomplete"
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
    planned: dict[str, PlannedStep] = {}
    steps = {name: step.pinned(workspace) for name, step in recipe.steps.items()}
    for name, step in steps.items():
        problem = outside = memory = None
        try:
            step.check(name, steps, recipe.profile)
            outside = step.outside_state(workspace)
            memory = step.memory_gb(steps, recipe.profile)
        except InputError as error:
            problem = error
        definition = {
            "version": step.VERSION,
            "settings": step.own_settings(),
            "upstream": {key: [planned[other].identity for other in names] for key, names in step.upstream().items()},
            "outside": digest(outside),
        }
        planned[name] = PlannedStep(name, step, recipe.name, workspace, definition, problem, memory)
    return list(planned.values())
