"""From a scanned video and its log to the clips that will be cut: their frames, rotations and poses."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from panoworld.arrays import Array
from panoworld.curation import attitude
from panoworld.curation.clocks import CameraLog
from panoworld.curation.cutting import ClipPlan, Cutter
from panoworld.curation.positions import Piece
from panoworld.curation.records import Findings, Problem, SourceRecord
from panoworld.curation.scan import Scan
from panoworld.curation.settings import CurationSettings, Stabilisation
from panoworld.curation.sources import Source
from panoworld.curation.stabilisation import mount_rotation, recognise_stabilisation
from panoworld.curation.sync import LEAST_CONFIDENCE, estimate_offset
from panoworld.curation.tracking import PHASE_VARIANCE
from panoworld.errors import InputError
from panoworld.media.pose_logs import PoseLog

_PLOTTED_POINTS = 200
_SHORTEST_SYNCED = 30
_EDGE_SECONDS = 0.002


@dataclass(frozen=True)
class SourcePlan:
    record: SourceRecord
    clips: list[ClipPlan] = field(default_factory=list)


def plan_source(source: Source, scan: Scan, settings: CurationSettings, problems: list[Problem]) -> SourcePlan:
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
    return SourcePlan(record, cutter.plans)


def too_short(source: Source, frames: int, needed: int) -> InputError:
    cause = f"is too short: a clip needs {needed} frames, and it has {frames}"
    return InputError(source.video.location, cause, "Use a longer video, or lower `frames`", frames, needed)


def _cut_posed(cutter: Cutter, scan: Scan, log_name: str, log: PoseLog, found: dict[str, Any]) -> None:
    """Cut every stretch that lies in one shot and in one piece of the log. What is measured goes into `found`."""
    flight = cutter.source.flight
    found["conventions"] = f"{log.format}: {log.conventions}"
    camera = CameraLog.prepare(log_name, log, scan, flight)
    path = camera.path
    found |= {"position_noise": path.noise, "position_outliers": path.outliers, "log_breaks": len(path.pieces) - 1}

    shots = _split(scan, scan.cuts)
    longest = max(shots, key=len)
    known = camera.known_offset(flight.offset, cutter.source.is_folder)
    offset = known or camera.find_offset(longest, scan, cutter.subject)
    camera, skew = camera.without_skew(longest, offset)
    found |= {"offset": offset.seconds, "offset_from": offset.source, "offset_confidence": offset.confidence}
    kind = flight.stabilisation
    if kind == "auto":
        kind = recognise_stabilisation(longest, camera.trajectory, offset.seconds, flight.mount, cutter.subject)
    fused = camera.trajectory.rotations is not None and kind == "none"
    found |= {"clock_skew": skew, "stabilisation": kind, "rotation_from": "pictures and log" if fused else "pictures"}

    drifts, flown, residuals = [0.0], [], []
    for shot in shots:
        seconds = offset.seconds
        # An edit may have taken time out of the video at a cut.
        if shot is not longest and not known and len(shot) >= _SHORTEST_SYNCED:
            own = estimate_offset(shot, camera.trajectory, camera.path)
            seconds = own.seconds if own.confidence >= LEAST_CONFIDENCE else seconds
        for piece, stretch in _stretches(shot, camera.path.pieces, seconds, fused):
            nearby = camera.around(stretch, seconds)
            logged = nearby.at(stretch.times).rotations
            if fused:
                attitudes = attitude.fuse(stretch, nearby)
                drifts.append(attitudes.drift)
                residuals += _residuals(stretch, logged)
            else:
                attitudes = _from_pictures(cutter.source, stretch, kind, logged)
            cutter.cut_posed(stretch, attitudes, piece, seconds, log_name)
            flown.append(piece.curve(stretch.times + seconds))
    if not flown:
        first, last = camera.trajectory.times[[0, -1]]
        cause = f"runs from {first:.2f} to {last:.2f} s, and has no pose for a video starting at {offset.seconds:.2f} s"
        raise InputError(log_name, cause, "Set `offset` to what the log's clock reads at the video's first frame")
    found["log_drift"] = np.degrees(max(drifts))
    found |= {"path": _thinned(np.vstack(flown)), "residuals": _thinned(residuals)}


def _stretches(shot: Scan, pieces: list[Piece], offset: float, fused: bool) -> Iterator[tuple[Piece, Scan]]:
    """The frames that each piece covers. Without the log's attitude, a frame that shows nothing also ends a stretch."""
    for piece in pieces:
        ends = np.array([piece.start - _EDGE_SECONDS, piece.end + _EDGE_SECONDS]) - offset
        covered = shot[slice(*np.searchsorted(shot.times, ends))]
        parts = _split(covered, np.isinf(covered.variances) & (not fused))
        yield from ((piece, stretch) for stretch in parts if len(stretch) > 1)


def _from_pictures(source: Source, scan: Scan, found: Stabilisation, logged: Rotation | None) -> attitude.Attitudes:
    declared = source.flight.stabilisation
    stabilisation = found if declared == "auto" else declared
    return attitude.from_pictures(scan, stabilisation, mount_rotation(source.flight.mount), logged)


def _split(scan: Scan, starts: Array) -> list[Scan]:
    edges = np.unique([0, *np.flatnonzero(starts), len(scan)])
    return [scan[start:end] for start, end in itertools.pairwise(edges)]


def _residuals(scan: Scan, logged: Rotation) -> list[tuple[float, float]]:
    apart = int(np.clip(round(1 / np.median(np.diff(scan.times))), 1, len(scan) - 1))
    return list(zip(scan.times[apart:], np.degrees(attitude.disagreement(scan, logged, apart)), strict=True))


def _thinned(rows: Any) -> list[Any]:
    return list(np.round(rows[:: len(rows) // _PLOTTED_POINTS + 1], 3).tolist())
