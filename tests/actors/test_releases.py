"""Serving an alias in MLflow's registry."""

import pytest

from panoworld import InputError
from panoworld_actors.tracking import connect
from tests.servers import ALIAS, finished, local_client, metric, release, spoiled
from tests.support import wait_for


def test_only_a_version_that_works_takes_over(trained, photo, tmp_path):
    def made_by():
        job = finished(client, client.post("/v1/videos", files={"image": photo.read_bytes()}))
        assert job["status"] == "completed"
        return job["model"]

    def serves(version):
        return metric(client, "panoworld_model_info", model=version)

    first = release(tmp_path, trained.folder)
    with local_client(ALIAS, tmp_path, follow_seconds=0.1) as client:
        assert made_by() == first
        for count, how in enumerate(["cut", "nan"], 1):
            release(tmp_path, spoiled(trained, tmp_path / how, how))
            wait_for(lambda count=count: metric(client, "panoworld_model_refusals_total") == count)
            assert made_by() == first

        lost = connect(str(tmp_path)).create_model_version("flier", str(tmp_path / "gone"), run_id="0" * 32)
        connect(str(tmp_path)).set_registered_model_alias("flier", "live", lost.version)
        wait_for(lambda: metric(client, "panoworld_model_refusals_total") == 5)
        client.portal.call(client.app.state.service.releases.refresh)
        assert metric(client, "panoworld_model_refusals_total") == 5, "three downloads, and no more"
        assert made_by() == first

        latest = release(tmp_path, trained.folder)
        wait_for(lambda: serves(latest))
        assert made_by() == latest == client.get("/v1/model").json()["model"]

        connect(str(tmp_path)).set_registered_model_alias("flier", "live", 1)
        wait_for(lambda: serves(first))
        connect(str(tmp_path)).set_registered_model_alias("flier", "live", 2)

    with local_client(ALIAS, tmp_path) as client:
        assert made_by() == first


def test_a_server_does_not_start_on_a_broken_model(trained, tmp_path):
    with pytest.raises(InputError, match="not finite"):
        local_client(spoiled(trained, tmp_path / "model", "nan"), tmp_path)
