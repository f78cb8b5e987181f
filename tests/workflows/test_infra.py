"""The files in infra/, against their schemas and against the programs that read them. Nothing is deployed."""

import importlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import kubernetes_validate
import pytest
import ray
import yaml

from panoworld.yaml_files import parse_assignments
from panoworld_actors.serving.settings import ServingSettings
from panoworld_workflows.recipe import load_recipe
from tests.support import panoworld

INFRA = Path(__file__).resolve().parents[2] / "infra"
KUBERNETES = "1.33"
SCHEDULE = ["schedule", "--cron", "0 3 * * *", "--timezone", "Europe/Berlin", "--kubernetes"]
WORKSPACE = ["--workspace", "s3://panoworld/workspace"]


def manifest(name):
    return yaml.safe_load((INFRA / "kubernetes" / f"{name}.yaml").read_text())


def validate(document):
    kubernetes_validate.validate(document, KUBERNETES, strict=True)


def recipe_of(reference, arguments):
    changes = [word.removeprefix("--set=") for word in arguments if word.startswith("--set=")]
    return load_recipe(reference, parse_assignments(changes))


@pytest.mark.parametrize(
    ("name", "key"), [("ray-cluster", None), ("ray-job", "rayClusterSpec"), ("ray-service", "rayClusterConfig")]
)
def test_each_ray_cluster_has_valid_pods_and_groups_that_rays_autoscaler_reads(name, key):
    from ray.autoscaler._private.kuberay.autoscaling_config import _derive_autoscaling_config_from_ray_cr

    document = manifest(name)
    spec = document["spec"][key] if key else document["spec"]
    for group in [spec["headGroupSpec"], *spec["workerGroupSpecs"]]:
        validate({"apiVersion": "v1", "kind": "PodTemplate", "metadata": {"name": "a"}, "template": group["template"]})

    # This checks its result against Ray's schema for clusters.
    config = _derive_autoscaling_config_from_ray_cr({"metadata": {"name": "a", "namespace": "a"}, "spec": spec})

    cpu, gpu = (config["available_node_types"][group] for group in ("cpu", "gpu"))
    assert (cpu["resources"].get("GPU", 0), gpu["resources"]["GPU"]) == (0, 1)
    assert all(group["max_workers"] > group["min_workers"] for group in (cpu, gpu))
    assert (spec["enableInTreeAutoscaling"], spec["rayVersion"]) == (True, ray.__version__)


def test_the_ray_job_runs_a_recipe_that_fits_its_gpu_group():
    spec = manifest("ray-job")["spec"]
    _, _, reference, *arguments = shlex.split(spec["entrypoint"])
    profile, gpus = recipe_of(reference, arguments).profile, spec["rayClusterSpec"]["workerGroupSpecs"][1]

    assert profile.workers <= gpus["maxReplicas"]
    assert profile.cpus_per_worker <= int(gpus["template"]["spec"]["containers"][0]["resources"]["limits"]["cpu"])


def test_the_ray_service_names_our_application_with_settings_that_it_takes():
    from ray.serve.schema import ServeDeploySchema

    (application,) = ServeDeploySchema(**yaml.safe_load(manifest("ray-service")["spec"]["serveConfigV2"])).applications
    module, _, builder = application.import_path.partition(":")

    assert callable(getattr(importlib.import_module(module), builder))
    assert not ServingSettings.parse(application.args["settings"], "args").host.is_loopback, "so it demands a token"


def test_the_cron_job_is_what_schedule_prints():
    options = ["--address", "http://panoworld-head-svc:8265", "--set", "steps.footage.source=s3://panoworld/raw"]
    printed = yaml.safe_load(panoworld(*SCHEDULE, "refresh", *WORKSPACE, *options).stdout)

    assert printed == manifest("cron-job")
    validate(printed)
    printed["spec"]["timezone"] = printed["spec"].pop("timeZone")
    with pytest.raises(kubernetes_validate.ValidationError):
        validate(printed)


def test_a_recipe_file_travels_in_a_config_map(tmp_path):
    (tmp_path / "mine.yaml").write_text("extends: refresh\nname: Night_Flights\nsteps: {finetune: {updates: 7}}\n")
    printed = panoworld(*SCHEDULE, tmp_path / "mine.yaml", "--workspace", "s3://panoworld/$(HOME)").stdout
    config_map, job = yaml.safe_load_all(printed)
    (tmp_path / "mounted.yaml").write_text(config_map["data"]["recipe.yaml"])

    for document in (config_map, job):
        validate(document)
    assert load_recipe(str(tmp_path / "mounted.yaml")).steps == load_recipe(str(tmp_path / "mine.yaml")).steps
    assert job["metadata"]["name"] == "panoworld-night-flights"
    (container,) = job["spec"]["jobTemplate"]["spec"]["template"]["spec"]["containers"]
    assert container["args"] == ["run", "/recipe/recipe.yaml", "--workspace=s3://panoworld/$$(HOME)"]


@pytest.mark.skipif(not shutil.which("docker-compose"), reason="docker-compose is not on the PATH")
def test_compose_accepts_its_file_only_with_secrets_and_publishes_on_loopback():
    command = ["docker-compose", "--file", INFRA / "compose.yaml", "config", "--format=json"]
    secrets = {"RAY_AUTH_TOKEN": "a", "POSTGRES_PASSWORD": "b"}

    refused = subprocess.run(command, capture_output=True, env=os.environ | dict.fromkeys(secrets, ""))
    services = json.loads(subprocess.check_output(command, env=os.environ | secrets))["services"]

    assert refused.returncode
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", [])} == {"127.0.0.1"}


def test_the_dockerfile_passes_hadolint_and_copies_what_exists():
    subprocess.run([Path(sys.executable).with_name("hadolint"), INFRA / "Dockerfile"], check=True)
    copied = " ".join(re.findall(r"^COPY (.+) \S+$", (INFRA / "Dockerfile").read_text(), re.MULTILINE)).split()

    assert all((INFRA.parent / name).exists() for name in copied)
    assert set(copied) == set(re.findall(r"!(.+)", (INFRA / "Dockerfile.dockerignore").read_text()))


def test_the_dashboard_has_only_grafanas_fields_and_metrics_that_exist():
    from grafana_foundation_sdk.cog.encoder import JSONEncoder
    from grafana_foundation_sdk.cog.plugins import register_default_plugins
    from grafana_foundation_sdk.models.dashboard import Dashboard
    from ray.dashboard.modules.metrics.dashboards import default_dashboard_panels

    from panoworld_actors.serving import telemetry

    def within(ours, theirs):
        if isinstance(ours, dict):
            return all(key in theirs and within(value, theirs[key]) for key, value in ours.items())
        return all(map(within, ours, theirs, strict=True)) if isinstance(ours, list) else ours == theirs

    register_default_plugins()
    dashboard = json.loads((INFRA / "grafana/dashboard.json").read_text())
    assert within(dashboard, json.loads(JSONEncoder().encode(Dashboard.from_json(dashboard))))

    known = "".join(Path(module.__file__).read_text() for module in (telemetry, default_dashboard_panels))
    queries = " ".join(target["expr"] for panel in dashboard["panels"] for target in panel["targets"])
    names = re.findall(r"\b((?:panoworld|ray|autoscaler)_\w+?)(?:_total|_bucket|_info)?\b", queries)
    assert len(names) >= len(dashboard["panels"])
    assert [name for name in names if not re.search(rf"\b{name}\b", known)] == []
