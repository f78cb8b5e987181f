"""`panoworld submit`, `status`, `cancel` and `resume`."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from panoworld.errors import InputError
from panoworld_workflows.cli.common import DEFAULT_WORKSPACE, AsJson, Assignments, Output, Workspace, command
from panoworld_workflows.cli.recipes import Cluster, RecipeName, load, run_here

if TYPE_CHECKING:
    from panoworld_workflows.runs import RunRecord

ADDRESS_HELP = "A Ray cluster's Jobs API, such as http://HOST:8265. Its token comes from RAY_AUTH_TOKEN."
RunId = Annotated[str, typer.Argument(metavar="RUN", help="A run's id, from `panoworld status`.")]
Follow = Annotated[bool, typer.Option("--follow", help="Show the log until the run ends, and fail if it does.")]


def submit(
    recipe: RecipeName,
    address: Annotated[str, typer.Option(envvar="RAY_API_SERVER_ADDRESS", help=ADDRESS_HELP)],
    follow: Follow = False,
    workspace: Workspace = DEFAULT_WORKSPACE,
    cluster: Cluster = None,
    assignments: Assignments = None,
    as_json: AsJson = False,
) -> None:
    """Run a recipe as a job on a Ray cluster, with this machine's code."""
    with command(as_json) as output:
        from panoworld_workflows import submission
        from panoworld_workflows.runs import RunRecord

        values, server = load(recipe, cluster, assignments).values, submission.job_server(address)
        record = RunRecord.create(workspace, values)
        submission.submit(record, server)
        _show(record, follow, output)


def status(
    run: Annotated[str | None, typer.Argument(help="One run, with its steps and links.")] = None,
    follow: Follow = False,
    limit: Annotated[int, typer.Option(min=1, help="How many runs to list.")] = 20,
    workspace: Workspace = DEFAULT_WORKSPACE,
    as_json: AsJson = False,
) -> None:
    """Show a workspace's runs, newest first. Without RUN, --follow takes the newest."""
    with command(as_json) as output:
        from panoworld_workflows.runs import RunRecord
        from panoworld_workflows.submission import current_work, describe

        records = [RunRecord.open(workspace, run)] if run else RunRecord.newest_first(workspace)[:limit]
        if records and (run or follow):
            _show(records[0], follow, output)
            return
        runs = [describe(record) for record in records]
        lines = [f"{row['run']}  {row['status']:11}  {row['recipe']}  {current_work(row)}" for row in runs]
        output.show({"runs": runs}, "\n".join(lines) or f"There are no runs in {workspace}.")


def cancel(run: RunId, workspace: Workspace = DEFAULT_WORKSPACE, as_json: AsJson = False) -> None:
    """Stop a run. What it has finished and checkpointed is kept."""
    with command(as_json) as output:
        from panoworld_workflows import submission
        from panoworld_workflows.runs import RunRecord

        described = submission.cancel(RunRecord.open(workspace, run))
        output.show(described, _text(described))


def resume(
    run: RunId,
    address: Annotated[str | None, typer.Option(help="Submit it here, and not where it last ran.")] = None,
    here: Annotated[bool, typer.Option("--here", help="Run it in this process, even if it was submitted.")] = False,
    follow: Follow = False,
    workspace: Workspace = DEFAULT_WORKSPACE,
    as_job: Annotated[str | None, typer.Option(hidden=True)] = None,
    as_json: AsJson = False,
) -> None:
    """Carry on with a run that was cancelled, interrupted or failed, with the recipe that it had."""
    with command(as_json) as output:
        from panoworld_workflows import submission
        from panoworld_workflows.runs import RunRecord

        record = RunRecord.open(workspace, run)
        if as_job:
            run_here(record, output, as_job)
            return
        if here and address:
            raise InputError("--here", "contradicts --address", "Leave one of them out")
        submission.wait_until_idle(record)
        job = record.job()
        if not here and (address := address or (job.address if job else None)):
            submission.submit(record, submission.job_server(address))
            _show(record, follow, output)
            return
        record.set_job(None)
        record.set_cancelled(False)
        run_here(record, output)


def _show(record: RunRecord, follow: bool, output: Output) -> None:
    from panoworld_workflows import submission

    run = submission.follow(record) if follow else submission.describe(record)
    output.show(run, _text(run))
    if follow and run["status"] != "finished":
        raise typer.Exit(1)


def _text(run: dict[str, Any]) -> str:
    from panoworld_workflows.submission import current_work

    shown = run | {"progress": current_work(run)}
    lines = [f"{key}: {value}" for key, value in shown.items() if value and key != "steps"]
    width = max(map(len, run["steps"]), default=0)
    for name, step in run["steps"].items():
        seconds = f"{step['seconds']:g} s" if step["status"] == "ran" else ""
        links = "  ".join(step.get("links", {}).values())
        lines.append(f"  {name:{width}}  {step['status']:11} {seconds:>9}  {links}".rstrip())
    return "\n".join(lines)
