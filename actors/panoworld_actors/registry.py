"""Bundles in MLflow's model registry. A version's tags say where it came from."""

import contextlib
import re
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from panoworld import storage
from panoworld.errors import InputError
from panoworld.generation.settings import CONFIG_FILE, REGISTRY_SCHEME
from panoworld.settings import digest
from panoworld_actors.bundles import store_bundle
from panoworld_actors.leases import Lease, hold
from panoworld_actors.tracking import connect, explained_failures, has_database, tracking_uri

BUNDLE_ARTIFACT = "bundle"
_REFERENCE = re.compile(re.escape(REGISTRY_SCHEME) + r"(?P<name>[^/@]+)(@(?P<alias>[\w-]+)|/(?P<version>\d+))")
_ABSENT = ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE")  # the second is what an unset alias gives
_CHECK_THE_NAME = "Check the name, and that MLFLOW_TRACKING_URI or --workspace is the one that the run used"


class NotRegistered(InputError):
    """The registry answered, and has no such model."""


@dataclass(frozen=True)
class Version:
    name: str
    number: int
    run_id: str
    tags: Mapping[str, str]
    created: int

    @classmethod
    def of(cls, entry: Any) -> Self:
        return cls(entry.name, int(entry.version), entry.run_id, entry.tags, entry.creation_timestamp)

    @property
    def reference(self) -> str:
        return f"{REGISTRY_SCHEME}{self.name}/{self.number}"


def add_version(workspace: str, name: str, location: str, run_id: str, tags: Mapping[str, str]) -> Version:
    """Make the bundle from `location`, as a run logged it, a version of `name`, unless it is one.

    The tag `stamp` tells apart bundles that were made at the same location.
    """
    from mlflow.exceptions import MlflowException

    client = connect(workspace)
    try:
        client.create_registered_model(name)
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise
    with _lease(workspace, name):
        for version in list_versions(workspace, name):
            if (version.tags.get("location"), version.tags.get("stamp")) == (location, tags.get("stamp")):
                return version
        source = f"{client.get_run(run_id).info.artifact_uri}/{BUNDLE_ARTIFACT}"
        return Version.of(client.create_model_version(name, source, run_id, {**tags, "location": location}))


def set_tag(workspace: str, version: Version, key: str, value: str) -> None:
    connect(workspace).set_model_version_tag(version.name, str(version.number), key, value)


def move_alias(workspace: str, version: Version, alias: str, only_from: str | None = None) -> Version | None:
    """Point `alias` at `version`, and return what it pointed at. With `only_from`, that must be this reference."""
    with explained_failures(), _lease(workspace, version.name) as lease:
        before = aliased(workspace, version.name, alias)
        if before and before.number == version.number:
            return before
        if only_from and (before is None or before.reference != only_from):
            cause = f"was moved from {only_from} to {before.reference if before else 'nothing'} during this run"
            raise InputError(f"{REGISTRY_SCHEME}{version.name}@{alias}", cause, "Run again, to start from there")
        if before:
            set_tag(workspace, version, f"replaced.{alias}", str(before.number))
        lease.confirm()
        connect(workspace).set_registered_model_alias(version.name, alias, str(version.number))
        return before


def roll_back(workspace: str, name: str, alias: str) -> tuple[Version, Version]:
    """Point `alias` at the version that its present one replaced. Returns the present one, and then that."""
    subject = f"{REGISTRY_SCHEME}{name}@{alias}"
    find_version(subject, workspace)  # a wrong name is refused before a lease is written for it
    with explained_failures(), _lease(workspace, name) as lease:
        present = find_version(subject, workspace)
        if (number := present.tags.get(f"replaced.{alias}")) is None:
            raise InputError(subject, f"had no version before {present.number}", "Promote one by its number")
        earlier = find_version(f"{REGISTRY_SCHEME}{name}/{number}", workspace)
        set_tag(workspace, present, "settled", "true")  # or a refresh that died after promoting it would do so again
        lease.confirm()
        connect(workspace).set_registered_model_alias(name, alias, number)
        return present, earlier


def aliased(workspace: str, name: str, alias: str) -> Version | None:
    return version_if_any(f"{REGISTRY_SCHEME}{name}@{alias}", workspace)


def version_if_any(model: str, workspace: str) -> Version | None:
    try:
        return find_version(model, workspace)
    except NotRegistered:
        return None


def list_versions(workspace: str, name: str | None = None) -> list[Version]:
    """Of one model or of all, oldest first."""
    if not has_database(workspace):
        return []
    versions, token = list[Version](), None
    with explained_failures():
        while True:
            page = connect(workspace).search_model_versions(name and f"name = '{name}'", 1000, page_token=token)
            versions += map(Version.of, page)
            if not (token := page.token):
                return sorted(versions, key=lambda version: (version.created, version.number))


def pinned_reference(model: str, workspace: str) -> str:
    """`models:/NAME/VERSION` for what a registry reference names now."""
    return find_version(model, storage.absolute(workspace)).reference


def fetch_model(model: str, workspace: str) -> str:
    """The location of a bundle. `models:/NAME@ALIAS` and `models:/NAME/VERSION` are copied into the workspace."""
    if not model.startswith(REGISTRY_SCHEME):
        return storage.absolute(model)
    workspace = storage.absolute(workspace)
    version = find_version(model, workspace)
    location = storage.join(workspace, "models", digest(version.run_id))
    if not storage.exists(storage.join(location, CONFIG_FILE)):
        with downloaded(version, workspace) as folder:
            store_bundle(folder, location)
    return location


@contextlib.contextmanager
def downloaded(version: Version, workspace: str, *files: str) -> Iterator[Path]:
    """A temporary copy of a version's bundle, or of only these files in it."""
    with tempfile.TemporaryDirectory() as folder:
        with explained_failures():
            for path in [f"{BUNDLE_ARTIFACT}/{file}" for file in files] or [BUNDLE_ARTIFACT]:
                connect(workspace).download_artifacts(version.run_id, path, folder)
        yield Path(folder, BUNDLE_ARTIFACT)


def find_version(model: str, workspace: str) -> Version:
    reference = _REFERENCE.fullmatch(model)
    if not reference:
        raise InputError(model, "is not a registry reference", "Write models:/NAME@ALIAS or models:/NAME/VERSION")
    if not has_database(workspace):
        raise NotRegistered(model, f"there is no registry at {tracking_uri(workspace)}", _CHECK_THE_NAME)

    from mlflow.exceptions import MlflowException

    with explained_failures():
        client = connect(workspace)
        try:
            if reference["alias"]:
                return Version.of(client.get_model_version_by_alias(reference["name"], reference["alias"]))
            return Version.of(client.get_model_version(reference["name"], reference["version"]))
        except MlflowException as error:
            if error.error_code not in _ABSENT:
                raise
            cause = f"cannot be read from the registry ({error.message.rstrip('.')})"
            raise NotRegistered(model, cause, _CHECK_THE_NAME) from None


def _lease(workspace: str, name: str) -> contextlib.AbstractContextManager[Lease]:
    return hold(storage.join(workspace, "registry", digest(name)), f"the registered model {name}")
