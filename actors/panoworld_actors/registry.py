"""Bundles in MLflow's model registry."""

import re
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from panoworld import storage
from panoworld.errors import InputError
from panoworld.generation.settings import CONFIG_FILE, REGISTRY_SCHEME
from panoworld.settings import digest
from panoworld_actors.bundles import store_bundle
from panoworld_actors.tracking import connect, tracking_uri

BUNDLE_ARTIFACT = "bundle"
_REFERENCE = re.compile(re.escape(REGISTRY_SCHEME) + r"(?P<name>[^/@]+)(@(?P<alias>[\w-]+)|/(?P<version>\d+))")


def register(workspace: str, name: str, alias: str, location: str, run_id: str, tags: Mapping[str, str]) -> str:
    """Make the bundle from `location`, as a run logged it, a version of `name`, and point `alias` at it."""
    from mlflow.exceptions import MlflowException

    client = connect(workspace)
    try:
        client.create_registered_model(name)
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise
    source = f"{client.get_run(run_id).info.artifact_uri}/{BUNDLE_ARTIFACT}"
    known = [version for version in client.search_model_versions(f"name = '{name}'") if _is_from(version, location)]
    version = known[0] if known else client.create_model_version(name, source, run_id, {**tags, "location": location})
    client.set_registered_model_alias(name, alias, version.version)
    return f"{REGISTRY_SCHEME}{name}/{version.version}"


def alias_points_at(workspace: str, name: str, alias: str, location: str) -> bool:
    try:
        return _is_from(_find_version(f"{REGISTRY_SCHEME}{name}@{alias}", workspace), location)
    except InputError:
        return False


def fetch_model(model: str, workspace: str) -> str:
    """The location of a bundle. `models:/NAME@ALIAS` and `models:/NAME/VERSION` are copied into the workspace."""
    if not model.startswith(REGISTRY_SCHEME):
        return storage.absolute(model)
    workspace = storage.absolute(workspace)
    version = _find_version(model, workspace)
    location = storage.join(workspace, "models", digest(version.run_id))
    if not storage.exists(storage.join(location, CONFIG_FILE)):
        with tempfile.TemporaryDirectory() as folder:
            store_bundle(Path(connect(workspace).download_artifacts(version.run_id, BUNDLE_ARTIFACT, folder)), location)
    return location


def _find_version(model: str, workspace: str) -> Any:
    from mlflow.exceptions import MlflowException

    reference = _REFERENCE.fullmatch(model)
    if not reference:
        raise InputError(model, "is not a registry reference", "Write models:/NAME@ALIAS or models:/NAME/VERSION")
    fix = "Check the name, and that MLFLOW_TRACKING_URI or --workspace is the one that the run used"
    uri = tracking_uri(workspace)
    if uri.startswith("sqlite:///") and not Path(uri.removeprefix("sqlite:///")).exists():
        raise InputError(model, f"there is no registry at {uri}", fix)
    client = connect(workspace)
    try:
        if reference["alias"]:
            return client.get_model_version_by_alias(reference["name"], reference["alias"])
        return client.get_model_version(reference["name"], reference["version"])
    except MlflowException as error:
        raise InputError(model, f"cannot be read from the registry ({error.message.rstrip('.')})", fix) from None


def _is_from(version: Any, location: str) -> bool:
    return bool(version.tags.get("location") == location)
