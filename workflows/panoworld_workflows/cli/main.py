"""The `panoworld` command."""

import atexit
import gc
import os

import typer

from panoworld_workflows.cli.bench import bench
from panoworld_workflows.cli.clean import clean
from panoworld_workflows.cli.datasets import curate, export
from panoworld_workflows.cli.evaluate import evaluate
from panoworld_workflows.cli.models import generate, serve
from panoworld_workflows.cli.poses import poses
from panoworld_workflows.cli.recipes import demo, plan, run
from panoworld_workflows.cli.registry import lineage, promote
from panoworld_workflows.cli.runs import cancel, resume, status, submit
from panoworld_workflows.cli.schedule import schedule
from panoworld_workflows.cli.simulate import simulate

app = typer.Typer(
    help="Panoramic flights from one 360° photo and a camera path.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(curate)
app.command()(export)
app.command()(demo)
app.command()(run)
app.command()(plan)
app.command()(submit)
app.command()(status)
app.command()(cancel)
app.command()(resume)
app.command()(schedule)
app.command()(promote)
app.command()(lineage)
app.command()(clean)
app.command()(generate)
app.command()(evaluate)
app.command()(serve)
app.command()(simulate)
app.command()(poses)
app.command()(bench)


@app.callback()
def _commands() -> None:
    pass


def _leave_quickly() -> None:
    """Skips the search of every module for garbage, which takes seconds, and Triton's report that it was not freed."""
    gc.freeze()
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)


def main() -> None:
    gc.set_threshold(100_000)  # at the default, collections are a quarter of the time that importing diffusers takes
    atexit.register(_leave_quickly)
    app(prog_name="panoworld")
