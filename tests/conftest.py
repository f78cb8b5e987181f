"""Real services for the tests, all on loopback."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import uuid

import pytest

from tests.support import free_port, wait_for

S3_PORT = free_port()
CACHE = tempfile.TemporaryDirectory(prefix="panoworld-cache-")
for name in ("RAY_ADDRESS", "MLFLOW_TRACKING_URI", "AWS_PROFILE", "AWS_SESSION_TOKEN", "PANOWORLD_API_TOKEN"):
    os.environ.pop(name, None)
# Set before anything starts, so that every Ray worker inherits them and no client looks for AWS.
os.environ.update(
    AWS_ENDPOINT_URL=f"http://127.0.0.1:{S3_PORT}",
    AWS_ACCESS_KEY_ID="test",
    AWS_SECRET_ACCESS_KEY="test-secret",
    AWS_DEFAULT_REGION="us-east-1",
    AWS_EC2_METADATA_DISABLED="true",
    MLFLOW_DISABLE_TELEMETRY="true",
    OMP_WAIT_POLICY="PASSIVE",
    PANOWORLD_CACHE=CACHE.name,
    PANOWORLD_LEASE_SECONDS="4",
)


def _s3_server_command(folder):
    if not shutil.which("weed"):
        return [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(S3_PORT)]
    keys = {"accessKey": os.environ["AWS_ACCESS_KEY_ID"], "secretKey": os.environ["AWS_SECRET_ACCESS_KEY"]}
    identity = {"name": "test", "credentials": [keys], "actions": ["Admin", "Read", "Write", "List", "Tagging"]}
    (folder / "identities.json").write_text(json.dumps({"identities": [identity]}))
    ports = [f"-{part}.port{kind}={free_port()}" for part in ("master", "volume", "filer") for kind in ("", ".grpc")]
    return [
        *["weed", "server", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", *ports],
        *["-master.telemetry=false", "-master.peers=none", "-master.volumeSizeLimitMB=256", "-volume.max=400"],
        *["-volume.minFreeSpace=100MiB", "-volume.preStopSeconds=0", "-s3", f"-s3.port={S3_PORT}"],
        *[f"-s3.port.grpc={free_port()}", "-s3.port.iceberg=0", f"-s3.config={folder / 'identities.json'}"],
    ]


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    """SeaweedFS where `weed` is on the PATH, and moto's server elsewhere. Yields a location in its bucket."""
    import boto3
    from botocore.config import Config
    from botocore.exceptions import BotoCoreError, ClientError

    client = boto3.client("s3", config=Config(retries={"max_attempts": 0}, read_timeout=10))

    def takes_objects():
        try:
            if not client.list_buckets()["Buckets"]:
                client.create_bucket(Bucket="panoworld")
            return client.put_object(Bucket="panoworld", Key="ready", Body=b"yes")
        except BotoCoreError, ClientError:
            return False

    folder = tmp_path_factory.mktemp("s3")
    with (folder / "server.log").open("w") as log:
        server = subprocess.Popen(_s3_server_command(folder), cwd=folder, stdout=log, stderr=log)
    try:
        wait_for(takes_objects)
        yield "s3://panoworld"
    finally:
        server.kill()
        server.wait()


@pytest.fixture
def s3(s3_server):
    """An empty s3:// location."""
    return f"{s3_server}/{uuid.uuid4().hex}"


@pytest.fixture(scope="session")
def ray_cluster():
    from panoworld_actors.runtime import ray_session

    with ray_session():
        yield


@pytest.fixture(scope="session")
def untrained(tmp_path_factory):
    from tests.models import small_bundle

    return small_bundle(tmp_path_factory.mktemp("untrained"))


@pytest.fixture(scope="session")
def trained(untrained, tmp_path_factory):
    from tests.models import with_random_stages

    return with_random_stages(untrained, tmp_path_factory.mktemp("trained"))


@pytest.fixture(scope="session")
def student(trained, tmp_path_factory):
    from tests.models import with_random_stages

    return with_random_stages(trained, tmp_path_factory.mktemp("student"), ("causal", "dmd"))


@pytest.fixture(scope="session")
def wan_base(tmp_path_factory):
    from tests.models import write_wan_base

    return write_wan_base(tmp_path_factory.mktemp("wan"))


@pytest.fixture(scope="session")
def photo(tmp_path_factory):
    """A panorama on disk."""
    from PIL import Image

    from panoworld.simulation.flights import simulate_clip
    from panoworld.simulation.settings import SimulationSettings

    path = tmp_path_factory.mktemp("photo") / "photo.png"
    Image.fromarray(next(simulate_clip(SimulationSettings(height=128), 0)[1])).save(path)
    return path
