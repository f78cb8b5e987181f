"""Captions and quality scores for curated clips, from a pool of actors that each hold the model.

DATASET/labels/MODEL/CLIP.json    kept, so that no clip is shown to the same model twice
"""

import functools
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from panoworld import storage
from panoworld.clips import Clip
from panoworld.curation.records import Problem, SourceRecord
from panoworld.curation.settings import CurationSettings
from panoworld.imports import heavy_imports
from panoworld.media.video import read_clip
from panoworld.settings import digest
from panoworld_actors.datasets import clip_media
from panoworld_actors.jobs import map_items_with_model

Label = dict[str, Any]
"""`quality` and `caption`, each where it has been asked for."""
_PARALLEL_READS = 16


def label_records(
    records: Mapping[str, SourceRecord], root: str, settings: CurationSettings
) -> dict[str, SourceRecord]:
    """The records with their clips captioned, and those that score too low moved to their problems."""
    captioner = settings.captioner
    if captioner.model is None:
        return dict(records)
    folder = storage.join(root, "labels", digest(captioner.model_dump(exclude={"captions", "workers", "gpus"})))
    clips = [clip for record in records.values() for clip in record.clips]

    def read(clip: Clip) -> Label:
        return storage.read_record(storage.join(folder, f"{clip.id}.json"))

    with ThreadPoolExecutor(_PARALLEL_READS) as pool:
        labels = dict(zip((clip.id for clip in clips), pool.map(read, clips), strict=True))
    waiting = [(clip, labels[clip.id]) for clip in clips if _next_need(clip, labels[clip.id], settings)]
    load = functools.partial(_load, root, folder, settings)
    labels |= map_items_with_model(load, waiting, "label", "clip", captioner.workers, num_gpus=captioner.gpus)
    return {name: _apply(record, labels, settings) for name, record in records.items()}


def _next_need(clip: Clip, label: Label, settings: CurationSettings) -> str | None:
    if settings.filters.scheme == "dual" and "quality" not in label:
        return "quality"
    wanted = settings.captioner.captions and not clip.caption and not _scores_too_low(label, settings)
    return "caption" if wanted and "caption" not in label else None


def _scores_too_low(label: Label, settings: CurationSettings) -> bool:
    return settings.filters.scheme == "dual" and label["quality"] < settings.filters.min_quality


def _load(root: str, folder: str, settings: CurationSettings) -> Callable[[tuple[Clip, Label]], tuple[str, Label]]:
    with heavy_imports():
        from panoworld.curation.vision_language import VisionLanguageModel

    model = VisionLanguageModel(settings.captioner)

    def complete(item: tuple[Clip, Label]) -> tuple[str, Label]:
        clip, label = item
        frames = read_clip(clip_media(root, clip.id))
        while need := _next_need(clip, label, settings):
            label[need] = model.quality(frames) if need == "quality" else model.caption(frames)
        storage.write_json(storage.join(folder, f"{clip.id}.json"), label)
        return clip.id, label

    return complete


def _apply(record: SourceRecord, labels: Mapping[str, Label], settings: CurationSettings) -> SourceRecord:
    clips, problems, limit = [], [], settings.filters.min_quality
    for clip in record.clips:
        label = labels[clip.id]
        if not _scores_too_low(label, settings):
            written = label.get("caption", "") if settings.captioner.captions else ""
            clips.append(clip.model_copy(update={"caption": clip.caption or written}))
            continue
        problems.append(
            Problem(
                subject=clip.source,
                cause=f"scores {label['quality']:.2f} for quality, under {limit:g}",
                fix="Lower `filters.min_quality`, or use the exposure scheme",
                measured=label["quality"],
                limit=limit,
                start=clip.times[0],
                end=clip.times[-1],
            )
        )
    return record.model_copy(update={"clips": clips, "problems": problems + record.problems})
