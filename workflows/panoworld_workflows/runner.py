"""Runs a plan's steps in order. A finished step is skipped, and an interrupted one resumes."""

import contextlib
import sys
import time
from collections.abc import Sequence
from typing import Any

from panoworld_actors.cluster import ClusterProfile
from panoworld_actors.tracking import tracked_run
from panoworld_workflows.plan import PlannedStep
from panoworld_workflows.steps.step import Context, Result, Step


def run_steps(steps: Sequence[PlannedStep], profile: ClusterProfile) -> dict[str, dict[str, Any]]:
    """Each step's result, with its `status` (ran or skipped) and the `seconds` that it took."""
    for planned in steps:
        if planned.problem:
            raise planned.problem
    results: dict[str, Result] = {}
    with contextlib.ExitStack() as connection:
        for number, planned in enumerate(steps, 1):
            began, result = time.monotonic(), planned.result()
            status, why = ("ran", planned.reason()) if result is None else ("skipped", "already finished")
            print(f"[{number}/{len(steps)}] {planned.name}: {why}", file=sys.stderr)
            if result is None:
                _connect(connection, profile)
                result = _run(planned, profile, {other.name: other.step for other in steps}, results)
            results[planned.name] = {"status": status, "seconds": round(time.monotonic() - began, 1), **result}
    return results


def _connect(connection: contextlib.ExitStack, profile: ClusterProfile) -> None:
    """Only once there is work, since a run with nothing to do needs no Ray."""
    from panoworld_actors.resources import require_workers
    from panoworld_actors.runtime import ray_session

    connection.enter_context(ray_session())
    require_workers(profile)


def _run(planned: PlannedStep, profile: ClusterProfile, steps: dict[str, Step], results: dict[str, Result]) -> Result:
    planned.begin()
    tags = {"step": planned.name, "identity": planned.identity}
    with tracked_run(planned.workspace, planned.recipe, planned.name, tags) as run:
        run.log_params(planned.step.own_settings())
        context = Context(planned.workspace, planned.recipe, planned.name, planned.folder, profile, steps, results, run)
        result = planned.step.run(context) | {"mlflow_run": run.id}
    planned.finish(result)
    return result
