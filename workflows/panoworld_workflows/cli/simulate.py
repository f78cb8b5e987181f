"""`panoworld simulate`."""

from typing import Annotated, Any

import typer

from panoworld_workflows.cli.common import AsJson, Assignments, command, settings_from


def simulate(
    dataset: Annotated[str, typer.Argument(help="Where to publish: a folder or s3:// URI.")],
    raw: Annotated[bool, typer.Option("--raw", help="Write shaky videos with noisy logs, for `curate`.")] = False,
    assignments: Assignments = None,
    as_json: AsJson = False,
) -> None:
    """Render simulated clips with exact poses."""
    with command(as_json) as output:
        if raw:
            output.show(_simulate_raw(dataset, assignments))
            return
        from panoworld.simulation.settings import SimulationSettings
        from panoworld.simulation.user_files import list_user_files

        settings = settings_from(SimulationSettings, assignments)
        list_user_files(settings)  # a missing file is refused before Ray starts

        from panoworld_actors.runtime import ray_session
        from panoworld_actors.simulate import simulate as simulate_dataset

        with ray_session():
            version = simulate_dataset(dataset, settings)
        output.show({"dataset": version.location, "clips": version.manifest["clips"]})


def _simulate_raw(folder: str, assignments: list[str] | None) -> dict[str, Any]:
    from panoworld.simulation.raw_settings import RawFlightSettings

    settings = settings_from(RawFlightSettings, assignments)

    from panoworld_actors.runtime import ray_session
    from panoworld_actors.simulate import simulate_raw

    with ray_session():
        return {"folder": folder, "flights": len(simulate_raw(folder, settings))}
