"""Windows over one source's stretches, each of which becomes a clip's plan or a reason why not."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from panoworld.arrays import Array, Floats
from panoworld.clips import Clip
from panoworld.curation.attitude import Attitudes
from panoworld.curation.exposure import check_exposure
from panoworld.curation.positions import Piece
from panoworld.curation.records import Problem
from panoworld.curation.resampling import space_evenly, window_starts
from panoworld.curation.rotations import headings
from panoworld.curation.scan import Scan
from panoworld.curation.settings import CurationSettings
from panoworld.curation.sources import Source
from panoworld.curation.tracking import PHASE_VARIANCE
from panoworld.errors import InputError
from panoworld.geometry.poses import about_up, arc_length, interpolate
from panoworld.geometry.sphere import unit
from panoworld.settings import digest

_HOVER_NOISES = 2.0
_SPACING_TOLERANCE = 0.25
_WORST_COURSE = 25.0
_WORST_SLIP = 3.0
_SHARP_PARALLAX_PIXELS = 0.5
_LEAST_BLEND = 0.02


@dataclass(frozen=True)
class ClipPlan:
    clip: Clip
    copies: Array
    """(M, 3) rows of `Scan.copies`: the source frames that the clip needs, in order."""
    turns: Floats
    """(M, 3) rotation vectors from the clip's heading to each of those frames' body axes."""
    places: Floats
    """For each frame of the clip, a fractional row of `copies`."""


class Cutter:
    """Collects a source's clips, and the reasons for those it could not have."""

    def __init__(self, source: Source, settings: CurationSettings) -> None:
        self.source, self.subject = source, source.video.location
        self.plans: list[ClipPlan] = []
        self._settings, self._key = settings, source.key(settings)
        self._problems: list[Problem] = []
        self._longest_run, self._posed = 0, False

    def problems(self) -> list[Problem]:
        if self.plans or self._problems:
            return self._problems
        longest, needed, step = self._longest_run, self._settings.frames, self._settings.step
        cause = f"is too short between cuts: a clip needs {needed} frames, and its longest stretch gives {longest}"
        fix = "Use a longer video, or lower `frames`"
        if self._posed:
            flown, length = max(longest - 1, 0) * step, (needed - 1) * step
            cause = f"flies only {flown:.2f} m without a cut, a log gap or a GPS jump, and a clip needs {length:.2f} m"
            fix = "Use a longer flight, or lower `frames` or `step`"
        return [Problem(subject=self.subject, cause=cause, fix=fix, measured=longest, limit=needed)]

    def check_precision(self, log_name: str, error: float) -> None:
        step = self._settings.step
        if error > step:
            cause = f"is too coarse for a step of {step:g} m: its positions are good to about {error:.2g} m"
            fix = f"It would support `step={_round_up(error):g}`; `log_suffix: none` keeps the video without poses"
            raise InputError(log_name, cause, fix, error, step)

    def cut_unposed(self, scan: Scan, attitudes: Attitudes) -> None:
        if len(scan) < 2:
            return
        every = max(1, round(1 / float(np.median(np.diff(scan.times))) / self._settings.unposed_fps))
        for window in self._windows(np.arange(0.0, len(scan), every), [self._settings.frames]):
            self._cut(scan, attitudes, window, None, None)

    def cut_posed(self, scan: Scan, attitudes: Attitudes, piece: Piece, offset: float, log_name: str) -> None:
        settings, self._posed = self._settings, True
        try:
            self.check_precision(log_name, piece.error)
        except InputError as error:
            self._problems.append(Problem.of(error, *scan.times[[0, -1]]))
            return
        positions = piece.curve(scan.times + offset)
        velocities = np.diff(positions, axis=0) / np.diff(scan.times)[:, None]
        moving = np.linalg.norm(velocities, axis=1) > _HOVER_NOISES * piece.speed_noise
        velocities = np.vstack([np.zeros(3), velocities * moving[:, None]])
        parallax_pixels = np.linalg.norm(scan.travels[1:], axis=1) * settings.height / np.pi
        alike = (parallax_pixels < _SHARP_PARALLAX_PIXELS) & (scan.variances[1:] < PHASE_VARIANCE)
        spacing = space_evenly(positions, moving, alike, settings.step)
        if spacing.too_coarse.sum() > (settings.frames - 1) * settings.step / 2:
            coarse = self._too_coarse(float(np.median(spacing.too_coarse)))
            self._problems.append(Problem.of(coarse, *scan.times[[0, -1]]))
        for run in spacing.runs:
            for window in self._windows(run, sorted({settings.frames, settings.long_frames or settings.frames})):
                self._cut(scan, attitudes, window, positions, velocities)

    def _windows(self, run: Floats, lengths: list[int]) -> list[Floats]:
        self._longest_run = max(self._longest_run, len(run))
        # A sliver of a blend is not worth warping another frame for.
        run = np.where(np.abs(run - np.rint(run)) < _LEAST_BLEND, np.rint(run), run)
        stride = self._settings.stride
        return [run[start : start + frames] for frames in lengths for start in window_starts(len(run), frames, stride)]

    def _cut(
        self, scan: Scan, attitudes: Attitudes, window: Floats, positions: Floats | None, velocities: Floats | None
    ) -> None:
        used = np.unique([np.floor(window), np.ceil(window)]).astype(int)
        span = slice(used[0], used[-1] + 1)
        times = np.interp(window, used, scan.times[used])
        centres = None if positions is None else interpolate(window, used, positions[used])
        try:
            check_exposure(scan.exposures[used], self._settings.filters, self.subject)
            anchor = attitudes.anchor(span, velocities)
            if centres is not None and velocities is not None:
                self._check_spacing(centres)
                self._check_slip(attitudes, span)
                self._check_course(anchor.apply(attitudes.travels[span]), velocities[span], attitudes)
        except InputError as error:
            self._problems.append(Problem.of(error, *times[[0, -1]]))
            return
        rotations: Rotation = anchor * attitudes.rotations[used]
        heading = float(headings(rotations[0]))
        clip = Clip(
            id=digest(self._key, times[0], len(times)),
            source=self.subject,
            height=self._settings.height,
            times=times.tolist(),
            positions=None if centres is None else centres.tolist(),
            heading=0.0 if centres is None else heading,
            step=None if centres is None else self._settings.step,
        )
        turns = (rotations.inv() * about_up(heading)).as_rotvec()
        self.plans.append(ClipPlan(clip, scan.copies[used], turns, np.interp(window, used, np.arange(len(used)))))

    def _check_spacing(self, centres: Floats) -> None:
        spacing = float(arc_length(centres)[-1]) / (len(centres) - 1)
        if abs(spacing / self._settings.step - 1) > _SPACING_TOLERANCE:
            raise self._too_coarse(spacing)

    def _too_coarse(self, spacing: float) -> InputError:
        step = self._settings.step
        cause = f"is too coarse for a step of {step:g} m: its frames are {spacing:.2g} m apart"
        fix = f"It would support `step={spacing:.2g}`; or fly slower, or film at a higher rate"
        return InputError(self.subject, cause, fix, spacing, step)

    def _check_slip(self, attitudes: Attitudes, span: slice) -> None:
        """No sensor drifts this fast, so the log is of some other moment, and its positions are too."""
        if attitudes.slips is not None and (slip := float(np.degrees(np.median(attitudes.slips[span])))) > _WORST_SLIP:
            fix = "Check `offset`; if only the log's attitude is at fault, set `log.attitude: none`"
            raise InputError(self.subject, f"turns {slip:.1f}° a second away from its log", fix, slip, _WORST_SLIP)

    def _check_course(self, seen: Floats, velocities: Floats, attitudes: Attitudes) -> None:
        both = seen.any(1) & velocities.any(1)
        if both.sum() < 0.2 * velocities.any(1).sum():
            if attitudes.up is None:
                return
            cause = "shows too little parallax to find its heading, which its log does not give"
            raise InputError(self.subject, cause, "Use a log with attitude, or set `log_suffix: none`")
        cosine = np.median((seen[both] * unit(velocities[both])).sum(1))
        if (angle := float(np.degrees(np.arccos(np.clip(cosine, -1, 1))))) > _WORST_COURSE:
            cause = f"travels {angle:.0f}° away from where its log says"
            raise InputError(self.subject, cause, "Check `log.axes`, `mount` and `offset`", angle, _WORST_COURSE)


def _round_up(value: float) -> float:
    """To two significant figures."""
    unit_size = 10.0 ** (math.floor(math.log10(value)) - 1)
    return math.ceil(value / unit_size) * unit_size
