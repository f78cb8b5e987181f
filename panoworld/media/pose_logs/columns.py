"""Which column of a table holds what: from the user's map, the header or the format."""

import difflib
import re
from dataclasses import dataclass

from panoworld.errors import InputError
from panoworld.media.log_settings import Format, LogSettings
from panoworld.media.pose_logs.cells import is_value, name_and_unit
from panoworld.media.pose_logs.tables import Table

CARTESIAN, GEODETIC, COMPASS = ("x", "y", "z"), ("latitude", "longitude", "altitude"), ("east", "north", "up", "down")
QUATERNION, EULER = ("qx", "qy", "qz", "qw"), ("yaw", "pitch", "roll")
NUMBERED_QUATERNION, AXIS_ANGLES = ("q0", "q1", "q2", "q3", "q4"), ("rotx", "roty", "rotz")
TUM = ("time", *CARTESIAN, *QUATERNION)

_ALIASES = {
    "time": "t ts timestamp timestamps stamp times sec secs seconds elapsed elapsedtime datetime utc unixtime",
    "frame": "frameindex frameid framenumber frameno frameidx",
    "latitude": "lat gpslat gpslatitude",
    "longitude": "lon lng long longtitude gpslon gpslongitude",
    "altitude": "alt height ele elevation gpsalt gpsaltitude relalt",
    "east": "easting",
    "north": "northing",
    "yaw": "heading compassheading",
    **{axis: f"t{axis} p{axis} pos{axis} {axis}pos position{axis} location{axis} prsr{axis}" for axis in "xyz"},
    **{f"q{axis}": f"quat{axis} quaternion{axis} orientation{axis} qrs{axis}" for axis in "xyzw"},
    **{f"rot{axis}": f"r{axis} rotation{axis} euler{axis}" for axis in "xyzw"},
    **dict.fromkeys(("up", "down", "pitch", "roll", *NUMBERED_QUATERNION), ""),
}
_ROLES = {name: role for role, aliases in _ALIASES.items() for name in (role, *aliases.split())}
_ROW_NUMBERS = ("", "id", "idx", "index", "n", "no", "point", "waypoint")
_SIGNATURES: dict[Format, set[str]] = {
    "dji_csv": {"osdlatitude", "osdlongitude"},
    "euroc": {"prsrx", "prsry", "prsrz"},
    "airsim": {"timestamp", "posx", "posy", "posz", "qw", "imagefile"},
    "unity": {"posx", "posy", "posz", "rotx", "roty", "rotz"},
}
_WITHOUT_HEADER: dict[Format, tuple[str, ...]] = {
    "tum": TUM,
    "euroc": ("time", *CARTESIAN, "qw", "qx", "qy", "qz"),
    "unity": ("frame", *CARTESIAN, *AXIS_ANGLES),
}


@dataclass(frozen=True)
class Column:
    index: int
    name: str = ""
    unit: str | None = None


Columns = dict[str, Column]


def header_columns(table: Table) -> list[Column]:
    return [Column(index, *name_and_unit(heading)) for index, heading in enumerate(table.header or [])]


def is_header(headings: list[str], settings: LogSettings) -> bool:
    names = {_short(name_and_unit(heading)[0]) for heading in headings}
    mapped = {name_and_unit(name)[0] for name in settings.columns.values() if isinstance(name, str)}
    return len(names & (_ROLES.keys() | mapped | _SIGNATURES["dji_csv"])) >= 2


def table_format(table: Table, settings: LogSettings) -> Format:
    if settings.format:
        return settings.format
    names = [column.name for column in header_columns(table) if column.name]
    for kind, signature in _SIGNATURES.items():
        if signature <= set(names):
            return kind
    if settings.columns:
        return "csv"
    if table.header:
        return "tum" if tuple(_ROLES.get(name) for name in names) == TUM else "csv"
    by_width: dict[int, Format] = {8: "tum", 12: "kitti"}
    return by_width.get(table.width, "csv")


def mapped_columns(table: Table, settings: LogSettings) -> Columns:
    return {role: _mapped_column(table, role, wanted) for role, wanted in settings.columns.items()}


