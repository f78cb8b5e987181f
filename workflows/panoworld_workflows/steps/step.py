"""What every step of a recipe is: settings, the steps that it reads, and something to run."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

from pydantic import AfterValidator

from panoworld import storage
from panoworld.settings import Settings
from panoworld_actors.cluster import ClusterProfile

if TYPE_CHECKING:
    from panoworld_actors.leases import Lease
    from panoworld_actors.tracking import Run


def _usable_as_folder(name: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,99}", name):
        raise ValueError(f"a name is at most 100 letters, digits, dots, hyphens and underscores, not {name!r}")
    return name


Name = Annotated[str, AfterValidator(_usable_as_folder)]
Result = dict[str, Any]
"""Under `missing` is whatever a passing fault kept out of it. Such a step is tried again by each run."""


@dataclass(frozen=True)
class Context:
    workspace: str
    recipe: str
    name: str
    folder: str
    """This step's own, named by its identity."""
    profile: ClusterProfile
    steps: Mapping[str, Step]
    results: Mapping[str, Result]
    """Of the steps before it, by name."""
    run: Run
    lease: Lease


class Step(Settings):
    kind: str

    MAKES: ClassVar[str]
    """The key of its result that other steps read."""
    READS: ClassVar[Mapping[str, str]] = {}
    """The fields that name other steps, and what those steps must make."""
    VERSION: ClassVar[int] = 1
    """Raised when the same settings would give another result."""
    NEEDS_RAY: ClassVar[bool] = True
    DESCRIBES_MODEL: ClassVar[bool] = False
    """Its result is true only of the very weights that it read, and no longer once those are trained again."""

    def pinned(self, workspace: str) -> Step:
        """The step as it stands when a run is planned, for one that names something which moves."""
        return self

    def run(self, context: Context) -> Result:
        raise NotImplementedError

    def outside_state(self, workspace: str) -> Any:
        """Whatever outside the recipe decides the result, such as a listing of sources."""
        return None

    def still_holds(self, result: Result, workspace: str) -> bool:
        """Whether what this step once made is still there."""
        return storage.exists(result[self.MAKES])

    def handed_on(self, result: Result, steps: Mapping[str, Step]) -> Result:
        """The result as this recipe's later steps and its user get it."""
        return result

    def ends_run(self, steps: Mapping[str, Step], results: Mapping[str, Result], workspace: str) -> str | None:
        """Why the steps after it need not run, if the `results` so far show that."""
        return None

    def check(self, name: str, steps: Mapping[str, Step], profile: ClusterProfile) -> None:
        """Refuse what is sure to fail, before anything runs."""

    def longest_posed_clips(self) -> tuple[int, float] | None:
        """For a dataset: their frames, and their step in metres."""
        return None

    def memory_gb(self, steps: Mapping[str, Step], profile: ClusterProfile) -> float | None:
        """An estimate of the device memory that each worker needs, for steps that have one."""
        return None

    def upstream(self) -> dict[str, list[str]]:
        """The steps that each field names."""
        values = {field: getattr(self, field) or [] for field in self.READS}
        return {field: [value] if isinstance(value, str) else list(value) for field, value in values.items()}

    def own_settings(self) -> dict[str, Any]:
        """Without the names of other steps, which are no part of its identity."""
        return self.model_dump(mode="json", exclude=set(self.READS))

    def inherited_settings(self, steps: Mapping[str, Step]) -> dict[str, Any]:
        """Those of earlier steps that decide this one's result, and not their own."""
        return {}

    def part[Part: Settings](self, kind: type[Part]) -> Part:
        """The settings that this step inherits from `kind`."""
        return kind.model_validate(self.model_dump(include=set(kind.model_fields), exclude_unset=True))


def ancestors(name: str, steps: Mapping[str, Step]) -> list[str]:
    """A step and all that it depends on, in the recipe's order."""
    needed = {name}
    for other in reversed(list(steps)):
        if other in needed:
            needed.update(*steps[other].upstream().values())
    return [other for other in steps if other in needed]
