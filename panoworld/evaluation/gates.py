"""Conditions that a model's metrics must meet before it replaces another."""

import math
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, model_validator

from panoworld.settings import Settings

_HIGHER_IS_BETTER = ("psnr", "late_psnr", "ssim", "revisit", "revisit_psnr", "direction_within_15")
_LOWER_IS_BETTER = ("fid", "fid_pole", "fid_equ", "faed", "fvd", "niqe", "path_error", "direction_error")
_MERIT: dict[str, Callable[[float], float]] = {
    **dict.fromkeys((*_HIGHER_IS_BETTER, "qalign_quality", "qalign_aesthetics"), lambda value: value),
    **dict.fromkeys(_LOWER_IS_BETTER, lambda value: -value),
    "seam": lambda value: -abs(value - 1),
}


def _known(name: str) -> str:
    if name not in _MERIT:
        raise ValueError(f"{name!r} is not one of {', '.join(_MERIT)}")
    return name


Metric = Annotated[str, AfterValidator(_known)]


class Gate(Settings):
    gain: float | None = Field(None, description="The least improvement on the baseline. Below 0 it allows a loss.")
    at_least: float | None = None
    at_most: float | None = None

    @model_validator(mode="after")
    def _asks_something(self) -> Self:
        if self.gain is None and self.at_least is None and self.at_most is None:
            raise ValueError("a gate needs `gain`, `at_least` or `at_most`")
        return self


def judge(
    metric: str, gate: Gate, metrics: Mapping[str, float | None], baseline: Mapping[str, float | None]
) -> dict[str, Any]:
    """A metric that was not computed fails its gate."""
    value, rival = (_finite(scores.get(metric)) for scores in (metrics, baseline))
    reason = _objection(_MERIT[metric], gate, value, rival)
    return {"metric": metric, "value": value, "baseline": rival, "passed": reason is None, "reason": reason}


def _objection(merit: Callable[[float], float], gate: Gate, value: float | None, rival: float | None) -> str | None:
    if value is None:
        return "was not computed"
    if gate.at_least is not None and value < gate.at_least:
        return f"is {value:.4g}, under {gate.at_least:g}"
    if gate.at_most is not None and value > gate.at_most:
        return f"is {value:.4g}, over {gate.at_most:g}"
    if gate.gain is None:
        return None
    if rival is None:
        return "was not computed for the baseline"
    gain = merit(value) - merit(rival)
    return None if gain >= gate.gain else f"went from {rival:.4g} to {value:.4g}, a gain under {gate.gain:g}"


def _finite(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None
