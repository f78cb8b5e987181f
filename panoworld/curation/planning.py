"""From a scanned video and its log to the clips that will be cut: their frames, rotations and poses."""

import itertools
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from panoworld.curation import attitude
from panoworld.curation.cutting import ClipPlan, Cutter
from panoworld.curation.positions import CleanPath, clean_positions
from panoworld.curation.records import Findings, Problem, SourceRecord
from panoworld.curation.scan import Scan
from panoworld.curation.settings import CurationSettings, Stabilisation
from panoworld.curation.sources import Source
from panoworld.curation.stabilisation import mount_rotation, recognise_stabilisation
from panoworld.curation.sync import LEAST_CONFIDENCE, Offset, estimate_offset
from panoworld.curation.tracking import PHASE_VARIANCE
from panoworld.errors import InputError
from panoworld.geometry.poses import Trajectory
from panoworld.media.pose_logs import PoseLog

_PLOTTED_POINTS = 200
_EDGE_SECONDS = 0.002
_SAME_SPAN_SECONDS = 0.25


@dataclass(frozen=True)
class FlightPlan:
    record: SourceRecord
    clips: list[ClipPlan] = field(default_factory=list)


def plan_flight(source: Source, scan: Scan, settings: CurationSettings, problems: list[Problem]) -> FlightPlan:
    """`problems` are those that scanning met. A plan with no clips has a problem that says why, first in its list."""
    cutter = Cutter(source, settings)
    found: dict[str, Any] = {}
    try:
        if len(scan) < settings.frames:
            raise too_short(source, len(scan), settings.frames)
        if named_log := source.read_log():
            _cut_posed(cutter, scan, *named_log, found)
        else:
            for stretch in _split(scan, scan.cuts | np.isinf(scan.variances)):
                cutter.cut_unposed(stretch, _from_pictures(source, stretch, "none", None))
        problems = [*problems, *cutter.problems()]
    except InputError as error:
        problems = [*problems, Problem.of(error)]
        cutter.plans.clear()
    findings = Findings(
        frames=len(scan),
        seconds=scan.times.max(initial=0),
        tracked=(scan.variances < PHASE_VARIANCE).sum() / max(len(scan) - 1, 1),
        cuts=int(scan.cuts.sum()),
        **found,
    )
    record = SourceRecord(clips=[plan.clip for plan in cutter.plans], problems=problems, findings=findings)
    return FlightPlan(record, cutter.plans)


def too_short(source: Source, frames: int, needed: int) -> InputError:
    cause = f"is too short: a clip needs {needed} frames, and it has {frames}"
    return InputError(source.video.location, cause, "Use a longer video, or lower `frames`", frames, needed)


def _cut_posed(cutter: Cutter, scan: Scan, log_name: str, log: PoseLog, found: dict[str, Any]) -> None:
    """Cut every stretch that lies in one shot and in one piece of the log. What is measured goes into `found`."""
    source, flight = cutter.source, cutter.source.flight
    found["conventions"] = f"{log.format}: {log.conventions}"
    trajectory = _camera_trajectory(log, log_name, scan, mount_rotation(flight.mount))
    path = clean_positions(trajectory.times, trajectory.positions, log.resolution, exact=log.clock == "frames")
    found |= {"position_noise": path.noise, "position_outliers": path.outliers}
    found |= {"log_breaks": max(len(path.pieces) - 1, 0)}
    if not path.pieces:
        raise InputError(log_name, "has too few positions to follow", "Give a log that covers the flight")
    cutter.check_precision(log_name, min(piece.error for piece in path.pieces))

    shots = _split(scan, scan.cuts)
    longest = max(shots, key=len)
    offset = _find_offset(source, longest, scan, log, trajectory, path)
    found |= {"offset": offset.seconds, "offset_from": offset.source, "offset_confidence": offset.confidence}
    stabilisation = flight.stabilisation
    if stabilisation == "auto":
        stabilisation = recognise_stabilisation(longest, trajectory, offset.seconds, flight.mount, cutter.subject)
    fused = trajectory.rotations is not None and stabilisation == "none"
    found |= {"stabilisation": stabilisation, "rotation_from": "pictures and log" if fused else "pictures"}

    drifts, flown, residuals = [0.0], [], []
    for shot in shots:
        seconds = offset.seconds
        # An edit may have taken time out of the video at a cut.
        if shot is not longest and log.clock == "own" and flight.offset is None:
            own = estimate_offset(shot, trajectory, path)
            seconds = own.seconds if own.confidence >= LEAST_CONFIDENCE else seconds
        for piece in path.pieces:
            ends = np.array([piece.start - _EDGE_SECONDS, piece.end + _EDGE_SECONDS]) - seconds
            covered = shot[slice(*np.searchsorted(shot.times, ends))]
            for stretch in _split(covered, np.isinf(covered.variances) & (not fused)):
                if len(stretch) < 2:
                    continue
                nearby = _on_video_clock(trajectory, stretch, seconds)
                logged = nearby.at(stretch.times).rotations
                if fused:
                    attitudes = attitude.fuse(stretch, nearby)
                    drifts.append(attitudes.drift)
                    residuals += _residuals(stretch, logged)
                else:
                    attitudes = _from_pictures(source, stretch, stabilisation, logged)
                cutter.cut_posed(stretch, attitudes, piece, seconds, log_name)
                flown.append(piece.curve(stretch.times + seconds))
    if not flown:
        first, last = trajectory.times[[0, -1]]
        cause = (
            f"runs from {first:.2f} to {last:.2f} s, and has no pose for a video that starts at {offset.seconds:.2f} s"
        )
        raise InputError(log_name, cause, "Set `offset` to what the log's clock reads at the video's first frame")
    found |= {
        "log_drift": np.degrees(max(drifts)),
        "path": _thinned(np.vstack(flown)),
        "residuals": _thinned(residuals),
    }


