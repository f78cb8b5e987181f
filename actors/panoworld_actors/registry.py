"""Bundles in MLflow's model registry."""

import re
import tempfile
from collections.abc import Mapping
from pathlib import Path

from panoworld import storage
from panoworld.errors import InputError
from panoworld.generation.settings import CONFIG_FILE, REGISTRY_SCHEME
from panoworld.settings import digest
from panoworld_actors.bundles import store_bundle
from panoworld_actors.tracking import connect, tracking_uri

BUNDLE_ARTIFACT = "bundle"
_REFERENCE = re.compile(re.escape(REGISTRY_SCHEME) + r"(?P<name>[^/@]+)(@(?P<alias>[\w-]+)|/(?P<version>\d+))")


def register(workspace: str, name: str, alias: str, run_id: str, tags: Mapping[str, str]) -> str:
    """Make the bundle that a run logged a version of `name`, unless it is one, and point `alias` at it."""
    from mlflow.exceptions import MlflowException

    client = connect(workspace)
    try:
        client.create_registered_model(name)
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise
    source = f"{client.get_run(run_id).info.artifact_uri}/{BUNDLE_ARTIFACT}"
    known = [version for version in client.search_model_versions(f"run_id = '{run_id}'") if version.name == name]
    version = known[0] if known else client.create_model_version(name, source, run_id, dict(tags))
    client.set_registered_model_alias(name, alias, version.version)
    return f"{REGISTRY_SCHEME}{name}/{version.version}"


def fetch_model(model: str, workspace: str) -> str:
    """The location of a bundle. `models:/NAME@ALIAS` and `models:/NAME/VERSION` are copied into the workspace."""
    if not model.startswith(REGISTRY_SCHEME):
        return storage.absolute(model)
    from mlflow.exceptions import MlflowException

    workspace = storage.absolute(workspace)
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
            version = client.get_model_version_by_alias(reference["name"], reference["alias"])
        else:
            version = client.get_model_version(reference["name"], reference["version"])
    except MlflowException as error:
        raise InputError(model, f"cannot be read from the registry ({error.message.rstrip('.')})", fix) from None

    location = storage.join(workspace, "models", digest(version.run_id))
    if not storage.exists(storage.join(location, CONFIG_FILE)):
        with tempfile.TemporaryDirectory() as folder:
            store_bundle(Path(client.download_artifacts(version.run_id, BUNDLE_ARTIFACT, folder)), location)
    return location
