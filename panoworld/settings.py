"""Frozen, strict settings, and the digests that identify work."""

import difflib
import hashlib
import json
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import to_jsonable_python

from panoworld.errors import InputError

FRAMES_PER_LATENT = 4


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _suggest_known_keys(cls, values: Any) -> Any:
        for key in values if isinstance(values, Mapping) else ():
            if key not in cls.model_fields:
                close = difflib.get_close_matches(str(key).lower(), cls.model_fields, n=1)
                hint = f"did you mean {close[0]!r}?" if close else f"known keys: {', '.join(cls.model_fields)}"
                raise ValueError(f"unknown key {key!r} ({hint})")
        return values

    @classmethod
    def parse(cls, values: Any, subject: str) -> Self:
        """Validate what a user wrote in `subject`, a file or an option."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            problems = [
                ": ".join(filter(None, [".".join(map(str, item["loc"])), item["msg"].removeprefix("Value error, ")]))
                for item in error.errors()
            ]
            raise InputError(subject, "; ".join(problems), "Correct it and try again") from None


def _whole_latents(frames: int) -> int:
    if frames % FRAMES_PER_LATENT != 1:
        below = max(5, (frames - 1) // 4 * 4 + 1)
        raise ValueError(f"a clip has 4n+1 frames, such as {below} or {below + 4}, not {frames}")
    return frames


ClipFrames = Annotated[int, Field(ge=5, le=1001), AfterValidator(_whole_latents)]
Height = Annotated[int, Field(ge=16, le=2048, multiple_of=2)]
Seed = Annotated[int, Field(ge=0, lt=2**63)]
Split = Literal["train", "test"]


class ClipShape(Settings):
    """The size, length and spacing of clips. A panorama is twice as wide as it is high."""

    height: Height = 480
    frames: ClipFrames = 81
    step: float = Field(0.05, gt=0, description="Metres from one frame to the next.")


def digest(*parts: Any) -> str:
    """A short, stable name for settings and plain values."""
    text = json.dumps(to_jsonable_python(parts), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:20]
