"""`panoworld curate` and `panoworld export`."""

import sys
from typing import Annotated, Any

import typer

from panoworld_workflows.cli.common import AsJson, Assignments, command, must_exist, settings_from


def curate(
    source: Annotated[str, typer.Argument(help="A video, or a folder or s3:// prefix of videos and their logs.")],
    dataset: Annotated[str, typer.Argument(help="Where to publish: a folder or s3:// URI.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List pairings, conventions and expected clips.")] = False,
    assignments: Assignments = None,
    as_json: AsJson = False,
) -> None:
    """Turn 360° footage and its pose logs into level, evenly spaced clips."""
    with command(as_json) as output:
        from panoworld.curation.settings import CurationSettings

        settings = settings_from(CurationSettings, assignments)
        must_exist(source)

        from panoworld_actors import curation

        if dry_run:
            listing = curation.dry_run(source, dataset, settings)
            output.show(listing, _describe(listing))
            return
        result = curation.curate(source, dataset, settings)
        for problem in result.rejections:
            print(f"rejected: {problem}", file=sys.stderr)
        summary = result.summary()
        output.show(summary, {key: summary[key] for key in summary if key != "rejections"})


def export(
    dataset: Annotated[str, typer.Argument(help="A dataset, or one of its versions.")],
    folder: Annotated[str, typer.Argument(help="Where to write: a folder or s3:// URI.")],
    as_json: AsJson = False,
) -> None:
    """Write every clip as CLIP.mp4 and, where it has poses, CLIP.tum."""
    with command(as_json) as output:
        must_exist(dataset)

        from panoworld_actors.export import export as export_dataset

        clips = export_dataset(dataset, folder)
        posed = sum(clip.positions is not None for clip in clips)
        output.show({"folder": folder, "clips": len(clips), "posed": posed})


def _describe(listing: dict[str, Any]) -> str:
    lines = []
    for row in listing["videos"]:
        lines.append(row["video"])
        lines += [f"  {key}: {'none' if value is None else value}" for key, value in row.items() if key != "video"]
    lines += [f"no video for {log}" for log in listing["unpaired_logs"]]
    return "\n".join([*lines, f"expected clips: about {listing['expected_clips']}"])
