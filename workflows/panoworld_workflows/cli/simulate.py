"""`panoworld simulate`."""

from typing import Annotated

import typer

from panoworld_workflows.cli.common import AsJson, Assignments, command, settings_from


def simulate(
    dataset: Annotated[str, typer.Argument(help="Where to publish: a folder or s3:// URI.")],
    assignments: Assignments = None,
    as_json: AsJson = False,
) -> None:
    """Render simulated clips with exact poses."""
    with command(as_json) as output:
        from panoworld.simulation.settings import SimulationSettings

        settings = settings_from(SimulationSettings, assignments)

        from panoworld_actors.runtime import ray_session
        from panoworld_actors.simulate import simulate as simulate_dataset

        with ray_session():
            version = simulate_dataset(dataset, settings)
        output.show({"dataset": version.location, "clips": version.manifest["clips"]})
