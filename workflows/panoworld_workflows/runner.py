"""Runs a plan's steps in order. A finished step is skipped, and an interrupted one resumes."""

import contextlib
import sys
import time
import uuid
from collections.abc import Sequence
from typing import Any

from panoworld.errors import InputError
from panoworld.settings import digest
from panoworld_actors.cluster import ClusterProfile
from panoworld_actors.leases import hold
from panoworld_actors.tracking import tracked_run
from panoworld_workflows.plan import PlannedStep, linked
from panoworld_workflows.source_code import code_version
from panoworld_workflows.steps.step import Context, Result, Step


class Observer:
    """Hears how a run is going."""

    def step_changed(self, name: str, **values: Any) -> None:
        pass

    def abort(self, error: InputError) -> None:
        """Called from another thread when the run can no longer publish what it is working on."""


def run_steps(
    steps: Sequence[PlannedStep], profile: ClusterProfile, observer: Observer | None = None
) -> dict[str, dict[str, Any]]:
    """Each step's result, with its `status` (ran or skipped) and the `seconds` that it took.

    A step may end the run early. Its result then has the reason as `unchanged`, and later steps have none.
    """
    for planned in steps:
        if planned.problem:
            raise planned.problem
    with contextlib.ExitStack() as connection:
        return _Runner(steps, profile, observer or Observer(), connection).run()


class _Runner:
    def __init__(
        self, plan: Sequence[PlannedStep], profile: ClusterProfile, observer: Observer, connection: contextlib.ExitStack
    ) -> None:
        self._plan, self._profile, self._observer, self._connection = plan, profile, observer, connection
        self._steps = {planned.name: planned.step for planned in plan}
        self._results: dict[str, Result] = {}

    def run(self) -> dict[str, Result]:
        self._announce(self._plan)
        for number in range(1, len(self._plan) + 1):
            planned = self._plan[number - 1]
            began, result = time.monotonic(), planned.result_after(self._results)
            why = planned.reason() if result is None else "already finished"
            print(f"[{number}/{len(self._plan)}] {planned.name}: {why}", file=sys.stderr)
            status, result = self._run_alone(planned) if result is None else ("skipped", result)
            result = planned.step.handed_on(result, self._steps)
            outcome = {"status": status, "seconds": round(time.monotonic() - began, 1)}
            self._results[planned.name] = outcome | result
            links = {key: result[key] for key in (planned.step.MAKES, "mlflow") if result.get(key)}
            self._observer.step_changed(planned.name, **outcome, links=links)
            if tuple(result.get("missing", ())) != planned.missing:
                self._plan = linked(self._plan, self._results)
                self._announce(self._plan[number:])
            if reason := planned.step.ends_run(self._steps, self._results, planned.workspace):
                print(f"Nothing more to do: {reason}.", file=sys.stderr)
                self._results[planned.name]["unchanged"] = reason
                self._leave_out(self._plan[number:])
                break
        return self._results

    def _announce(self, steps: Sequence[PlannedStep]) -> None:
        for planned in steps:
            self._observer.step_changed(planned.name, kind=planned.step.kind, status="pending", folder=planned.folder)

    def _leave_out(self, steps: Sequence[PlannedStep]) -> None:
        new_data = any(done["status"] == "ran" and "dataset" in done for done in self._results.values())
        for planned in steps:
            if new_data:
                planned.forget()
            self._observer.step_changed(planned.name, status="unneeded")

    def _run_alone(self, planned: PlannedStep) -> tuple[str, Result]:
        self._observer.step_changed(planned.name, status="waiting")
        with hold(planned.folder, f"step {planned.name}", self._observer.abort) as lease:
            if (result := planned.result_after(self._results)) is not None:
                return "skipped", result  # the run that we waited for finished it
            if planned.step.NEEDS_RAY:
                self._connect(planned.step)
            planned.begin()
            workspace, name = planned.workspace, planned.name
            tags = {"step": name, "identity": planned.identity, "workspace": digest(workspace)}
            # A model that was trained again is another, and must not be logged over the one that was registered.
            read = {"model_stamp": stamp} if (stamp := planned.model_stamp(self._results)) else {}
            with tracked_run(workspace, planned.recipe, name, tags | read) as run:
                self._observer.step_changed(name, status="running", links={"mlflow": run.link} if run.link else {})
                run.log_params(planned.step.own_settings())
                inputs = (self._profile, self._steps, self._results)
                result = planned.step.run(Context(workspace, planned.recipe, name, planned.folder, *inputs, run, lease))
            result = {"stamp": uuid.uuid4().hex} | result | read
            result |= {"mlflow_run": run.id, "mlflow": run.link, "code": code_version()}
            planned.finish(result, lease)
        return "ran", result

    def _connect(self, step: Step) -> None:
        """Only once there is work, since a run with nothing to do needs no Ray."""
        from panoworld_actors.resources import require_workers
        from panoworld_actors.runtime import ray_session

        self._connection.enter_context(ray_session())
        # A profile that cannot fit is refused at once, but an autoscaler is not asked for GPUs to prepare data.
        if not self._profile.wait_seconds or step.MAKES not in ("footage", "dataset"):
            require_workers(self._profile)
