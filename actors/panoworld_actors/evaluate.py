"""Scoring a model, or another system's videos, on a dataset's test clips, as a Ray Data job."""

import dataclasses
import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from panoworld import storage
from panoworld.arrays import Pixels
from panoworld.clips import Clip
from panoworld.errors import InputError
from panoworld.evaluation.report import animate, render_report
from panoworld.evaluation.scoring import MODEL, ScoredClip, score_clip, summarise
from panoworld.evaluation.settings import EvaluationSettings, ExtractorSettings
from panoworld.imports import heavy_imports
from panoworld.media.footage import read_panoramas
from panoworld.media.video import write_video
from panoworld.settings import ClipShape
from panoworld_actors.bundles import read_config
from panoworld_actors.cluster import ClusterProfile
from panoworld_actors.datasets import read_frames, usable_clips
from panoworld_actors.jobs import map_items_with_model
from panoworld_actors.resources import model_options
from panoworld_actors.tracking import Run

_ILLUSTRATED_CLIPS = 12
_Videos = Callable[[Clip, Pixels, int], dict[str, Pixels]]


@dataclass(frozen=True)
class Evaluation:
    model: str
    """A bundle, or with `videos` just a name for the report."""
    dataset: str
    folder: str
    """For the report, the figures as JSON and one generated video."""
    settings: EvaluationSettings
    profile: ClusterProfile
    references: str | None = None
    videos: str | None = None
    """A folder with CLIP.mp4 for each clip."""

    @functools.cached_property
    def test_clips(self) -> tuple[str, list[Clip]]:
        """The dataset's root and the clips to score."""
        root, chosen = usable_clips(self.dataset, "test", self.settings.frames or 5, True, self.settings.clips)
        clips = list(chosen)
        for clip in clips if self.videos else ():
            if not storage.exists(self._given_video(clip)):
                raise InputError(self._given_video(clip), "does not exist", "Name videos as `panoworld export` does")
        return root, clips

    @functools.cached_property
    def shape(self) -> ClipShape:
        if self.videos:
            return self.settings.videos_as or ClipShape(height=self.test_clips[1][0].height)
        return read_config(self.model).clip

    def run(self, tracking: Run) -> dict[str, Any]:
        clips, workers = self.test_clips[1], self.profile.workers
        items, resources = list(enumerate(clips)), model_options(self.profile)
        numbered = map_items_with_model(self._load_scorer, items, "evaluate", "clip", workers, **resources)
        scored = [clip for _, clip in sorted(numbered, key=lambda pair: pair[0])]
        extractors = self.settings.model_dump(include=set(ExtractorSettings.model_fields))
        summary = {"model": self.model, "dataset": self.dataset, **summarise(scored)}
        summary["scored_as"] = self.shape.model_dump(include={"height", "frames"})
        summary["extractors"] = extractors | {"references": self.references}
        files = {"report": storage.join(self.folder, "report.html"), "video": storage.join(self.folder, "flight.mp4")}
        storage.write_json(storage.join(self.folder, "evaluation.json"), summary)
        storage.write_bytes(files["report"], render_report(summary, scored).encode())
        tracking.log_metrics(0, {name: value for name, value in summary["metrics"].items() if value is not None})
        tracking.log_files(self.folder)
        return files | summary

    def _load_scorer(self) -> Callable[[tuple[int, Clip]], tuple[int, ScoredClip]]:
        with heavy_imports():
            from panoworld.evaluation.extractors import Extractors
            from panoworld.evaluation.references import References

        root, clips = self.test_clips
        references = (
            References.from_bytes(storage.read_bytes(self.references), self.references) if self.references else None
        )
        extractors = Extractors(self.settings, references, self.profile.device)
        make_videos = self._read_videos if self.videos else self._load_generator()
        illustrated = range(0, len(clips), -(-len(clips) // _ILLUSTRATED_CLIPS))

        def score(item: tuple[int, Clip]) -> tuple[int, ScoredClip]:
            number, clip = item
            truth = read_frames(root, clip.id, self.shape.height)[: self.settings.frames]
            videos = make_videos(clip, truth, self.settings.seed + number)
            if "repeat" in self.settings.compare:
                videos = {"repeat": np.broadcast_to(truth[0], truth.shape), **videos}
            if number == 0:
                write_video(storage.join(self.folder, "flight.mp4"), videos[MODEL])
            scored = score_clip(clip, truth, videos, self.shape.frames, extractors)
            animation = animate([truth, videos[MODEL]]) if number in illustrated else None
            return number, dataclasses.replace(scored, animation=animation)

        return score

    def _load_generator(self) -> _Videos:
        with heavy_imports():
            from panoworld.evaluation.variants import Flyer
            from panoworld.generation.pipeline import PanoWorldPipeline

        pipeline = PanoWorldPipeline.from_pretrained(self.model, None, self.profile.device, self.profile.precision)
        flyer = Flyer(pipeline, self.settings.applied_to(pipeline.config.sampling))

        def generate(clip: Clip, truth: Pixels, seed: int) -> dict[str, Pixels]:
            positions, prompt = clip.local_positions(), clip.caption if self.settings.captions else ""
            assert positions is not None
            return flyer.fly(truth[0], positions[: len(truth)], prompt, seed, self.settings.compare)

        return generate

    def _read_videos(self, clip: Clip, truth: Pixels, _seed: int) -> dict[str, Pixels]:
        return {MODEL: read_panoramas(self._given_video(clip), truth.shape[1], len(truth))}

    def _given_video(self, clip: Clip) -> str:
        return storage.join(str(self.videos), f"{clip.id}.mp4")
