"""What raw flights to simulate."""

from typing import Self

from pydantic import Field, model_validator

from panoworld.settings import Height, Seed, Settings


class LogFaults(Settings):
    """All zero gives an exact log."""

    lead: float = Field(3.0, le=3600, description="Seconds by which the log starts before the video.")
    position_jitter: float = Field(0.02, ge=0, description="Metres.")
    attitude_jitter: float = Field(0.2, ge=0, description="Degrees.")
    spikes: float = Field(0.5, ge=0, description="GPS spikes a second.")
    drift: float = Field(0.3, ge=0, description="Degrees a second.")


class RawFlightSettings(Settings):
    flights: int = Field(2, ge=1)
    seed: Seed = 0
    height: Height = 480
    seconds: float = Field(10, gt=0, le=3600)
    fps: float = Field(30, ge=1, le=240)
    speed: float = Field(1.2, gt=0, description="Metres a second, on average. Keep speed / fps below the clips' step.")
    shake: float = Field(1, ge=0, description="Scales roll, pitch and vibration.")
    log_rate: float = Field(100, ge=1, le=1000)
    faults: LogFaults = LogFaults()

    @model_validator(mode="after")
    def _records_something(self) -> Self:
        if self.seconds * self.fps < 2:
            raise ValueError("seconds × fps is under two frames")
        if self.faults.lead <= -self.seconds:
            raise ValueError("`faults.lead` starts the log after the video has ended")
        return self
