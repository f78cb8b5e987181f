"""Logs with a row for each pose: TUM, EuRoC, AirSim, Unity and any CSV."""

from typing import get_args

import numpy as np
from scipy.spatial.transform import Rotation

from panoworld.arrays import Floats
from panoworld.errors import InputError
from panoworld.media.log_settings import AxesName, Format, LogSettings
from panoworld.media.pose_logs import units
from panoworld.media.pose_logs.axes import AXES, inverted
from panoworld.media.pose_logs.cells import METRES, SECONDS
from panoworld.media.pose_logs.columns import (
    CARTESIAN,
    EULER,
    NUMBERED_QUATERNION,
    QUATERNION,
    Column,
    Columns,
    find_columns,
    is_header,
    table_format,
)
from panoworld.media.pose_logs.log import Clock
from panoworld.media.pose_logs.samples import Samples, Source, rows_with_fix
from panoworld.media.pose_logs.tables import Table

_FORMAT_AXES: dict[Format, AxesName] = {"airsim": "ned", "unity": "unity", "dji_csv": "ned"}
DAY = 86_400


def find_table(data: bytes, name: str, settings: LogSettings) -> tuple[Table, Format]:
    table = Table.find(data, name, lambda headings: is_header(headings, settings))
    return table, table_format(table, settings)


def read_table(table: Table, kind: Format, settings: LogSettings, columns: Columns | None = None) -> Samples:
    return _Rows(table, kind, settings, columns or find_columns(table, kind, settings)).samples()


