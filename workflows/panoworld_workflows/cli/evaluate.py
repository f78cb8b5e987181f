"""`panoworld evaluate`."""

from typing import Annotated

import typer

from panoworld.errors import InputError
from panoworld_workflows.cli.common import DEFAULT_WORKSPACE, AsJson, Assignments, Workspace, command, must_exist
from panoworld_workflows.cli.models import Model, fetch_bundle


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
        from panoworld.evaluation.settings import ABLATIONS, EvaluationSettings
        from panoworld.yaml_files import parse_assignments
        from panoworld_actors.cluster import ClusterProfile

        values = parse_assignments(assignments or [])
        profile = ClusterProfile.parse(values.pop("cluster", {}), "--set cluster")
        settings = EvaluationSettings.parse(values, "--set")
        if ablations and videos:
            raise InputError("--ablations", "needs a model, and --videos has none", "Leave one of them out")
        if ablations:
            settings = settings.model_copy(update={"compare": tuple(dict.fromkeys([*settings.compare, *ABLATIONS]))})
        must_exist(dataset, videos, references)
        if not videos:
            model = fetch_bundle(model, workspace)

        from panoworld_workflows.evaluation import evaluate_in_workspace

        result = evaluate_in_workspace(model, dataset, workspace, settings, profile, videos, references)
        computed = {name: value for name, value in result["metrics"].items() if value is not None}
        output.show(result, {"metrics": computed, "not computed": result["not_computed"], "report": result["report"]})
