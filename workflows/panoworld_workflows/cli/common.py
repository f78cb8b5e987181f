"""What every command shares: its options, and how results and errors are shown."""

import contextlib
import json
import os
import sys
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Annotated, Any

import typer

from panoworld.errors import InputError
from panoworld.redaction import redact

if TYPE_CHECKING:
    from panoworld.settings import Settings


AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object; everything else goes to stderr.")]
Assignments = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting.")]
Workspace = Annotated[
    str,
    typer.Option(envvar="PANOWORLD_WORKSPACE", help="Where steps, caches and jobs are kept: a folder or s3:// URI."),
]
Port = Annotated[int, typer.Option(min=1, max=65535)]
DEFAULT_WORKSPACE = "panoworld-workspace"


def settings_from[Kind: Settings](kind: type[Kind], assignments: list[str] | None) -> Kind:
    from panoworld.yaml_files import parse_assignments

    return kind.parse(parse_assignments(assignments or []), "--set")


def must_exist(*locations: str | None) -> None:
    """Commands call this before they import their work, which takes seconds."""
    from panoworld import storage

    for location in filter(None, locations):
        if not storage.exists(storage.absolute(location)):
            raise InputError(location, "does not exist", "Check the path")


class Output:
    """The only way to standard output while a command runs."""

    def __init__(self, stream: Any, as_json: bool) -> None:
        self._stream, self._as_json = stream, as_json

    def show(self, result: Mapping[str, Any], text: str | Mapping[str, Any] | None = None) -> None:
        """Print `result` as JSON, or else `text`, which defaults to `result`. A mapping takes a line for each key."""
        if self._as_json:
            text = json.dumps(result)
        elif not isinstance(text, str):
            text = "\n".join(_lines(text or result))
        print(text.removesuffix("\n"), file=self._stream, flush=True)


@contextlib.contextmanager
def command(as_json: bool) -> Iterator[Output]:
    """Run a command's body. Libraries and child processes print to stderr, and bad input ends in one message."""
    sys.stdout.flush()
    with os.fdopen(os.dup(1), "w") as stdout:
        os.dup2(2, 1)
        try:
            yield Output(stdout, as_json)
        except (InputError, OSError) as error:
            # pyarrow's errors from S3 give no fix.
            fix = " Check the bucket, the AWS_* credentials and AWS_ENDPOINT_URL." * ("AWS Error" in str(error))
            print(f"error: {redact(str(error))}{fix}", file=sys.stderr)
            raise typer.Exit(1) from None
        finally:
            sys.stdout.flush()
            os.dup2(stdout.fileno(), 1)


def _lines(result: Mapping[str, Any], indent: str = "") -> Iterator[str]:
    for key, value in result.items():
        if isinstance(value, Mapping):
            yield f"{indent}{key}:"
            yield from _lines(value, indent + "  ")
        elif isinstance(value, list):
            yield f"{indent}{key}:"
            yield from (f"{indent}  {item}" for item in value)
        elif value is not None:
            yield f"{indent}{key}: {value:.4g}" if isinstance(value, float) else f"{indent}{key}: {value}"