def _camera_trajectory(log: PoseLog, log_name: str, scan: Scan, mount: Rotation) -> Trajectory:
    times, rotations = log.trajectory.times, log.trajectory.rotations
    if log.clock == "frames":
        if round(times[-1]) + 1 != len(scan):
            cause = f"has no times, and its {round(times[-1]) + 1} rows are not the video's {len(scan)} frames"
            raise InputError(log_name, cause, "Give one row for each frame, or a time column", times[-1] + 1, len(scan))
        times = np.interp(times, np.arange(len(scan)), scan.times)
    return Trajectory(times, log.trajectory.positions, None if rotations is None else rotations * mount)


def _find_offset(source: Source, shot: Scan, scan: Scan, log: PoseLog, camera: Trajectory, path: CleanPath) -> Offset:
    if source.flight.offset is not None:
        return Offset(source.flight.offset, "the `offset` setting")
    if log.clock != "own":
        return Offset(0.0, "the log's format")
    offset = estimate_offset(shot, camera, path)
    if offset.confidence >= LEAST_CONFIDENCE and offset.source == "rotation":
        return offset
    # A log that lasts as long as its video was started with it, which is surer than the direction of travel.
    slack = max(_SAME_SPAN_SECONDS, 1.5 * float(np.median(np.diff(camera.times))))
    if abs(np.ptp(camera.times) - np.ptp(scan.times)) <= slack:
        on_video_clock = 0 <= camera.times[0] <= slack
        return Offset(0.0 if on_video_clock else float(camera.times[0]), "equal lengths", LEAST_CONFIDENCE)
    if offset.confidence >= LEAST_CONFIDENCE:
        return offset
    cause = "and its log share no motion that fixes the offset between their clocks"
    fix = (
        f"Set `offset` to what the log's clock reads at the first frame (it runs from {camera.times[0]:.2f} "
        f"to {camera.times[-1]:.2f} s), and check `log.axes` and that the log is this video's"
    )
    raise InputError(source.video.location, cause, fix, offset.confidence, LEAST_CONFIDENCE)


def _from_pictures(source: Source, scan: Scan, found: Stabilisation, logged: Rotation | None) -> attitude.Attitudes:
    declared = source.flight.stabilisation
    stabilisation = found if declared == "auto" else declared
    return attitude.from_pictures(scan, stabilisation, mount_rotation(source.flight.mount), logged)


def _on_video_clock(log: Trajectory, stretch: Scan, offset: float) -> Trajectory:
    """The rows around a stretch."""
    first, last = np.searchsorted(log.times, stretch.times[[0, -1]] + offset + [-1, 1])
    rows = slice(max(first - 1, 0), last + 1)
    rotations = None if log.rotations is None else log.rotations[rows]
    return Trajectory(log.times[rows] - offset, log.positions[rows], rotations)


def _split(scan: Scan, starts: Any) -> list[Scan]:
    edges = np.unique([0, *np.flatnonzero(starts), len(scan)])
    return [scan[start:end] for start, end in itertools.pairwise(edges)]


def _residuals(scan: Scan, logged: Rotation) -> list[tuple[float, float]]:
    apart = int(np.clip(round(1 / np.median(np.diff(scan.times))), 1, len(scan) - 1))
    return list(zip(scan.times[apart:], np.degrees(attitude.disagreement(scan, logged, apart)), strict=True))


def _thinned(rows: Any) -> list[Any]:
    return list(np.round(rows[:: len(rows) // _PLOTTED_POINTS + 1], 3).tolist())
