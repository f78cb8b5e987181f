"""What every format's reader produces, and the cleaning that they all share."""

from dataclasses import dataclass, field

import numpy as np
from scipy.spatial.transform import Rotation

from panoworld.arrays import Array, Floats
from panoworld.errors import InputError
from panoworld.geometry.poses import Trajectory, arc_length
from panoworld.media.pose_logs.log import Clock, PoseLog

METRES_PER_DEGREE = 111_320
FURTHEST = 1e9
"""Metres. Earth-centred and UTM coordinates are a hundred times smaller."""
PROJECTED = 1e5
"""Metres. Every UTM easting is larger."""
QUATERNION_LENGTHS = (0.5, 2.0)
SHUFFLED = 5
"""How many times longer a path may become by sorting it."""


@dataclass(frozen=True)
class Source:
    """Where each row came from, for messages."""

    name: str
    numbers: Array
    noun: str = "line"

    def __getitem__(self, rows: Array) -> Source:
        return Source(self.name, self.numbers[rows], self.noun)

    def refuse(self, bad: Array | np.bool_, cause: str, fix: str = "Correct it or delete it") -> None:
        """Raise for the first row that is `bad`, if any is."""
        if bad.any():
            raise InputError(self.name, f"{self.noun} {self.numbers[bad.argmax()]} {cause}", fix)

    def rotations(self, quaternions: Floats) -> Rotation:
        """From quaternions (N, 4) with w last, which need only be near unit length."""
        lengths = np.linalg.norm(np.clip(quaternions, -1e6, 1e6), axis=1)
        self.refuse(lengths == 0, "has a zero quaternion, which is no rotation", "Write x, y, z = 0 and w = 1 for none")
        bad = ~((lengths >= QUATERNION_LENGTHS[0]) & (lengths <= QUATERNION_LENGTHS[1]))
        cause = f"has a quaternion of length {lengths[bad.argmax()]:.3g} instead of 1"
        self.refuse(bad, cause, "Correct it, or say what the columns hold with the log setting `columns`")
        return Rotation.from_quat(quaternions)


@dataclass(frozen=True)
class Samples:
    """Rows in the file's order, already in seconds and in our axes."""

    source: Source
    format: str
    clock: Clock
    times: Floats
    positions: Floats
    """(N, 3) metres; if `geodetic`, degrees of latitude and longitude, and a height in metres or NaN."""
    rotations: Rotation | None = None
    geodetic: bool = False
    notes: list[str] = field(default_factory=list)


def without_fix(horizontal: Floats, geodetic: bool) -> Array:
    """Which rows of (N, 2) have no position: nothing at all, or the 0, 0 that receivers write before they lock."""
    distances = np.abs(horizontal).max(axis=1)
    zero_is_no_place = geodetic or PROJECTED < distances[distances > 0].min(initial=np.inf) < np.inf
    return np.asarray(np.isnan(horizontal).all(axis=1) | ((distances == 0) & zero_is_no_place))


def rows_with_fix(horizontal: Floats, geodetic: bool, name: str, notes: list[str]) -> Array:
    """The numbers of the rows of (N, 2) that have a position. `notes` is told about the others."""
    rows = np.flatnonzero(~without_fix(horizontal, geodetic))
    if not len(rows):
        cause = "has no position: the GPS never locked, or this device records none"
        raise InputError(name, cause, "Use a log that has positions, or curate the video without this one")
    if len(rows) < len(horizontal):
        notes.append(f"rows without a position dropped: {len(horizontal) - len(rows)}")
    return rows


def to_pose_log(samples: Samples, keep_attitude: bool) -> PoseLog:
    """Order the rows by time, keep the first of each time, and turn geodetic positions into metres."""
    notes, source = list(samples.notes), samples.source
    times, rows = np.unique(samples.times, return_index=True)
    if len(times) == 1 and np.ptp(np.nan_to_num(samples.positions), axis=0).any():
        cause = f"gives the same time, {times[0]:g}, to all {len(samples.times)} rows"
        raise InputError(source.name, cause, "Write the times with all their digits")
    _check_one_clock(samples)
    if len(times) < len(samples.times):
        notes.append(f"repeated times dropped: {len(samples.times) - len(times)}")
    if (np.diff(rows) < 0).any():
        notes.append("sorted by time")

    positions, resolution = samples.positions[rows].astype(float), 0.0
    if samples.geodetic:
        resolution = _geodetic_resolution(positions[:, :2])
        positions = _east_north_up(times, positions, source[rows], notes)
    source[rows].refuse(~(np.abs(positions) <= FURTHEST).all(axis=1), f"has a position beyond {FURTHEST:g} m")
    rotations = samples.rotations[rows] if keep_attitude and samples.rotations is not None else None
    if rotations is None:
        notes.append("no attitude")
    return PoseLog(Trajectory(times, positions, rotations), samples.format, "; ".join(notes), samples.clock, resolution)


def _check_one_clock(samples: Samples) -> None:
    """Sorting puts stray rows in place, but would shuffle two flights whose clocks both start from zero."""
    steps = np.diff(samples.times)
    if (steps < 0).any():
        places = np.clip(samples.positions[:, : 2 if samples.geodetic else 3], -FURTHEST, FURTHEST)
        as_written, by_time = (arc_length(path)[-1] for path in (places, places[samples.times.argsort(kind="stable")]))
        if by_time > SHUFFLED * as_written:
            cause = f"goes {-steps.min():g} s back in time, and the rows from there on are another flight"
            samples.source.refuse(np.append(False, steps == steps.min()), cause, "Split the log there")


def _east_north_up(times: Floats, geodetic: Floats, source: Source, notes: list[str]) -> Floats:
    import pymap3d

    latitudes, longitudes, heights = geodetic.T
    fix = "Give degrees, and check their order: the log settings `gps_order` and `columns` change it"
    source.refuse(~(np.abs(latitudes) <= 90), "has a latitude beyond ±90°", fix)
    source.refuse(~(np.abs(longitudes) <= 360), "has a longitude beyond ±360°", fix)
    known = np.isfinite(heights)
    heights = np.interp(times, times[known], heights[known]) if known.any() else np.zeros(len(times))
    notes.append(f"metres east, north and up of latitude {latitudes[0]:.6f}, longitude {longitudes[0]:.6f}")
    if not known.any():
        notes.append("no altitude, so level flight is assumed")
    origin = latitudes[0], longitudes[0], heights[0]
    return np.column_stack(pymap3d.geodetic2enu(latitudes, longitudes, heights, *origin))


def _geodetic_resolution(degrees: Floats) -> float:
    for decimals in range(3, 8):
        if np.abs(degrees - degrees.round(decimals)).max() < 1e-11:
            return float(METRES_PER_DEGREE / 10**decimals)
    return 0.0
