"""What a user can declare about a pose log."""

from typing import Annotated, Any, Literal

from pydantic import Field, PositiveInt, StrictStr, field_validator

from panoworld.settings import Settings

Format = Literal["tum", "euroc", "kitti", "airsim", "unity", "csv", "dji_csv", "dji_srt", "gpx", "ulog", "matrices"]
AxesName = Literal["enu", "ned", "opencv", "opengl", "unity", "unreal"]
TimeUnit = Literal["s", "ms", "us", "ns"]
Role = Literal[
    "time", "frame", "x", "y", "z", "latitude", "longitude", "altitude", "qx", "qy", "qz", "qw", "roll", "pitch", "yaw"
]


class LogSettings(Settings):
    """The `log:` section of flight.yaml. What is left unset comes from the format, or the log is refused."""

    format: Format | None = None
    axes: AxesName | None = None
    direction: Literal["camera_to_world", "world_to_camera"] | None = None
    quaternion_order: Literal["xyzw", "wxyz"] | None = Field(None, description="Where the header does not say.")
    euler_order: Annotated[str, Field(pattern="^(XYZ|XZY|YXZ|YZX|ZXY|ZYX)$")] | None = Field(
        None, description="The body axes turned about, first to last. ZYX is yaw, pitch, roll where z is vertical."
    )
    angle_unit: Literal["degrees", "radians"] | None = None
    time_unit: TimeUnit | None = None
    scale: float | None = Field(None, gt=0, description="Metres in one of the log's units of length.")
    gps_order: Literal["lat_lon", "lon_lat"] | None = Field(None, description="Of GPS(a, b) in DJI subtitles.")
    attitude: Literal["gimbal", "aircraft", "none"] | None = None
    recording: PositiveInt | None = Field(None, description="Which video of a DJI flight record, from 1.")
    columns: dict[Role, StrictStr | PositiveInt] = Field({}, description="A header name, or a number from 1.")

    @field_validator(
        "format",
        "axes",
        "direction",
        "quaternion_order",
        "angle_unit",
        "time_unit",
        "gps_order",
        "attitude",
        mode="before",
    )
    @classmethod
    def _any_letter_case(cls, value: Any) -> Any:
        return value.lower() if isinstance(value, str) else value
