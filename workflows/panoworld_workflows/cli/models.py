"""`panoworld generate` and `serve`."""

from typing import Annotated

import typer

from panoworld_workflows.cli.common import (
    DEFAULT_WORKSPACE,
    AsJson,
    Assignments,
    Port,
    Workspace,
    command,
    settings_from,
)

Model = Annotated[str, typer.Argument(help="A bundle's folder or s3:// URI, or models:/NAME@ALIAS.")]


def generate(
    model: Model,
    image: Annotated[str, typer.Option(help="An equirectangular 360° photo.")],
    out: Annotated[str, typer.Option(help="The MP4 to write.")],
    trajectory: Annotated[
        str, typer.Option(help="forward, backward, left, right, up, down, arc, loop, or a pose file.")
    ] = "forward",
    frames: Annotated[
        int | None, typer.Option(help="By default one for each pose, or the model's clip length.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**63 - 1)] = 0,
    prompt: str = "",
    workspace: Workspace = DEFAULT_WORKSPACE,
    assignments: Assignments = None,
    as_json: AsJson = False,
) -> None:
    """Fly through a photo along a path."""
    with command(as_json) as output:
        from panoworld_actors.generate import GenerationSettings, generate_video
        from panoworld_actors.registry import fetch_model

        settings = settings_from(GenerationSettings, assignments)
        output.show(
            generate_video(fetch_model(model, workspace), image, trajectory, out, frames, seed, prompt, settings)
        )


def serve(
    model: Model,
    port: Port = 8000,
    workspace: Workspace = DEFAULT_WORKSPACE,
    assignments: Assignments = None,
    as_json: AsJson = False,
) -> None:
    """Serve the video API until Ctrl-C. Set PANOWORLD_API_TOKEN to require a token."""
    with command(as_json) as output:
        from panoworld_actors.serving.settings import ServingSettings

        settings = settings_from(ServingSettings, assignments)
        settings.check_address(port)

        from panoworld_actors.registry import fetch_model
        from panoworld_actors.serving.application import serve_until_stopped

        location = fetch_model(model, workspace)
        serve_until_stopped(location, workspace, port, settings, lambda url: output.show({"endpoint": url}))
