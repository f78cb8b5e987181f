"""A schedule as a Kubernetes CronJob."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import yaml

from panoworld.errors import InputError
from panoworld_workflows.schedule import Timetable

_SECRET = "panoworld"
_RAY_TOKEN = {"name": "panoworld-ray", "key": "auth_token"}  # the key is KubeRay's
_RECIPE_FOLDER = "/recipe"
_VALUE = r"(\*|\d+|[a-z]{3})(-(\d+|[a-z]{3}))?(/\d+)?"
_KUBERNETES_CRON = re.compile(rf"@(yearly|annually|monthly|weekly|daily|midnight|hourly)|({_VALUE}([, ]|$))+")


def cron_job(
    name: str, timetable: Timetable, recipe: str | Mapping[str, Any], command: Sequence[str], image: str
) -> list[dict[str, Any]]:
    """`recipe` is a built-in name, or else values that go in a ConfigMap. It follows the first word of `command`."""
    cron = " ".join(timetable.cron.lower().split())
    if not _KUBERNETES_CRON.fullmatch(cron) or re.search(r"(?<!/)7", cron.rpartition(" ")[2]):
        raise InputError(timetable.cron, "is not a schedule that Kubernetes reads", "Avoid L, W and #; Sunday is 0")
    metadata = {"name": f"panoworld-{re.sub('[^a-z0-9]+', '-', name.lower())}"[:52].rstrip("-")}
    arguments = [command[0], recipe if isinstance(recipe, str) else f"{_RECIPE_FOLDER}/recipe.yaml", *command[1:]]
    container: dict[str, Any] = {
        "name": "panoworld",
        "image": image,
        "command": ["panoworld"],
        "args": [argument.replace("$", "$$") for argument in arguments],  # Kubernetes would expand $(NAME)
        "envFrom": [{"secretRef": {"name": _SECRET}}],
    }
    if command[0] == "submit":
        container["env"] = [{"name": "RAY_AUTH_TOKEN", "valueFrom": {"secretKeyRef": dict(_RAY_TOKEN)}}]
    pod: dict[str, Any] = {"restartPolicy": "Never", "containers": [container]}
    documents = []
    if not isinstance(recipe, str):
        text = {"recipe.yaml": yaml.safe_dump(recipe, sort_keys=False, allow_unicode=True)}
        documents.append({"apiVersion": "v1", "kind": "ConfigMap", "metadata": dict(metadata), "data": text})
        container["volumeMounts"] = [{"name": "recipe", "mountPath": _RECIPE_FOLDER}]
        pod["volumes"] = [{"name": "recipe", "configMap": dict(metadata)}]
    spec = {
        "schedule": cron,
        "timeZone": timetable.timezone,
        "concurrencyPolicy": "Forbid",
        "jobTemplate": {"spec": {"backoffLimit": 0, "template": {"spec": pod}}},
    }
    return [*documents, {"apiVersion": "batch/v1", "kind": "CronJob", "metadata": metadata, "spec": spec}]
