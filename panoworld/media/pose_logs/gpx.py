"""GPX tracks."""

import numpy as np

from panoworld.errors import InputError
from panoworld.media.log_settings import LogSettings
from panoworld.media.pose_logs.cells import unix_time
from panoworld.media.pose_logs.samples import Samples, Source, rows_with_fix
from panoworld.media.pose_logs.tables import open_text


def read_gpx(data: bytes, name: str, _settings: LogSettings) -> Samples:
    import gpxpy
    from gpxpy.gpx import GPXException

    fix = "Export the recorded track again as GPX"
    try:
        points = list(gpxpy.parse(open_text(data).read().lstrip()).walk(only_points=True))
    except (GPXException, ValueError) as error:
        raise InputError(name, f"is not valid GPX ({str(error)[:200]})", fix) from None
    if not points:
        raise InputError(name, "has no track points (routes and waypoints are plans, not recordings)", fix)
    times = np.array([unix_time(point.time) if point.time else np.nan for point in points])
    if np.isnan(times).all():
        raise InputError(name, "has no times in its track", f"{fix}, with times such as 2024-12-31T23:59:59Z")

    positions = np.array([(point.latitude, point.longitude, point.elevation) for point in points], dtype=float)
    source, notes = Source(name, np.arange(len(points)) + 1, "track point"), ["Unix times"]
    source.refuse(~np.isfinite(positions[:, :2]).all(axis=1), "has a position that is not a finite number")
    rows = rows_with_fix(positions[:, :2], True, name, notes)
    source[rows].refuse(np.isnan(times[rows]), "has no time such as 2024-12-31T23:59:59Z")
    return Samples(source[rows], "gpx", "own", times[rows], positions[rows], geodetic=True, notes=notes)
