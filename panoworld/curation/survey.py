"""What can be told about a source before its video is decoded."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from panoworld.curation.cutting import Cutter
from panoworld.curation.decoding import probe_source
from panoworld.curation.planning import too_short
from panoworld.curation.positions import clean_positions
from panoworld.curation.resampling import window_starts
from panoworld.curation.scan import read_mask
from panoworld.curation.settings import CurationSettings
from panoworld.curation.sources import Source
from panoworld.geometry.poses import arc_length
from panoworld.media.footage import Footage
from panoworld.media.pose_logs import PoseLog


@dataclass(frozen=True)
class Survey:
    footage: Footage
    log: str | None
    conventions: str | None
    expected_clips: int
    """An estimate: cuts, the clock offset and the filters are known only after decoding."""

    def summary(self) -> dict[str, Any]:
        video = self.footage
        return {
            "format": f"{video.codec} {video.width}×{video.height}, {video.fps:.4g} fps, {video.seconds:.1f} s",
            "log": self.log,
            "conventions": self.conventions,
            "expected_clips": self.expected_clips,
        }


def survey_source(source: Source, settings: CurationSettings) -> Survey:
    """Refuses what is plainly unusable, so that it is never decoded."""
    footage = probe_source(source)
    read_mask(source, 64)
    frames = round(footage.seconds * footage.fps)
    if 0 < frames < settings.frames / 2:
        raise too_short(source, frames, settings.frames)
    if (named_log := source.read_log()) is None:
        kept = frames // max(1, round(footage.fps / settings.unposed_fps))
        return Survey(footage, None, None, len(window_starts(kept, settings.frames, settings.stride)))
    name, log = named_log
    runs = _run_lengths(source, settings, footage, name, log)
    lengths = {settings.frames, settings.long_frames or settings.frames}
    clips = sum(len(window_starts(run, length, settings.stride)) for run in runs for length in lengths)
    return Survey(footage, name, f"{log.format}: {log.conventions}", clips)


def _run_lengths(source: Source, settings: CurationSettings, footage: Footage, name: str, log: PoseLog) -> list[int]:
    """The steps flown in each piece of the log, scaled to the share of the log that the video can cover."""
    exact = log.clock == "frames"
    times = log.trajectory.times / (footage.fps if exact else 1)
    pieces = clean_positions(times, log.trajectory.positions, log.resolution, exact).pieces
    Cutter(source, settings).check_precision(name, min((piece.error for piece in pieces), default=0))
    share = min(1.0, (footage.seconds or np.inf) / max(np.ptp(times), 1e-6))
    paths = (piece.curve(np.arange(piece.start, piece.end, 1 / footage.fps)) for piece in pieces)
    return [int(share * min(arc_length(path)[-1] / settings.step, 1.5 * len(path))) + 1 for path in paths]
