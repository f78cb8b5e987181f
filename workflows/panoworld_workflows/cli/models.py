"""`panoworld generate` and `serve`."""

from typing import Annotated

import typer

from panoworld.errors import InputError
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
    image: Annotated[str | None, typer.Option(help="An equirectangular 360° photo.")] = None,
    out: Annotated[str | None, typer.Option(help="The MP4 to write.")] = None,
    trajectory: Annotated[
        str | None, typer.Option(help="forward (the default), backward, left, right, up, down, arc, loop, or a file.")
    ] = None,
    pace: Annotated[
        str | None,
        typer.Option(help="poses (the default): a frame for each. steady: they are waypoints. rescaled: not metres."),
    ] = None,
    frames: Annotated[
        int | None, typer.Option(help="By default one for each pose, or the model's clip length.")
    ] = None,
    seed: Annotated[int | None, typer.Option(help="0 by default.")] = None,
    prompt: str | None = None,
    poses: Annotated[str | None, typer.Option(help="Also write each frame's pose to this TUM file.")] = None,
    flat: Annotated[str | None, typer.Option(help="Also write what the camera faces to this ordinary MP4.")] = None,
    manifest: Annotated[
        str | None, typer.Option(help="Many requests, as JSON lines or CSV with the options above as keys.")
    ] = None,
    workspace: Workspace = DEFAULT_WORKSPACE,
    assignments: Assignments = None,
    as_json: AsJson = False,
) -> None:
    """Fly through a photo along a path, or through each photo of a manifest."""
    options = {"image": image, "out": out, "trajectory": trajectory, "pace": pace, "frames": frames}
    options |= {"seed": seed, "prompt": prompt, "poses": poses, "flat": flat}
    given = {name: value for name, value in options.items() if value is not None}
    with command(as_json) as output:
        if manifest is not None and given:
            raise InputError(f"--{next(iter(given))}", "does not go with --manifest", "Put it in the manifest")
        if manifest is None and not (image and out):
            raise InputError("generate", "needs a photo and a video", "Give --image and --out, or --manifest")

        from panoworld_actors.generate import GenerationSettings, VideoMaker, VideoRequest
        from panoworld_actors.registry import fetch_model

        if manifest is None:
            request, settings = VideoRequest.parse(given, "generate"), settings_from(GenerationSettings, assignments)
            output.show(VideoMaker(fetch_model(model, workspace), settings).make(request))
            return

        from panoworld_actors.generate_many import BatchSettings, generate_many

        batch = settings_from(BatchSettings, assignments)
        report = generate_many(fetch_model(model, workspace), manifest, batch)
        errors = {f"line {video['line']}": video["error"] for video in report["videos"] if "error" in video}
        output.show(report, {key: value for key, value in report.items() if key != "videos"} | errors)
        if errors:
            raise InputError(manifest, f"{len(errors)} of its requests failed", "Correct them and run it again")


def serve(
    model: Model,
    port: Port = 8000,
    workspace: Workspace = DEFAULT_WORKSPACE,
    assignments: Assignments = None,
    as_json: AsJson = False,
) -> None:
    """Serve the API and the explorer until Ctrl-C. Set PANOWORLD_API_TOKEN to require a token."""
    with command(as_json) as output:
        from panoworld_actors.serving.settings import ServingSettings

        settings = settings_from(ServingSettings, assignments)
        settings.check_address(port)

        from panoworld_actors.serving.application import serve_until_stopped

        serve_until_stopped(model, workspace, port, settings, lambda url: output.show({"endpoint": url}))
