"""From a flight to the datasets and models made of it, and from a model back to what made it."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from panoworld import storage
from panoworld_actors import registry
from panoworld_actors.datasets import all_versions, open_dataset, root_of
from panoworld_workflows.plan import RESULT_FILE


def of_model(model: str, workspace: str) -> dict[str, Any]:
    version = registry.find_version(model, workspace)
    links = {key: version.tags.get(key) for key in ("recipe", "parent", "settings", "code", "report", "gates")}
    return {"model": version.reference, "datasets": _datasets(version), **links}


def of_flight(flight: str, workspace: str, datasets: Iterable[str]) -> dict[str, Any]:
    """`flight` is a video's or a folder's location, or its path below the source. It may be long gone from there."""
    versions = registry.list_versions(workspace)
    roots = {open_dataset(dataset).root for dataset in datasets} | set(workspace_datasets(workspace))
    roots |= {root_of(dataset) for dataset in _made_by_steps(workspace)}
    roots |= {root_of(dataset) for version in versions for dataset in _datasets(version)}
    location = storage.absolute(flight)
    found = [
        {"dataset": version.location, "video": video, "clips": trace["clips"], "split": trace["split"]}
        for root in sorted(roots)
        for version in all_versions(root)
        for name, trace in version.manifest.get("sources", {}).items()
        if trace.get("clips")
        and (_is_within(video := trace["files"][0]["location"], location) or _is_within(name, flight))
    ]
    trained_on = {row["dataset"] for row in found if row["split"] == "train"}
    models: dict[str, list[str]] = {}
    traced, untraced = {""}, []
    for version in versions:  # oldest first, so a parent comes before its children
        inherited = [parent] if (parent := version.tags.get("parent", "")) in models else []
        if through := [dataset for dataset in _datasets(version) if dataset in trained_on] + inherited:
            models[version.reference] = through
        elif parent in traced:
            traced.add(version.reference)
        else:  # an ancestor was deleted, and with it the record of what that learnt from
            untraced.append(version.reference)
    made = [{"model": model, "through": through} for model, through in models.items()]
    return {"datasets": found, "models": made, "untraced": untraced}


def workspace_datasets(workspace: str) -> Iterator[str]:
    top = storage.join(workspace, "datasets")
    for recipe in storage.list_folders(top):
        yield from (storage.join(top, recipe, step) for step in storage.list_folders(storage.join(top, recipe)))


def _made_by_steps(workspace: str) -> Iterator[str]:
    steps = storage.join(workspace, "steps")
    for name in storage.list_folders(steps):
        if name.startswith(("curate-", "dataset-")) and storage.exists(file := storage.join(steps, name, RESULT_FILE)):
            yield storage.read_json(file)["dataset"]


def _datasets(version: registry.Version) -> list[str]:
    """Only a version that a recipe registered has them."""
    return list(json.loads(version.tags["datasets"])) if "settings" in version.tags else []


def _is_within(path: str, top: str) -> bool:
    return f"{path}/".startswith(f"{top.rstrip('/')}/")
