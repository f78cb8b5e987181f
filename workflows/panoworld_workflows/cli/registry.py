"""`panoworld promote` and `lineage`."""

from typing import Annotated

import typer

from panoworld.errors import InputError
from panoworld_workflows.cli.common import DEFAULT_WORKSPACE, AsJson, Workspace, command


def promote(
    model: Annotated[str, typer.Argument(help="models:/NAME/VERSION or models:/NAME@ALIAS; with --rollback, NAME.")],
    alias: Annotated[str, typer.Option(help="The alias to move.")] = "champion",
    rollback: Annotated[
        bool, typer.Option("--rollback", help="Go back to the version that this one replaced.")
    ] = False,
    workspace: Workspace = DEFAULT_WORKSPACE,
    as_json: AsJson = False,
) -> None:
    """Point an alias at a registered model, without gates, or move it back."""
    with command(as_json) as output:
        from panoworld import storage
        from panoworld.generation.settings import REGISTRY_SCHEME
        from panoworld_actors import registry

        workspace = storage.absolute(workspace)
        before: registry.Version | None
        if rollback:
            name, _, named_alias = model.removeprefix(REGISTRY_SCHEME).partition("@")
            if "/" in name:
                raise InputError(model, "is one version, and a rollback moves an alias", "Give the model's name alone")
            before, version = registry.roll_back(workspace, name, alias := named_alias or alias)
        else:
            version = registry.find_version(model, workspace)
            before = registry.move_alias(workspace, version, alias)
        moved = f"{REGISTRY_SCHEME}{version.name}@{alias}"
        output.show({"alias": moved, "model": version.reference, "before": before and before.reference})


def lineage(
    subject: Annotated[str, typer.Argument(metavar="FLIGHT|MODEL", help="A video or its folder, or models:/….")],
    datasets: Annotated[
        list[str] | None, typer.Option("--dataset", help="Also look in this dataset, if no run or model names it.")
    ] = None,
    workspace: Workspace = DEFAULT_WORKSPACE,
    as_json: AsJson = False,
) -> None:
    """Show the datasets and models that came from a flight, or what a model came from."""
    with command(as_json) as output:
        from panoworld import storage
        from panoworld.generation.settings import REGISTRY_SCHEME
        from panoworld_workflows.lineage import of_flight, of_model

        workspace = storage.absolute(workspace)
        if subject.startswith(REGISTRY_SCHEME):
            output.show(of_model(subject, workspace))
            return
        found = of_flight(subject, workspace, datasets or [])
        lines = [
            f"{row['dataset']}  {row['clips']} {row['split']} clips of {row['video']}" for row in found["datasets"]
        ]
        lines += [f"{row['model']}  from {', '.join(row['through'])}" for row in found["models"]]
        lines = lines or [f"No dataset that {workspace} knows of holds clips of {subject}."]
        lines += [f"{model}  perhaps, through a deleted model" for model in found["untraced"]]
        output.show(found, "\n".join(lines))