def find_columns(table: Table, kind: Format, settings: LogSettings) -> Columns:
    """Only the columns to read: one clock, one kind of position, and at most one kind of attitude."""
    mapped = mapped_columns(table, settings)
    found: dict[str, list[Column]] = {role: [column] for role, column in mapped.items()}
    taken = {column.index for column in mapped.values()}
    if len(taken) < len(mapped):
        raise InputError(table.name, "has one column mapped to two things", "Correct the log setting `columns`")
    for role, column in _named_columns(table, kind, settings):
        if role not in mapped and column.index not in taken:
            found.setdefault(role, []).append(column)
    if "rotw" in found:
        found.update({f"q{axis}": found.pop(f"rot{axis}") for axis in "xyzw" if f"rot{axis}" in found})

    def choose(*groups: tuple[str, ...]) -> list[str]:
        present = [group for group in groups if found.keys() & set(group[:2] if group is GEODETIC else group)]
        chosen = max(present, key=lambda group: bool(mapped.keys() & set(group)), default=())
        return [role for role in chosen if role in found]

    position = choose(CARTESIAN, GEODETIC, COMPASS)
    if found.keys() >= {*CARTESIAN, *GEODETIC[:2]} and not mapped.keys() & {*CARTESIAN, *GEODETIC}:
        cause = "has both x, y, z and latitude and longitude, either of which could be its position"
        raise _unmapped(table, cause, f"{{latitude: {found['latitude'][0].index + 1}}}")
    if position == ["east", "north"] and "altitude" in found:
        position.append("altitude")
    attitude = [] if settings.attitude == "none" else choose(QUATERNION, NUMBERED_QUATERNION, EULER, AXIS_ANGLES)
    if attitude == ["yaw"] and "latitude" in position and "yaw" not in mapped:
        attitude = []  # A lone heading beside GPS is usually the course over the ground.
    clock = choose(("time",), ("frame",))
    _check_complete(table, position, attitude)
    if not clock and not mapped and _has_other_values(table, [found[role][0] for role in position + attitude]):
        raise _unmapped(table, "has no column known as a time or a frame number", "{time: 1}")
    for role in (*clock, *position, *attitude):
        if len(found[role]) > 1:
            labels = " and ".join(table.label(column.index) for column in found[role][:2])
            raise _unmapped(table, f"has both {labels} for {role}", f"{{{role}: {found[role][0].index + 1}}}")
    return {role: found[role][0] for role in (*clock, *position, *attitude)}


def _named_columns(table: Table, kind: Format, settings: LogSettings) -> list[tuple[str, Column]]:
    named = [(_ROLES[_short(column.name)], column) for column in header_columns(table) if _short(column.name) in _ROLES]
    if table.width == 3 and not table.header and kind == "csv":
        return [(role, Column(index)) for index, role in enumerate(CARTESIAN)] if not settings.columns else []
    if len(named) >= 2 or kind not in _WITHOUT_HEADER:
        return named
    roles = _WITHOUT_HEADER[kind]
    if settings.quaternion_order and "qw" in roles:
        roles = (*roles[:4], *(f"q{axis}" for axis in settings.quaternion_order))
    if table.width < len(roles):
        cause = f"line {table.first_line} has {table.width} values, and a {kind} row has {len(roles)}"
        raise InputError(table.name, cause, f"Write `{' '.join(roles)}`, or change the log setting `format`")
    return [(role, Column(index)) for index, role in enumerate(roles)]


def _has_other_values(table: Table, used: list[Column]) -> bool:
    """Whether a column that is left over could be a clock. Row numbers and words cannot."""
    counters = [column for column in header_columns(table) if column.name in _ROW_NUMBERS]
    harmless = {column.index for column in used + counters}
    return any(is_value(cell) for index, cell in enumerate(table.first_row) if index not in harmless)


def _short(name: str) -> str:
    """ROS writes `field.pose.position.x`."""
    return name.removeprefix("field").removeprefix("pose").removeprefix("pose") or name


def _mapped_column(table: Table, role: str, wanted: str | int) -> Column:
    columns, headings = header_columns(table), table.header or []
    if isinstance(wanted, str) and re.fullmatch("[1-9][0-9]{0,4}", wanted) and wanted not in headings:
        wanted = int(wanted)
    if isinstance(wanted, int) and wanted <= table.width:
        return columns[wanted - 1] if wanted <= len(columns) else Column(wanted - 1)
    matches = [column for column in columns if headings[column.index] == wanted]
    matches = matches or [column for column in columns if column.name == name_and_unit(str(wanted))[0]]
    if len(matches) == 1:
        return matches[0]
    close = difflib.get_close_matches(str(wanted), headings, n=1)
    hint = f"did you mean {close[0]!r}?" if close and not matches else f"give its number, from 1 to {table.width}"
    cause = f"has {len(matches) or 'no'} columns {wanted!r}"
    raise InputError(table.name, cause, f"Correct the log setting `columns.{role}` ({hint})")


def _check_complete(table: Table, position: list[str], attitude: list[str]) -> None:
    if not position and not table.header:
        cause = f"line {table.first_line} has {table.width} values and no header (x y z has 3, TUM has 8, KITTI has 12)"
        raise _unmapped(table, cause, "{time: 1, x: 2, y: 3, z: 4}")
    if len(position) != 3 and position != ["latitude", "longitude"]:
        raise _unmapped(table, "has no columns known as x, y and z, or as latitude and longitude", "{x: 2, y: 3, z: 4}")
    needed = 4 if attitude and attitude[0].startswith("q") else 3
    if attitude not in ([], ["yaw"]) and len(attitude) != needed:
        cause = f"has {', '.join(attitude)}, where an attitude needs {needed} columns"
        raise _unmapped(table, cause, "{qx: 5, qy: 6, qz: 7, qw: 8}")


def _unmapped(table: Table, cause: str, example: str) -> InputError:
    header = f" (its header is {', '.join(table.header)[:160]})" if table.header else ""
    fix = f"Name the columns in a header such as `t,x,y,z`, or with the log setting `columns`, as in {example}"
    return InputError(table.name, cause + header, fix)
