"""The units of a table's columns: as the user set them, as the header states them, or as only the values allow."""

import numpy as np

from panoworld.arrays import Floats
from panoworld.errors import InputError
from panoworld.media.log_settings import Format
from panoworld.media.pose_logs.cells import METRES, SECONDS
from panoworld.media.pose_logs.columns import Column

UNIX_TIMES = (9.4e8, 4.2e9)
"""Seconds: from 2000 to 2100."""
SHORTEST_STEP = 1 / 1000
LONGEST_STEP = 15.0
"""Seconds between rows. A longer step is more likely to be in milliseconds."""
AMBIGUOUS_STEP = 2.0
"""From here up, a step could be the milliseconds of a log at up to 500 Hz."""
MOST_WAYPOINTS = 50
_FORMAT_TIME_UNITS: dict[Format, str] = {"euroc": "ns", "airsim": "ms"}


def time_unit(times: Floats, stated: str | None, kind: Format, name: str) -> str:
    if stated in SECONDS:
        return stated
    steps = np.diff(np.unique(times))
    step = float(np.median(steps)) if len(steps) else 0.0
    for unit, seconds in SECONDS.items():
        plausible_step = not step or SHORTEST_STEP / 2 < step * seconds <= 4 * LONGEST_STEP
        if UNIX_TIMES[0] < np.median(times) * seconds < UNIX_TIMES[1] and plausible_step:
            return unit
    if kind in _FORMAT_TIME_UNITS:
        return _FORMAT_TIME_UNITS[kind]
    # Typed waypoints are few and may be far apart, and TUM is in seconds by definition.
    waypoints = (step <= LONGEST_STEP and len(times) <= MOST_WAYPOINTS) or (kind == "tum" and len(times) < 10)
    if stated is None and 0 < step < SHORTEST_STEP / 2:
        cause = f"has times only {step:.2g} apart, which may be a spreadsheet's days"
        raise InputError(name, cause, "Write them as 2024-12-31 23:59:59.5, or set the log setting `time_unit` to s")
    if stated is None and (step < AMBIGUOUS_STEP or waypoints):
        return "s"
    cause = f"has times {step:g} apart, " + (f"in {stated!r}" if stated else "which may or may not be seconds")
    raise InputError(name, cause, "Set the log setting `time_unit` to s, ms, us or ns")


def metres_per_unit(column: Column, default: float, name: str) -> float:
    if column.unit is None:
        return default
    if column.unit not in METRES:
        cause = f"gives {column.name} in {column.unit!r}, which is not one of {', '.join(METRES)}"
        raise InputError(name, cause, "Correct the header, or set the log setting `scale` to the metres in one unit")
    return METRES[column.unit]


def could_be_degrees(horizontal: Floats) -> bool:
    """As metres, these places (N, 2) would be far from the origin and yet within a hand's breadth of each other."""
    return bool(1 < np.abs(horizontal).max() <= 180 and 0 < np.ptp(horizontal, axis=0).max() < 0.1)


def angle_unit(angles: Floats, stated: str | None, name: str) -> str:
    if stated in ("degrees", "radians"):
        return stated
    largest = np.abs(angles).max()
    # Radians pass 2π only where a turn is counted on, and then a row adds little.
    unwrapped = len(angles) > 1 and np.abs(angles[0]).max() <= 2 * np.pi and np.abs(np.diff(angles, axis=0)).max() < 0.5
    if largest == 0 or (largest > 2 * np.pi + 0.01 and not unwrapped):
        return "degrees"
    cause = f"has angles up to {largest:.3g}, which could be degrees or radians"
    raise InputError(name, cause, "Set the log setting `angle_unit` to one of the two")
