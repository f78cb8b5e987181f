"""An evaluation outside any recipe, kept in the workspace and logged to MLflow."""

import dataclasses
import uuid
from typing import Any

from panoworld import storage
from panoworld.evaluation.settings import EvaluationSettings, ReferenceSettings
from panoworld.settings import digest
from panoworld_actors.cluster import ClusterProfile
from panoworld_actors.datasets import open_dataset
from panoworld_actors.evaluate import Evaluation
from panoworld_actors.references import fit_references
from panoworld_actors.resources import require_workers
from panoworld_actors.runtime import ray_session
from panoworld_actors.tracking import tracked_run


def evaluate_in_workspace(
    model: str,
    dataset: str,
    workspace: str,
    settings: EvaluationSettings,
    profile: ClusterProfile,
    videos: str | None,
    references: str | None,
) -> dict[str, Any]:
    """`model` is a bundle's location, or with `videos` just a name."""
    workspace, version, name = storage.absolute(workspace), open_dataset(dataset), uuid.uuid4().hex[:12]
    videos = videos and storage.absolute(videos)
    evaluation = Evaluation(
        model, version.location, storage.join(workspace, "evaluations", name), settings, profile, videos=videos
    )
    _, height = evaluation.test_clips, evaluation.shape.height  # bad input shows here, before Ray starts

    with ray_session(), tracked_run(workspace, "evaluations", model, {"evaluation": name}) as run:
        require_workers(profile)
        if references is None:
            key = digest(version.manifest["index"], height, ReferenceSettings())
            references = storage.join(workspace, "cache", "references", f"{key}.safetensors")
            if not storage.exists(references):
                fit_references(version.location, height, references, ReferenceSettings())
        run.log_params({"model": model, "dataset": version.location, **settings.model_dump()})
        return dataclasses.replace(evaluation, references=storage.absolute(references)).run(run)
