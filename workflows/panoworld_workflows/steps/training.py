"""The step that trains a model, and the chain of such steps back to its base."""

import math
import sys
from collections.abc import Mapping
from typing import Any, ClassVar

from pydantic import Field

from panoworld import storage
from panoworld.errors import InputError
from panoworld.models.settings import Chunking
from panoworld.settings import FRAMES_PER_LATENT
from panoworld.training.footprint import Footprint
from panoworld.training.settings import DISTILLING_STAGES, TrainingSettings
from panoworld_actors.cluster import ClusterProfile
from panoworld_workflows.steps.base import Base, MakesModel
from panoworld_workflows.steps.encode import Encode
from panoworld_workflows.steps.step import Context, Result, Step


class Train(MakesModel, TrainingSettings):
    READS: ClassVar[Mapping[str, str]] = {"model": "model", "windows": "windows"}

    model: str
    windows: str
    if_causal: bool = Field(False, description="Leave this step out unless its model has a student already.")

    def base(self, steps: Mapping[str, Step]) -> Base:
        return base_of(self.model, steps)

    def own_settings(self) -> dict[str, Any]:
        return {key: value for key, value in super().own_settings().items() if key != "if_causal"}

    def check(self, name: str, steps: Mapping[str, Step], profile: ClusterProfile) -> None:
        profile.split_batch(self.batch_size, f"step {name}")
        self.check_inputs(name, steps)

    def check_inputs(self, name: str, steps: Mapping[str, Step]) -> None:
        base, windows = self.base(steps), steps[self.windows]
        if base is not base_of(windows.upstream()["model"][0], steps):
            raise InputError(f"step {name}", "reads windows encoded for another base", "Encode them with its own")
        trained = set(stages_of(self.model, steps))
        if self.stage in ("pretrain", "joint") and not base.small:
            raise InputError(f"step {name}", "would change a pretrained base", f"Use {self.stage} on a `small` one")
        if self.stage == "pretrain" and trained - {"pretrain"}:
            raise InputError(f"step {name}", "pretrains after another stage", "Pretrain first")
        if self.stage == "joint" and not trained >= {"action", "memory"}:
            raise InputError(f"step {name}", "has no branches to train", "Run the action and memory stages first")
        if self.stage == "memory" and self.epochs is None and self.pair_updates >= self.updates:
            raise InputError(f"step {name}", "trains on frame pairs alone", "Set `updates` above `pair_updates`")
        if (self.stage == "ode") == isinstance(windows, Encode):
            raise InputError(
                f"step {name}", "reads the wrong windows", "The ode stage, and no other, takes `ode_pairs`"
            )
        if isinstance(windows, Encode) and windows.turning and self.stage not in ("pretrain", "panorama", "action"):
            raise InputError(f"step {name}", "reads windows that turn", "Use those for the action stage and before")
        if self.stage in DISTILLING_STAGES:
            self._check_student(name, steps, base)
        if isinstance(windows, Encode) and self.stage in ("action", "memory", "joint", *DISTILLING_STAGES):
            if self.stage != "rolling" and windows.frames not in (None, base.clip.frames):
                raise InputError(f"step {name}", "reads windows of another length", "Only the rolling stage can")
            with_anchors = self.stage != "action" and not windows.paced
            _check_posed_clips(name, base, [steps[data] for data in windows.datasets], with_anchors)

    def _check_student(self, name: str, steps: Mapping[str, Step], base: Base) -> None:
        trained, windows = stages_of(self.model, steps), steps[self.windows]
        needed = {"causal": "memory", "ode": "causal", "dmd": "causal", "rolling": "dmd"}[self.stage]
        if needed not in trained:
            raise InputError(f"step {name}", f"has no {needed} stage before it", "Run that first")
        frames = (windows.frames if isinstance(windows, Encode) else None) or base.clip.frames
        chunk = FRAMES_PER_LATENT * self._chunking(steps).latents
        if (frames - 1) % chunk or (base.clip.frames - 1) % chunk:
            cause = f"has chunks of {chunk} frames, which do not fill its windows of {frames} or the model's clips"
            raise InputError(f"step {name}", cause, "Change `chunking.latents`, or the frames to 1 + whole chunks")
        if self.stage in ("dmd", "rolling") and self.epochs is None and self.updates <= self.matching.critic_updates:
            raise InputError(f"step {name}", "trains only the critic", "Set `updates` above `matching.critic_updates`")
        if self.stage == "rolling" and frames <= base.clip.frames:
            raise InputError(f"step {name}", "reads windows no longer than a clip", "Encode them with more `frames`")

    def _chunking(self, steps: Mapping[str, Step]) -> Chunking:
        *later, base = lineage(self.model, steps)
        first = next((step for step in reversed(later) if isinstance(step, Train) and step.stage == "causal"), self)
        return getattr(base, "causal", None) or first.chunking

    def memory_gb(self, steps: Mapping[str, Step], profile: ClusterProfile) -> float | None:
        if self.stage == "decoder":
            return None
        base = self.base(steps)
        footprint = Footprint(base.shape, base, self.stage, profile.precision, self._chunking(steps))
        return round(profile.worker_bytes(footprint, self.batch_size) / 1e9, 1)

    def run(self, context: Context) -> Result:
        from panoworld_actors.registry import BUNDLE_ARTIFACT
        from panoworld_actors.training.feed import Feed
        from panoworld_actors.training.job import TrainingJob
        from panoworld_actors.training.run import run_training
        from panoworld_actors.training.sample import write_sample

        model, encoded = context.results[self.model], context.results[self.windows]
        readers = [step for step in context.steps.values() if isinstance(step, Train) and step.windows == self.windows]
        # If a later stage has no data, say so before this one trains.
        feeds = {step.stage: Feed.open(encoded["windows"], step) for step in readers}
        for dataset in feeds[self.stage].left_out:
            print(f"The {self.stage} stage leaves out {dataset}: it needs posed or longer clips.", file=sys.stderr)
        settings = self.part(TrainingSettings).for_windows(len(feeds[self.stage].windows))
        if len(passes := feeds[self.stage].order.passes(settings.updates * self.batch_size)) > 1:
            names = feeds[self.stage].windows["dataset"].unique().to_pylist()
            print(
                "\n".join(f"{n:.2f} passes over {name}" for n, name in zip(passes, names, strict=True)), file=sys.stderr
            )
        job = TrainingJob(model["model"], encoded["windows"], context.folder, settings, context.profile)
        run_training(job, context.run.log_metrics)
        sample = storage.join(context.folder, "sample.mp4")
        write_sample(job.trained_model, encoded["datasets"][0], sample, context.profile)
        context.run.log_files(job.trained_model, BUNDLE_ARTIFACT)
        context.run.log_files(sample)
        datasets = sorted({*model.get("datasets", []), *encoded["datasets"]})
        return {"model": job.trained_model, "sample": sample, "datasets": datasets}


