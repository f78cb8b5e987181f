"""Steps that make or name a dataset."""

import functools
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Self

from pydantic import Field, model_validator

from panoworld import storage
from panoworld.curation.settings import CurationSettings, FlightSettings
from panoworld.errors import InputError
from panoworld.simulation.raw_settings import RawFlightSettings
from panoworld.simulation.settings import SIMULATOR_VERSION, SimulationSettings
from panoworld.simulation.user_files import list_user_files
from panoworld_workflows.steps.step import Context, Result, Step

if TYPE_CHECKING:
    from panoworld_actors.datasets import DatasetVersion


class _Publishing(Step):
    MAKES = "dataset"

    publish_to: str | None = Field(None, description="The dataset's location. By default it is in the workspace.")

    def dataset(self, context: Context) -> str:
        # The same place for every identity, so that a new version reuses the clips of the last.
        return self.publish_to or storage.join(context.workspace, "datasets", context.recipe, context.name)


class Simulate(_Publishing, SimulationSettings):
    VERSION = SIMULATOR_VERSION

    def outside_state(self, workspace: str) -> Any:
        return list_user_files(self) or None

    def longest_posed_clips(self) -> tuple[int, float]:
        return self.frames, self.step

    def run(self, context: Context) -> Result:
        from panoworld_actors.simulate import simulate

        version = simulate(self.dataset(context), self.part(SimulationSettings))
        return {"dataset": version.location, "clips": version.manifest["clips"]}


class RawFlights(Step, RawFlightSettings):
    MAKES = "footage"
    VERSION = SIMULATOR_VERSION

    def run(self, context: Context) -> Result:
        from panoworld_actors.simulate import simulate_raw

        footage = storage.join(context.folder, "footage")
        simulate_raw(footage, self.part(RawFlightSettings))
        return {"footage": footage}


class Curate(_Publishing, CurationSettings):
    READS: ClassVar[Mapping[str, str]] = {"footage": "footage"}

    source: str | None = Field(None, description="A folder or s3:// URI of videos and logs.")
    footage: str | None = Field(None, description="In place of `source`: a raw_flights step.")

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if bool(self.source) == bool(self.footage):
            raise ValueError("give `source`, the location of the footage, or else `footage`, a raw_flights step")
        return self

    def own_settings(self) -> dict[str, Any]:
        values = self.model_dump(mode="json", exclude={"footage": True, "captioner": {"workers", "gpus"}})
        # A key that is given overrides flight.yaml, even if its value is the default.
        return values | {
            "given": self.model_dump(mode="json", include=set(FlightSettings.model_fields), exclude_unset=True)
        }

    def longest_posed_clips(self) -> tuple[int, float]:
        return self.long_frames or self.frames, self.step

    def outside_state(self, workspace: str) -> Any:
        if self.source is None:
            return None
        from panoworld.curation.sources import find_sources

        source, settings = storage.absolute(self.source), self.part(CurationSettings)
        outputs = (f"{storage.absolute(place)}/" for place in (workspace, self.publish_to) if place)
        inside = tuple(place for place in outputs if place.startswith(f"{source}/") and place != f"{source}/")
        if not storage.exists(source):
            fix = "Set the curate step's `source` to a folder of videos and pose logs"
            raise InputError(self.source, "holds no files", fix)
        found, _ = find_sources(source, settings, skip="")
        return [item.trace(settings) for item in found if not item.video.location.startswith(inside)]

    def still_holds(self, result: Result, workspace: str) -> bool:
        from panoworld_actors.datasets import is_latest

        # A flight that came and went leaves the listing as it was, and its clips in the latest version.
        return is_latest(result["dataset"])

    def run(self, context: Context) -> Result:
        from panoworld_actors.curation import curate
        from panoworld_actors.resources import require

        if self.captioner.model and self.captioner.gpus:
            require("captioner", {"GPU": self.captioner.gpus}, 1, context.profile.wait_seconds)
        source = context.results[self.footage]["footage"] if self.footage else self.source
        assert source is not None
        # Whatever a flight.yaml above the workspace declares, it is not about simulated flights.
        curated = curate(source, self.dataset(context), self.part(CurationSettings), inherits=not self.footage)
        return curated.summary() | {"missing": curated.to_retry}


class Dataset(Step):
    MAKES = "dataset"
    NEEDS_RAY = False

    location: str = Field(description="A published dataset: its latest version, unless one is named.")

    @functools.cached_property
    def version(self) -> DatasetVersion:
        """The one that was planned, even if another is published during the run."""
        from panoworld_actors.datasets import open_dataset

        return open_dataset(self.location)

    def outside_state(self, workspace: str) -> Any:
        return self.version.location, self.version.manifest

    def longest_posed_clips(self) -> tuple[int, float] | None:
        return self.version.longest_posed_clips

    def run(self, context: Context) -> Result:
        return {"dataset": self.version.location}
