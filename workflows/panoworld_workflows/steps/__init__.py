"""The kinds of step, by the names that recipes use. They import their work lazily, so that `plan` is quick."""

from panoworld_workflows.steps.base import Base
from panoworld_workflows.steps.data import Curate, Dataset, RawFlights, Simulate
from panoworld_workflows.steps.encode import Encode
from panoworld_workflows.steps.ode_pairs import OdePairs
from panoworld_workflows.steps.refresh import Champion, Promote
from panoworld_workflows.steps.release import Evaluate, FitReferences, Register
from panoworld_workflows.steps.step import Step
from panoworld_workflows.steps.training import Train

KINDS: dict[str, type[Step]] = {
    "simulate": Simulate,
    "raw_flights": RawFlights,
    "curate": Curate,
    "dataset": Dataset,
    "base": Base,
    "encode": Encode,
    "train": Train,
    "ode_pairs": OdePairs,
    "references": FitReferences,
    "evaluate": Evaluate,
    "register": Register,
    "champion": Champion,
    "promote": Promote,
}
