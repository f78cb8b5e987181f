"""A dataset version as one self-contained HTML page."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import jinja2
import numpy as np

from panoworld.arrays import Floats
from panoworld.curation.records import SourceRecord
from panoworld.curation.settings import CurationSettings

PLOT_SIZE = (240, 120)
_PAGES = jinja2.Environment(
    loader=jinja2.PackageLoader("panoworld.curation", "."), autoescape=True, undefined=jinja2.StrictUndefined
)


@dataclass(frozen=True)
class Plot:
    caption: str
    lines: list[str]
    """SVG points. The first line is the whole flight, and the rest are its clips."""


def render_report(
    records: Mapping[str, SourceRecord], unpaired: Sequence[str], settings: CurationSettings, left_off: int = 0
) -> str:
    """`records` are by video name; `unpaired` are logs that belong to no video; `left_off` counts videos not shown."""
    return _PAGES.get_template("report.html").render(
        records=records,
        plots={name: _plots(record) for name, record in records.items()},
        clips=[clip for record in records.values() for clip in record.clips],
        problems=[(name, problem) for name, record in records.items() for problem in record.problems],
        unpaired=unpaired,
        left_off=left_off,
        settings=settings,
        size=PLOT_SIZE,
    )


def _plots(record: SourceRecord) -> list[Plot]:
    if record.findings is None or len(record.findings.path) < 2:
        return []
    path = np.array(record.findings.path)
    clips = [np.array(clip.positions)[:: max(1, clip.frames // 8)] for clip in record.clips if clip.positions]
    east, north, up = np.ptp(path, axis=0)
    long_axis = int(north > east)
    plots = [
        Plot(f"From above, {east:.1f} × {north:.1f} m; clips in blue", _lines([path, *clips], [0, 1], True)),
        Plot(f"From the side, {up:.1f} m high", _lines([path, *clips], [long_axis, 2], True)),
    ]
    if len(residuals := np.array(record.findings.residuals)) > 1:
        caption = f"Log against pictures over a second, 0 to {residuals[:, 1].max():.2f}°"
        plots.append(Plot(caption, _lines([residuals, np.array([[residuals[0, 0], 0]])], [0, 1], False)[:1]))
    return plots


def _lines(series: list[Floats], axes: list[int], to_scale: bool) -> list[str]:
    points = np.vstack(series)[:, axes]
    middle, size = (points.max(0) + points.min(0)) / 2, np.array(PLOT_SIZE)
    scale = 0.9 * size / np.maximum(np.ptp(points, axis=0), 1e-6)
    scale = (scale.min() if to_scale else scale) * np.array([1, -1])
    return [" ".join(f"{x:.1f},{y:.1f}" for x, y in (line[:, axes] - middle) * scale + size / 2) for line in series]
