"""Whether a model follows its path: it must beat standing still, and beat itself when sent the opposite way."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from panoworld.arrays import Floats, Pixels
from panoworld.generation.flight_plan import FlightPlan
from panoworld.media.sharpness import sharpness


@dataclass(frozen=True)
class SteeredClip:
    """Videos (frames, height, width, 3) of one clip."""

    truth: Pixels
    generated: Pixels
    reversed_path: Pixels

    def scores(self) -> dict[str, float]:
        """The first three are over the second half, where the camera has gone far enough to tell them apart."""
        late = slice((len(self.truth) + 1) // 2, None)
        videos = {"psnr": self.generated[late], "psnr_repeat": self.truth[0], "psnr_reversed": self.reversed_path[late]}
        photo, first, last = map(sharpness, (self.truth[0], self.generated[1], self.generated[-1]))
        return {name: psnr(video, self.truth[late]) for name, video in videos.items()} | {
            "psnr_all": psnr(self.generated[1:], self.truth[1:]),
            "sharpness_photo": photo,
            "sharpness_step": abs(photo - first),
            "sharpness_last": last,
        }


def steer(fly: Callable[[Pixels, FlightPlan], Iterable[Pixels]], truth: Pixels, positions: Floats) -> SteeredClip:
    """Fly `positions` (frames, 3) from the first true frame, and then their opposite."""
    flights = (fly(truth[0], FlightPlan.through(path)) for path in (positions, -positions))
    return SteeredClip(truth, *(np.stack(list(frames)) for frames in flights))


def psnr(first: Pixels, second: Pixels) -> float:
    return float(10 * np.log10(255**2 / max(np.square(first.astype(np.float32) - second).mean(), 1e-10)))


def summarise(scores: list[dict[str, float]]) -> dict[str, float]:
    """Means over clips, and the two gains with the half-widths of their 95% intervals."""
    from scipy import stats

    columns = {name: np.array([score[name] for score in scores]) for name in scores[0]}
    summary = {name: float(values.mean()) for name, values in columns.items()}
    for rival in ("repeat", "reversed"):
        gains = columns["psnr"] - columns[f"psnr_{rival}"]
        summary[f"gain_over_{rival}"] = float(gains.mean())
        if len(gains) > 1:
            summary[f"gain_over_{rival}_margin"] = float(stats.t.ppf(0.975, len(gains) - 1) * stats.sem(gains))
    return summary
