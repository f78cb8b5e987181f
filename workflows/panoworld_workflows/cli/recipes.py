"""`panoworld run`, `plan` and `demo`."""

import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

from panoworld_workflows.cli.common import DEFAULT_WORKSPACE, AsJson, Assignments, Output, Port, Workspace, command

if TYPE_CHECKING:
    from panoworld_workflows.recipe import Recipe
    from panoworld_workflows.runs import RunRecord

RecipeName = Annotated[str, typer.Argument(help="A built-in recipe, such as smoke or tiny, or a YAML file.")]
Cluster = Annotated[str | None, typer.Option(help="A cluster profile in YAML. `--set cluster.KEY=VALUE` changes it.")]


def run(
    recipe: RecipeName,
    workspace: Workspace = DEFAULT_WORKSPACE,
    cluster: Cluster = None,
    assignments: Assignments = None,
    as_json: AsJson = False,
) -> None:
    """Run a recipe. Finished steps are skipped, and an interrupted one resumes."""
    with command(as_json) as output:
        from panoworld_workflows.runs import RunRecord

        run_here(RunRecord.create(workspace, load(recipe, cluster, assignments).values), output)


def run_here(record: RunRecord, output: Output, job_id: str | None = None) -> None:
    from panoworld_workflows.driver import execute

    results = execute(record, job_id)
    summary = {"run": record.id, **_summary(results)}
    output.show({**summary, "steps": results}, text=summary)


def plan(
    recipe: RecipeName,
    workspace: Workspace = DEFAULT_WORKSPACE,
    cluster: Cluster = None,
    assignments: Assignments = None,
    as_json: AsJson = False,
) -> None:
    """Check a recipe, and say which steps would run and why."""
    with command(as_json) as output:
        from panoworld_workflows.plan import forecast
        from panoworld_workflows.plan import plan as plan_steps

        loaded = load(recipe, cluster, assignments)
        steps = plan_steps(loaded, workspace)
        problem = next((step.problem for step in steps if step.problem), None)
        rows, lines = [], []
        for step, (action, reason) in zip(steps, forecast(steps), strict=True):
            memory = step.memory_gb
            described = {"name": step.name, "kind": step.step.kind, "identity": step.identity}
            rows.append({**described, "action": action, "reason": reason, "memory_gb": memory})
            estimate = f" (about {memory} GB on each GPU)" if memory and loaded.profile.gpu else ""
            lines.append(f"{action:4}  {step.name:{max(map(len, loaded.steps))}}  {reason}{estimate}")
        output.show({"steps": rows, "cluster": loaded.profile.model_dump()}, "\n".join(lines))
        if problem:
            raise problem
        if loaded.profile.gpu or loaded.profile.cpus_per_worker:  # the default share fits any cluster
            from panoworld_actors.resources import check_profile

            check_profile(loaded.profile)


def demo(
    folder: Annotated[str, typer.Argument(metavar="DIR", help="The workspace: a folder or s3:// URI.")],
    footage: Annotated[str | None, typer.Option(help="Also train on the videos and logs at this location.")] = None,
    serve: Annotated[bool, typer.Option(help="Serve the model until Ctrl-C.")] = True,
    port: Port = 8000,
    assignments: Assignments = None,
    as_json: AsJson = False,
) -> None:
    """Train a tiny model on simulated scenes, score it, and serve it."""
    with command(as_json) as output:
        import json

        from panoworld_actors.serving.settings import ServingSettings

        serving = ServingSettings()
        if serve:
            serving.check_address(port)  # now, and not after the training
        source = [f"steps.footage.source={json.dumps(footage, ensure_ascii=False)}"] if footage else []
        recipe = "tiny-footage" if footage else "tiny"
        results = _run(load(recipe, None, [*source, *(assignments or [])]), folder)
        datasets = {"dataset": "footage" if footage else "scenes", "test_dataset": "test_scenes"}
        summary = _summary(results) | {key: results[name]["dataset"] for key, name in datasets.items()}
        if not serve:
            output.show(summary)
            return

        from panoworld_actors.serving.application import serve_until_stopped

        def announce(url: str) -> None:
            output.show({**summary, "endpoint": url})
            print(f"Try: curl -F image=@PANORAMA.jpg -F trajectory=arc {url}/v1/videos", file=sys.stderr)

        serve_until_stopped(summary["registered"], folder, port, serving, announce)


def load(recipe: str, cluster: str | None, assignments: list[str] | None) -> Recipe:
    from panoworld.yaml_files import merge, parse_assignments, read_mapping
    from panoworld_actors.cluster import ClusterProfile
    from panoworld_workflows.recipe import load_recipe

    profile = ClusterProfile.parse(read_mapping(cluster), cluster).model_dump(exclude_unset=True) if cluster else {}
    return load_recipe(recipe, merge({"cluster": profile}, parse_assignments(assignments or [])))


def _run(recipe: Recipe, workspace: str) -> dict[str, dict[str, Any]]:
    from panoworld_workflows.driver import execute
    from panoworld_workflows.runs import RunRecord

    return execute(RunRecord.create(workspace, recipe.values))


def _summary(results: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """The last model, and the first evaluation."""
    steps = list(results.values())
    keys = ("model", "registered", "promoted", "unchanged")
    last: dict[str, Any] = {key: result[key] for key in keys for result in steps if key in result}
    evaluation = next((result for result in steps if "metrics" in result), None)
    if evaluation is None:
        return last
    compared = evaluation["comparisons"]
    gains = {
        f"over_{name}": compared[name]["late_psnr"]["difference"] for name in ("repeat", "reversed") if name in compared
    }
    return last | {"video": evaluation["video"], "report": evaluation["report"], "psnr_gain": gains}
