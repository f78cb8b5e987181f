"""Whether the pictures turn as the log does, or the camera has already taken some of the rotation out."""

import numpy as np
from scipy.spatial.transform import Rotation

from panoworld.arrays import Floats
from panoworld.curation.rotations import best_rotation, chain, rms, robust_deviation, turns_between
from panoworld.curation.scan import Scan
from panoworld.curation.settings import Mount, Stabilisation
from panoworld.curation.sync import logged_turns, seen_turns, turn_span
from panoworld.errors import InputError
from panoworld.geometry.poses import Trajectory

_SPAN = 0.5
_PLAIN_TURN = np.radians(0.5)
_WORST_MOUNT = 3.0


def mount_rotation(mount: Mount) -> Rotation:
    return Rotation.from_euler("ZYX", [mount.yaw, mount.pitch, mount.roll], degrees=True)


def recognise_stabilisation(shot: Scan, log: Trajectory, offset: float, mount: Mount, subject: str) -> Stabilisation:
    """`log` already includes the mount. Pictures that turn in some other way than the log are refused."""
    if log.rotations is None or min(len(shot), len(log)) < 4:
        return "none"
    apart = max(turn_span(shot, log), min(_SPAN, (shot.times[-1] - shot.times[0]) / 4))
    seen, known = seen_turns(shot, chain(shot.turns), apart)(shot.times)
    logged, covered = logged_turns(log.times, log.rotations, apart)(shot.times + offset)
    seen, logged = seen[known & covered], logged[known & covered]
    if len(seen) < 4:
        return "none"
    jitter = float(np.linalg.norm(robust_deviation(np.diff(turns_between(log.rotations), 2, axis=0)))) / np.sqrt(10)
    plain = _PLAIN_TURN + 2 * jitter
    if rms(logged) > plain and rms(seen) < 0.1 * rms(logged):
        return "locked"
    if rms(logged[:, :2]) > plain and rms(seen[:, :2]) < 0.2 * rms(logged[:, :2]):
        return "levelled"
    _check_agreement(seen, logged, plain, mount, subject)
    return "none"


def _check_agreement(seen: Floats, logged: Floats, plain: float, mount: Mount, subject: str) -> None:
    disagreement = rms(seen - logged)
    # The small identity settles what the turns leave open, such as the angle about their only axis.
    products = logged.T @ seen
    missing = best_rotation(products + 1e-4 * np.linalg.norm(products) * np.eye(3))
    degrees = float(np.degrees(missing.magnitude()))
    remaining = rms(missing.apply(seen) - logged)
    if degrees > _WORST_MOUNT and disagreement > plain / 2 and remaining < min(disagreement / 3, 0.3 * rms(logged)):
        angles = (mount_rotation(mount) * missing).as_euler("ZYX", degrees=True, suppress_warnings=True)
        yaw, pitch, roll = angles.round(1) + 0.0
        fix = f"Set `mount: {{yaw: {yaw}, pitch: {pitch}, roll: {roll}}}` in flight.yaml, or correct `log.axes`"
        raise InputError(subject, f"turns about axes {degrees:.0f}° away from its log's", fix, degrees, _WORST_MOUNT)
    limit = max(2 * plain, 0.6 * max(rms(seen), rms(logged)))
    if disagreement > limit:
        fix = "Check that the log is this video's, and its `log.axes`, `log.quaternion_order` and `offset`"
        fix += "; `log.attitude: none` takes rotation from the pictures alone"
        measured, allowed = np.degrees([disagreement, limit]).tolist()
        raise InputError(subject, f"does not turn as its log does ({measured:.1f}° apart)", fix, measured, allowed)
