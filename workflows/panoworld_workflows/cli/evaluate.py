"""`panoworld evaluate`."""

from typing import Annotated

import typer

from panoworld_workflows.cli.common import DEFAULT_WORKSPACE, AsJson, Assignments, Workspace, command
from panoworld_workflows.cli.models import Model


def evaluate(
    model: Model,
    dataset: Annotated[str, typer.Argument(help="A dataset with posed test clips.")],
    ablations: Annotated[
        bool, typer.Option("--ablations", help="Also without DPRC, without GMA, and with random memory.")
    ] = False,
    videos: Annotated[str | None, typer.Option(help="Score CLIP.mp4 files here. MODEL is then only a name.")] = None,
    references: Annotated[str | None, typer.Option(help="FAED's and NIQE's, if not fitted to DATASET.")] = None,
    workspace: Workspace = DEFAULT_WORKSPACE,
    assignments: Assignments = None,
    as_json: AsJson = False,
) -> None:
    """Score a model on a dataset's test clips, and write a report."""
    with command(as_json) as output:
        from panoworld_workflows.evaluation import evaluate_in_workspace

        result = evaluate_in_workspace(model, dataset, workspace, assignments or [], ablations, videos, references)
        computed = {name: value for name, value in result["metrics"].items() if value is not None}
        output.show(result, {"metrics": computed, "not computed": result["not_computed"], "report": result["report"]})