def lineage(name: str, steps: Mapping[str, Step]) -> list[Step]:
    """The step that makes a model, and those that made it before, back to its base."""
    step = steps[name]
    return [step, *lineage(step.model, steps)] if isinstance(step, Train) else [step]


def base_of(name: str, steps: Mapping[str, Step]) -> Base:
    base = lineage(name, steps)[-1]
    assert isinstance(base, Base)
    return base


def stages_of(name: str, steps: Mapping[str, Step]) -> list[str]:
    """Those that trained a step's model, in order. A base that is a champion has some already."""
    *later, base = lineage(name, steps)
    return [*getattr(base, "stages", ()), *(step.stage for step in reversed(later) if isinstance(step, Train))]


def applicable(steps: Mapping[str, Step]) -> dict[str, Step]:
    """Without the `if_causal` stages of a model that has no student, and the windows that only they read."""
    kept: dict[str, Step] = {}
    left_out: dict[str, Train] = {}
    for name, step in steps.items():
        if passed_over := left_out.get(getattr(step, "model", "")):
            step = step.model_copy(update={"model": passed_over.model})
        if isinstance(step, Train) and step.if_causal and "causal" not in stages_of(step.model, kept):
            left_out[name] = step
        else:
            kept[name] = step
    unread = {step.windows for step in left_out.values()} - {getattr(step, "windows", "") for step in kept.values()}
    return {name: step for name, step in kept.items() if name not in unread}


def _check_posed_clips(name: str, base: Base, datasets: list[Step], with_anchors: bool) -> None:
    needed = base.clip.frames
    for frames, step in filter(None, (data.longest_posed_clips() for data in datasets)):
        needed = base.clip.frames + with_anchors * (math.ceil(base.anchors.nearest / step) + base.anchors.count - 1)
        if frames >= needed:
            return
    cause = f"has no clips with poses that are long enough for {'anchors and ' * with_anchors}{base.clip.frames} frames"
    fix = f"Give it clips of {(needed + 2) // 4 * 4 + 1} frames or more, with `frames` or `long_frames`"
    raise InputError(f"step {name}", cause, fix)
