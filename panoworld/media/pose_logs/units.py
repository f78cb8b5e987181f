"""The units of a table's columns: as the user set them, as the header states them, or as only the values allow."""

import numpy as np

from panoworld.arrays import Floats
from panoworld.errors import InputError
from panoworld.media.pose_logs.cells import METRES, SECONDS
from panoworld.media.pose_logs.columns import Column
from panoworld.media.pose_logs.settings import Format

UNIX_TIMES = (9.4e8, 4.2e9)
"""Seconds: from 2000 to 2100."""
SHORTEST_STEP = 1 / 1000
LONGEST_STEP = 15.0
"""Seconds between rows. A longer step is more likely to be in milliseconds."""
AMBIGUOUS_STEP = 2.0
"""From here up, a step could be the milliseconds of a log at up to 500 Hz."""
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
    # TUM is seconds by definition, and a short list of waypoints may be any distance apart.
    in_seconds = (step <= LONGEST_STEP or len(times) < 10) if kind == "tum" else step < AMBIGUOUS_STEP
    if in_seconds and stated is None:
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
