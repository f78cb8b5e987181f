"""`panoworld bench`."""

import functools
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Annotated, Any

import typer

from panoworld.errors import InputError
from panoworld_workflows.cli.common import AsJson, Assignments, command, settings_from

if TYPE_CHECKING:
    from panoworld.settings import Settings


def _curate(assignments: list[str] | None) -> Mapping[str, Any]:
    from panoworld.benchmarks.curate import CurateBenchSettings, bench_curate

    settings = settings_from(CurateBenchSettings, assignments)

    from panoworld_actors.curation import curate
    from panoworld_actors.runtime import ray_session

    with ray_session():
        return bench_curate(settings, lambda *job: curate(*job).version.manifest["clips"])


def _simulate(assignments: list[str] | None) -> Mapping[str, Any]:
    from panoworld.benchmarks.simulate import SimulateBenchSettings, bench_simulate
    from panoworld.simulation.settings import SimulationSettings
    from panoworld_actors.runtime import ray_session
    from panoworld_actors.simulate import simulate
    from panoworld_workflows.recipe import load_recipe

    settings = settings_from(SimulateBenchSettings, assignments)
    demo = [step.part(SimulationSettings) for step in load_recipe("tiny").steps.values() if step.kind == "simulate"]
    with ray_session():
        return bench_simulate(settings, demo, simulate)


def _train(assignments: list[str] | None) -> Mapping[str, Any]:
    from panoworld.benchmarks.train import TrainBenchSettings, bench_train

    return bench_train(_changed(TrainBenchSettings.for_this_machine(), assignments))


def _speed(name: str, assignments: list[str] | None) -> Mapping[str, Any]:
    from panoworld.benchmarks import generation
    from panoworld.benchmarks.random_models import SpeedSettings

    return dict(getattr(generation, f"bench_{name}")(_changed(SpeedSettings.for_this_machine(), assignments)))


def _changed[Kind: Settings](defaults: Kind, assignments: list[str] | None) -> Kind:
    from panoworld.yaml_files import merge, parse_assignments

    return defaults.parse(merge(defaults.model_dump(), parse_assignments(assignments or [])), "--set")


def _flight(assignments: list[str] | None) -> Mapping[str, Any]:
    from panoworld.benchmarks.flight import FlightBenchSettings, bench_flight

    return bench_flight(settings_from(FlightBenchSettings, assignments))


def _serve(assignments: list[str] | None) -> Mapping[str, Any]:
    from panoworld_actors.serving.benchmark import ServeBenchSettings, bench_serve

    return bench_serve(settings_from(ServeBenchSettings, assignments))


def _feed(assignments: list[str] | None) -> Mapping[str, Any]:
    from panoworld_actors.runtime import ray_session
    from panoworld_actors.training.feed_benchmark import FeedBenchSettings, bench_feed

    settings = settings_from(FeedBenchSettings, assignments)
    with ray_session():
        return bench_feed(settings)


def _refresh(assignments: list[str] | None) -> Mapping[str, Any]:
    from panoworld_workflows.refresh_benchmark import RefreshBenchSettings, bench_refresh

    return bench_refresh(settings_from(RefreshBenchSettings, assignments))


BENCHMARKS: dict[str, Callable[[list[str] | None], Mapping[str, Any]]] = {
    "curate": _curate,
    "simulate": _simulate,
    "train": _train,
    "feed": _feed,
    "refresh": _refresh,
    "flight": _flight,
    "serve": _serve,
    **{name: functools.partial(_speed, name) for name in ("generate", "stream", "vae")},
}
"""Each takes the `--set` options, and returns `results`: a list with a `name` and a `speedup` in every entry."""


def bench(
    name: Annotated[str, typer.Argument(help=f"One of: {', '.join(BENCHMARKS)}.")],
    assignments: Assignments = None,
    as_json: AsJson = False,
) -> None:
    """Time one thing beside its baseline."""
    with command(as_json) as output:
        if name not in BENCHMARKS:
            raise InputError(name, "is not a benchmark", f"Use one of {', '.join(BENCHMARKS)}")
        report = dict(BENCHMARKS[name](assignments))
        if not as_json:
            report["results"] = {
                row["name"]: {k: v for k, v in row.items() if k != "name"} for row in report["results"]
            }
        output.show(report)
