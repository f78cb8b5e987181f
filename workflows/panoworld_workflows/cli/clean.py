"""`panoworld clean`."""

from typing import Annotated

import typer

from panoworld_workflows.cli.common import DEFAULT_WORKSPACE, AsJson, Workspace, command


def clean(
    datasets: Annotated[list[str] | None, typer.Argument(help="Datasets outside the workspace to clean too.")] = None,
    keep: Annotated[
        int | None,
        typer.Option(min=1, help="Forget all but this many runs of each recipe, and unused versions of each dataset."),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would go, and remove nothing.")] = False,
    workspace: Workspace = DEFAULT_WORKSPACE,
    as_json: AsJson = False,
) -> None:
    """Remove what no run, recipe, dataset version or registered model refers to."""
    with command(as_json) as output:
        from panoworld_workflows import cleaning

        removed = cleaning.clean(workspace, datasets or [], keep, dry_run)
        lines = [*(f"run {run}" for run in removed["runs"]), *removed["steps"], *removed["versions"]]
        lines += [
            f"Left the files in {place} for an unfinished step. Finish it, or to give it up, delete {record}."
            for place, record in removed["left"].items()
        ]
        total = f"{'Would remove' if dry_run else 'Removed'} {removed['files']} files, {removed['bytes'] / 1e6:.1f} MB."
        output.show(removed, "\n".join([*lines, total]))
