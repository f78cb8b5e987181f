"""`panoworld generate` and `serve`."""

from typing import Annotated, Any

import typer

from panoworld.errors import InputError
from panoworld_workflows.cli.common import (
    DEFAULT_WORKSPACE,
    AsJson,
    Assignments,
    Port,
    Workspace,
    command,
    must_exist,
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
        if manifest is None:
            output.show(_generate_one(model, workspace, given, assignments))
            return
        report = _generate_many(model, workspace, manifest, assignments)
        errors = {f"line {video['line']}": video["error"] for video in report["videos"] if "error" in video}
        output.show(report, {key: value for key, value in report.items() if key != "videos"} | errors)
        if errors:
            raise InputError(manifest, f"{len(errors)} of its requests failed", "Correct them and run it again")


def _generate_one(model: str, workspace: str, given: dict[str, Any], assignments: list[str] | None) -> dict[str, Any]:
    from panoworld_actors.video_requests import GenerationSettings, VideoRequest

    request, settings = VideoRequest.parse(given, "generate"), settings_from(GenerationSettings, assignments)
    must_exist(request.image)
    bundle = fetch_bundle(model, workspace)

    from panoworld_actors.generate import VideoMaker

    return VideoMaker(bundle, settings).make(request)


def _generate_many(model: str, workspace: str, manifest: str, assignments: list[str] | None) -> dict[str, Any]:
    from panoworld_actors.manifests import read_manifest
    from panoworld_actors.video_requests import BatchSettings

    settings, requests = settings_from(BatchSettings, assignments), read_manifest(manifest)
    bundle = fetch_bundle(model, workspace)

    from panoworld_actors.generate_many import generate_many

    return generate_many(bundle, requests, settings)


def fetch_bundle(model: str, workspace: str) -> str:
    from panoworld_actors.bundles import read_config
    from panoworld_actors.registry import fetch_model

    read_config(location := fetch_model(model, workspace))
    return location


def serve(
    model: Model,
    port: Port = 8000,
    workspace: Workspace = DEFAULT_WORKSPACE,
    assignments: Assignments = None,
    as_json: AsJson = False,
) -> None:
    """Serve the API and the explorer until Ctrl-C. Set PANOWORLD_API_TOKEN to require a token."""
    with command(as_json) as output:
        from panoworld.generation.settings import REGISTRY_SCHEME
        from panoworld_actors.serving.settings import ServingSettings

        settings = settings_from(ServingSettings, assignments)
        settings.check_address(port)
        if not model.startswith(REGISTRY_SCHEME):  # the server can start without its registry
            fetch_bundle(model, workspace)

        from panoworld_actors.serving.application import serve_until_stopped

        serve_until_stopped(model, workspace, port, settings, lambda url: output.show({"endpoint": url}))
