"""Steps that turn a trained model into a causal, real-time one."""

from panoworld_workflows.steps.step import Step

KINDS: dict[str, type[Step]] = {}
