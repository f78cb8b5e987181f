"""What curation keeps about each source: its clips, how they were made, and what was left out."""

from typing import Self

from pydantic import Field

from panoworld.clips import Clip
from panoworld.errors import InputError
from panoworld.settings import Settings


class Problem(Settings):
    """Why a source, or a stretch of one, gave no clip."""

    subject: str
    cause: str
    fix: str
    measured: float | None = None
    limit: float | None = None
    start: float | None = None
    end: float | None = None
    """Seconds of the source video."""

    @classmethod
    def of(cls, error: InputError, start: float | None = None, end: float | None = None) -> Self:
        values = {name: getattr(error, name) for name in ("subject", "cause", "fix", "measured", "limit")}
        return cls(**values, start=start, end=end)

    def __str__(self) -> str:
        return str(InputError(self.subject, self.cause, self.fix))


class Findings(Settings):
    """What was measured about one flight."""

    frames: int
    seconds: float
    tracked: float
    """The share of frames whose rotation was found from features."""
    cuts: int
    rotation_from: str = "pictures"
    conventions: str | None = None
    offset: float | None = None
    offset_from: str | None = None
    offset_confidence: float | None = None
    clock_skew: float = 0.0
    """The share by which the log's clock runs faster than the video's."""
    stabilisation: str | None = None
    log_drift: float | None = None
    """Degrees a second that were taken out of the log's attitude."""
    position_noise: float | None = None
    position_outliers: int | None = None
    log_breaks: int | None = None
    path: list[tuple[float, float, float]] = Field(default_factory=list)
    residuals: list[tuple[float, float]] = Field(default_factory=list)
    """Time, and the degrees by which the log and the pictures differ over the second before it."""


class SourceRecord(Settings):
    clips: list[Clip] = Field(default_factory=list)
    problems: list[Problem] = Field(default_factory=list)
    findings: Findings | None = None
    previews: list[str] = Field(default_factory=list)
    """Base64 JPEGs: two frames of the first clip as shot, then the same two as curated."""
