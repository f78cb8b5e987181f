"""The step that makes the pairs for causal ODE initialisation."""

from collections.abc import Mapping
from typing import ClassVar

from panoworld.errors import InputError
from panoworld.training.settings import PairSettings
from panoworld_actors.cluster import ClusterProfile
from panoworld_workflows.steps.step import Context, Result, Step
from panoworld_workflows.steps.training import Train, stages_of


class OdePairs(Step, PairSettings):
    MAKES = "windows"
    READS: ClassVar[Mapping[str, str]] = {"model": "model", "windows": "windows"}

    model: str
    windows: str

    def check(self, name: str, steps: Mapping[str, Step], profile: ClusterProfile) -> None:
        if stages_of(self.model, steps)[-1:] != ["causal"]:
            raise InputError(f"step {name}", "needs a many-step causal model", "Give it the `causal` stage's model")
        # These windows must suit the causal stage, whatever else they are.
        Train(kind="train", stage="causal", model=self.model, windows=self.windows).check_inputs(name, steps)

    def run(self, context: Context) -> Result:
        from panoworld_actors.ode_pairs import make_pairs

        model, encoded = context.results[self.model]["model"], context.results[self.windows]
        index = make_pairs(model, encoded["windows"], context.folder, self.part(PairSettings), context.profile)
        return {"windows": index, "datasets": encoded["datasets"]}
