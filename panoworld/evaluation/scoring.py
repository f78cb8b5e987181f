"""From videos to a record for each clip, and from those records to a dataset's figures."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import stats

from panoworld.arrays import Floats, Pixels
from panoworld.clips import Clip
from panoworld.evaluation.fidelity import fidelity_scores, find_revisits
from panoworld.evaluation.frechet import frechet_distance
from panoworld.evaluation.path_recovery import path_scores, recover_path
from panoworld.evaluation.settings import ABLATIONS, Variant
from panoworld.simulation.benchmark import manoeuvre_of

if TYPE_CHECKING:
    from panoworld.evaluation.extractors import Extractors

MODEL = "model"
METRICS = (
    *("fid", "fid_pole", "fid_equ", "faed", "fvd", "niqe", "qalign_quality", "qalign_aesthetics"),
    *("psnr", "ssim", "seam", "revisit", "path_error"),
)
UNREFINED: Variant = "replicated"
Scores = dict[str, float]


@dataclass(frozen=True)
class ScoredClip:
    clip: Clip
    scores: dict[str, Scores]
    """Of the model, and of each variant."""
    features: dict[str, tuple[Floats, Floats]]
    """True and generated, for each Fréchet metric."""
    paths: tuple[Floats, Floats]
    """Commanded and recovered."""
    missing: Mapping[str, str]
    animation: str | None = None


def score_clip(
    clip: Clip, truth: Pixels, videos: Mapping[str, Pixels], model_frames: int, extractors: Extractors
) -> ScoredClip:
    """`videos` holds the model's and each variant's. A revisit is at least a clip of `model_frames` later."""
    positions = clip.local_positions()
    assert positions is not None
    positions = positions[: len(truth)]
    revisits = find_revisits(positions, model_frames - 1)
    scores = {name: fidelity_scores(video, truth, revisits) for name, video in videos.items()}
    # The refiner moves the photo's detail along the commanded path, whatever the model did, and tracking would follow
    # that detail. So paths are read only from unrefined frames.
    own = UNREFINED if UNREFINED in videos else MODEL
    recovered = {name: recover_path(videos[name]) for name in (own, *ABLATIONS) if name in videos}
    recovered[MODEL] = recovered[own]
    for name, path in recovered.items():
        scores[name] |= path_scores(path, positions)
    scores[MODEL] |= extractors.ratings(videos[MODEL])
    true, generated = map(extractors.features, (truth, videos[MODEL]))
    features = {name: (true[name], generated[name]) for name in true}
    return ScoredClip(clip, scores, features, (positions, recovered[MODEL]), extractors.missing)


def summarise(clips: Sequence[ScoredClip]) -> dict[str, Any]:
    """Means over clips. A margin is half of a 95% interval, and a difference is the model's score less a variant's.

    Ablations are unrefined, and so is the model that they are compared with.
    """
    model = estimates([clip.scores[MODEL] for clip in clips])
    metrics: dict[str, float | None] = dict.fromkeys(METRICS) | {name: mean for name, (mean, _) in model.items()}
    for name in set.intersection(*(set(clip.features) for clip in clips)):
        true, generated = map(np.concatenate, zip(*(clip.features[name] for clip in clips), strict=True))
        metrics[name] = frechet_distance(true, generated) if len(true) > 1 else None

    comparisons = {}
    for variant in (name for name in clips[0].scores if name != MODEL):
        rival = UNREFINED if variant in ABLATIONS else MODEL
        pairs = [(clip.scores[rival], clip.scores[variant]) for clip in clips]
        values = estimates([theirs for _, theirs in pairs])
        differences = estimates([{key: ours[key] - theirs[key] for key in theirs} for ours, theirs in pairs])
        comparisons[variant] = {
            key: {"value": values[key][0], "difference": difference, "margin": margin}
            for key, (difference, margin) in differences.items()
        }

    groups: dict[str, list[Scores]] = {}
    for clip in clips:
        if manoeuvre := manoeuvre_of(clip.clip):
            groups.setdefault(manoeuvre, []).append(clip.scores[MODEL])
    return {
        "clips": len(clips),
        "metrics": metrics,
        "margins": {name: margin for name, (_, margin) in model.items()},
        "comparisons": comparisons,
        "manoeuvres": {
            name: {key: mean for key, (mean, _) in estimates(rows).items()} for name, rows in groups.items()
        },
        "not_computed": {name: reason for clip in clips for name, reason in clip.missing.items()},
    }


def estimates(rows: Sequence[Scores]) -> dict[str, tuple[float, float | None]]:
    """Each score's mean and margin, over the rows that have it."""
    found = {}
    for name in dict.fromkeys(name for row in rows for name in row):
        values = [row[name] for row in rows if name in row]
        margin = float(stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)) if len(values) > 1 else None
        found[name] = float(np.mean(values)), margin
    return found