class _Rows:
    """The rows of a table that have a position, and the notes made while they are converted."""

    def __init__(self, table: Table, kind: Format, settings: LogSettings, columns: Columns) -> None:
        self.table, self.kind, self.settings, self.columns = table, kind, settings, columns
        self.notes: list[str] = []
        self.geodetic = "latitude" in columns
        time_column = columns["time"].index if "time" in columns else None
        values, source, self.dated = table.read([column.index for column in columns.values()], time_column)
        self.values = dict(zip(columns, values.T, strict=True))
        horizontal = self._stack(*[role for role in columns if role not in ("time", "frame")][:2])
        self.rows = rows_with_fix(horizontal, self.geodetic, table.name, self.notes)
        self.source: Source = source[self.rows]
        if len(self.rows) < len(values):
            self.values = {role: column[self.rows] for role, column in self.values.items()}
        for role, column in columns.items():
            if not (self.geodetic and role == "altitude"):
                self.source.refuse(np.isnan(self.values[role]), f"has no number in {table.label(column.index)}")
        self.axes_name = self._choose_axes()
        self.axes = AXES[self.axes_name]

    def samples(self) -> Samples:
        positions, rotations, (times, clock) = self._positions(), self._rotations(), self._times()
        if self.settings.direction == "world_to_camera":
            if rotations is None or "x" not in self.columns:
                cause = "needs x, y, z and an attitude to be read as world_to_camera"
                raise InputError(self.table.name, cause, "Remove the log setting `direction`")
            self.notes.append("world to camera")
            positions, rotations = inverted(positions, rotations)
        positions = self.axes.positions(positions) if "x" in self.columns else positions
        rotations = None if rotations is None else self.axes.rotations(rotations)
        return Samples(self.source, self.kind, clock, times, positions, rotations, self.geodetic, self.notes)

    def _stack(self, *roles: str) -> Floats:
        return np.column_stack([self.values[role] for role in roles])

    def _choose_axes(self) -> AxesName:
        """Plain x, y, z and a quaternion are ours, as in TUM. Angles have no such default."""
        has_angles = bool(self.columns.keys() & {"yaw", "rotx"})
        has_attitude = has_angles or bool(self.columns.keys() & {"qw", "q1"})
        by_compass = "down" in self.columns or ("yaw" in self.columns and "heading" in self.columns["yaw"].name)
        axes = self.settings.axes or _FORMAT_AXES.get(self.kind)
        if "x" in self.columns:
            if axes is None and has_angles:
                cause = "has angles, and does not say which axes they turn about"
                fix = f"Set the log setting `axes` to one of {', '.join(get_args(AxesName))}"
                raise InputError(self.table.name, cause, fix)
            return axes or "enu"
        axes = axes or ("ned" if by_compass else None)
        if has_attitude and axes not in ("enu", "ned"):
            cause = "does not say whether its attitude is measured from north or from east"
            fix = "Set the log setting `axes` to ned (yaw clockwise from north) or enu (anticlockwise from east)"
            raise InputError(self.table.name, cause, fix)
        return axes or "enu"

    def _metres(self, role: str, default: float = 1.0) -> Floats:
        values: Floats = self.values[role]
        # Beside degrees, a folder's `scale` may be meant for its other logs.
        scale = None if self.geodetic and self.columns[role].unit in METRES else self.settings.scale
        if scale and self.geodetic:
            self.notes.append(f"{scale:g} m a unit of altitude")
        return values * (scale or units.metres_per_unit(self.columns[role], default, self.table.name))

    def _positions(self) -> Floats:
        if self.geodetic:
            heights = self._metres("altitude") if "altitude" in self.columns else np.full(len(self.rows), np.nan)
            return np.column_stack([self._stack("latitude", "longitude"), heights])
        if "east" in self.columns:
            vertical = next(role for role in ("up", "down", "altitude") if role in self.columns)
            self.notes.append(f"positions east, north and {vertical}")
            up = self._metres(vertical) * (-1 if vertical == "down" else 1)
            return np.column_stack([self._metres("east"), self._metres("north"), up])
        # Mapping programs head longitude and latitude X and Y, and write no attitude.
        declared = self.columns["x"].unit or self.settings.columns or self.settings.scale or self.kind != "csv"
        if len(self.columns) <= 4 and not declared and units.could_be_degrees(self._stack("x", "y")):
            cause = "has numbers that could be latitude and longitude as well as x and y"
            raise InputError(self.table.name, cause, "Head the columns `x_m,y_m,z_m`, `lat,lon,alt` or `lon,lat,alt`")
        scale = self.settings.scale or units.metres_per_unit(self.columns["x"], self.axes.metres, self.table.name)
        self.notes.append(self.axes.summary(scale))
        return np.column_stack([self._metres(role, scale) for role in CARTESIAN])

    def _rotations(self) -> Rotation | None:
        if self.columns.keys() & {"qw", "q1"}:
            return self._from_quaternions()
        return self._from_angles() if self.columns.keys() & {"yaw", "rotx"} else None

    def _from_quaternions(self) -> Rotation:
        if "qw" in self.columns:
            order = "".join(sorted("xyzw", key=lambda axis: self.columns[f"q{axis}"].index))
            if self.settings.quaternion_order not in (None, order):
                cause = f"has its quaternion in columns named {order}, but is set to {self.settings.quaternion_order}"
                fix = "Remove the log setting `quaternion_order`, or overrule the header with `columns`"
                raise InputError(self.table.name, cause, fix)
            self.notes.append(f"quaternion {order}")
            return self.source.rotations(self._stack(*QUATERNION))
        if self.settings.quaternion_order is None:
            cause = "numbers the parts of its quaternion, so w may be first or last"
            raise InputError(self.table.name, cause, "Set the log setting `quaternion_order` to wxyz or xyzw")
        self.notes.append(f"quaternion {self.settings.quaternion_order}")
        parts = self._stack(*(role for role in NUMBERED_QUATERNION if role in self.columns))
        return self.source.rotations(parts[:, [self.settings.quaternion_order.index(axis) for axis in "xyzw"]])

    def _from_angles(self) -> Rotation:
        roles = [f"rot{axis.lower()}" for axis in self.axes.euler_order] if "rotx" in self.columns else list(EULER)
        angles = np.column_stack([self.values.get(role, np.zeros(len(self.rows))) for role in roles])
        in_degrees = self.axes_name in ("unity", "unreal") or self.kind == "dji_csv"
        named = [self.settings.angle_unit or self.columns.get(role, Column(0)).unit for role in roles]
        usual = named[0] or ("degrees" if in_degrees else None)
        each = [units.angle_unit(angles, own or usual, self.table.name) for own in named]
        order = self.settings.euler_order or self.axes.euler_order
        level = "" if roles[1] in self.columns else ", yaw only"
        self.notes.append(f"{self.axes_name} angles in {' and '.join(dict.fromkeys(each))} about {order}{level}")
        return self.axes.from_angles(np.where(np.array(each) == "degrees", np.radians(angles), angles), order)

    def _times(self) -> tuple[Floats, Clock]:
        if "time" not in self.columns:
            self.notes.append("one row a frame")
            frames = self.values.get("frame")
            return (self.rows.astype(float) if frames is None else frames - frames.min()), "frames"
        times = self.values["time"]
        if self.dated:
            self.notes.append("times from dates and clock times")
            return (np.unwrap(times, period=DAY) if times.max() < DAY else times), "own"
        stated = self.settings.time_unit or self.columns["time"].unit
        unit = units.time_unit(times, stated, self.kind, self.table.name)
        could_be_euroc = self.kind == "tum" and unit == "ns" and self.table.delimiter == "," and not self.table.header
        if could_be_euroc and not (self.settings.format or self.settings.quaternion_order):
            cause = "has the columns of TUM (w last) but the commas and nanoseconds of EuRoC (w first)"
            raise InputError(self.table.name, cause, "Set the log setting `quaternion_order` to wxyz or xyzw")
        self.notes.append(f"times in {unit}")
        return times / round(1 / SECONDS[unit]), "own"
