"""`panoworld poses`."""

import sys
from typing import Annotated

import typer

from panoworld_workflows.cli.common import AsJson, Assignments, command, must_exist, settings_from


def poses(
    log: Annotated[str, typer.Argument(help="A pose log: a local path or s3:// URI.")],
    assignments: Assignments = None,
    as_json: AsJson = False,
) -> None:
    """Print a pose log as TUM: seconds, metres, z up."""
    with command(as_json) as output:
        from panoworld.media.log_settings import LogSettings

        # The `log.` that `curate` needs before these keys is allowed here too.
        changes = settings_from(LogSettings, [text.removeprefix("log.") for text in assignments or []])
        must_exist(log)

        from panoworld.media.flight_files import declared_log_settings
        from panoworld.media.pose_logs import read_pose_log

        read = read_pose_log(log, declared_log_settings(log, changes))
        tum = read.trajectory.to_tum()
        print(f"{read.format}: {read.conventions}", file=sys.stderr)
        summary = {
            "format": read.format,
            "conventions": read.conventions,
            "clock": read.clock,
            "resolution": read.resolution,
            "attitude": read.trajectory.rotations is not None,
            "count": len(read.trajectory),
        }
        rows = [list(map(float, line.split())) for line in tum.splitlines()] if as_json else None
        output.show({**summary, "poses": rows}, tum)
