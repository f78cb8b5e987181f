"""PX4 ULog: the estimator's local position and attitude."""

import io
import struct

import numpy as np

from panoworld.arrays import Array, Floats
from panoworld.errors import InputError
from panoworld.geometry.poses import interpolate
from panoworld.media.log_settings import LogSettings
from panoworld.media.pose_logs.axes import AXES
from panoworld.media.pose_logs.samples import Samples, Source

MAGIC = b"ULog\x01\x12\x35"
POSITION, ATTITUDE = "vehicle_local_position", "vehicle_attitude"
LONGEST_BRIDGE = 1.0
"""Seconds between two positions. A longer gap stays a gap."""


def read_ulog(data: bytes, name: str, _settings: LogSettings) -> Samples:
    topics, ned = _topics(data, name), AXES["ned"]
    notes = [ned.description, "times since boot"]
    position = topics.get(POSITION, {})
    valid = np.asarray(position.get("xy_valid", False), dtype=bool)
    if not valid.any():
        notes.append("the estimator never had a valid horizontal position")
    times, positions = _series(position, ("x", "y", "z"), valid if valid.any() else np.True_)
    if not len(times):
        raise InputError(name, f"has no positions in the topic {POSITION}", "Use a log of PX4's default profile")

    # Attitude changes faster and is logged more often, so positions are interpolated to its times.
    attitude_times, quaternions = _series(topics.get(ATTITUDE, {}), ("q[1]", "q[2]", "q[3]", "q[0]"), np.True_)
    edges = np.concatenate([[-np.inf], times, [np.inf]])
    bridged = np.diff(edges)[np.searchsorted(times, attitude_times)] <= LONGEST_BRIDGE
    rows = np.flatnonzero(bridged & quaternions.any(axis=1))
    if not len(rows):
        source = Source(name, np.arange(len(times)) + 1, POSITION)
        return Samples(source, "ulog", "own", times, ned.positions(positions), notes=notes)
    source = Source(name, rows + 1, ATTITUDE)
    positions = ned.positions(interpolate(attitude_times[rows], times, positions))
    rotations = ned.rotations(source.rotations(quaternions[rows]))
    return Samples(source, "ulog", "own", attitude_times[rows], positions, rotations, notes=notes)


def _topics(data: bytes, name: str) -> dict[str, dict[str, Array]]:
    from pyulog import ULog
    from pyulog.exceptions import ULogException

    try:
        log = ULog(io.BytesIO(data), [POSITION, ATTITUDE])
    except (ULogException, TypeError, ValueError, LookupError, RuntimeError, struct.error) as error:
        raise InputError(name, f"is not a readable ULog ({error})", "Copy it from the vehicle again") from None
    return {topic.name: topic.data for topic in log.data_list if topic.multi_id == 0}


def _series(topic: dict[str, Array], fields: tuple[str, ...], valid: Array | np.bool_) -> tuple[Floats, Floats]:
    """Increasing seconds (N,) and values (N, fields). PX4 writes NaN for what it does not know yet."""
    if not topic.keys() >= {"timestamp", *fields}:
        return np.empty(0), np.empty((0, len(fields)))
    values = np.column_stack([topic[field] for field in fields]).astype(float)
    known = valid & np.isfinite(values).all(axis=1)
    times, rows = np.unique(topic["timestamp"][known] / 1e6, return_index=True)
    return times, values[known][rows]
