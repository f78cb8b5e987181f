"""`panoworld schedule`."""

import subprocess
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from panoworld.errors import InputError
from panoworld_workflows.cli.common import DEFAULT_WORKSPACE, AsJson, Assignments, Workspace, command
from panoworld_workflows.cli.recipes import Cluster, RecipeName, load
from panoworld_workflows.cli.runs import ADDRESS_HELP

if TYPE_CHECKING:
    from panoworld_workflows.runs import RunRecord


def schedule(
    recipe: RecipeName,
    cron: Annotated[str, typer.Option(help='Minute, hour, day, month and weekday, such as "0 3 * * *".')],
    timezone: Annotated[str, typer.Option(help="A name such as Europe/Berlin.")] = "UTC",
    address: Annotated[str | None, typer.Option(help=f"Submit each run. {ADDRESS_HELP}")] = None,
    runs: Annotated[int | None, typer.Option(min=1, help="Stop after this many runs.")] = None,
    kubernetes: Annotated[bool, typer.Option("--kubernetes", help="Print the same as a CronJob, and stop.")] = False,
    image: Annotated[str, typer.Option(help="The CronJob's image.")] = "panoworld:0.1.0",
    workspace: Workspace = DEFAULT_WORKSPACE,
    cluster: Cluster = None,
    assignments: Assignments = None,
    as_json: AsJson = False,
) -> None:
    """Run a recipe on a schedule until Ctrl-C. Runs never overlap, and downtime is made up with one."""
    with command(as_json) as output:
        import signal

        import yaml

        from panoworld import storage
        from panoworld_workflows import submission
        from panoworld_workflows.cron_job import cron_job
        from panoworld_workflows.recipe import is_built_in
        from panoworld_workflows.runs import RunRecord
        from panoworld_workflows.schedule import Scheduler, Timetable

        timetable, loaded = Timetable(cron, timezone), load(recipe, cluster, assignments)
        workspace = storage.absolute(workspace)
        if kubernetes:
            from panoworld_actors.cluster_jobs import checked_address

            if not workspace.startswith(storage.S3):
                raise InputError(workspace, "would be lost with each of a CronJob's pods", "Give an s3:// --workspace")
            words = ["submit", f"--address={checked_address(address)}", "--follow"] if address else ["run"]
            by_name = is_built_in(recipe) and not cluster
            words += [f"--workspace={workspace}", *(f"--set={change}" for change in by_name * (assignments or []))]
            documents = cron_job(loaded.name, timetable, recipe if by_name else loaded.values, words, image)
            text = yaml.safe_dump_all(documents, sort_keys=False, allow_unicode=True)
            output.show({"apiVersion": "v1", "kind": "List", "items": documents}, text)
            return

        def prepare() -> RunRecord:
            return RunRecord.create(workspace, load(recipe, cluster, assignments).values)

        def start(record: RunRecord) -> None:
            if address:
                submission.submit(record, submission.job_server(address))
            else:
                _run_in_child(record)

        if address:
            submission.job_server(address)  # a wrong address or token shows now, and not at three in the morning
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        outcomes = Scheduler(workspace, loaded.name, timetable, prepare, start).serve(runs)
        output.show({"runs": outcomes}, "\n".join(f"{run['run']}  {run['status']}" for run in outcomes))
        if any(run["status"] != "finished" for run in outcomes):
            raise typer.Exit(1)


def _run_in_child(record: RunRecord) -> None:
    """So that no run's crash or leak ends the schedule."""
    with subprocess.Popen([sys.executable, *record.resuming]) as child:
        try:
            child.wait()
        except KeyboardInterrupt:
            child.terminate()
            child.wait()
            raise
