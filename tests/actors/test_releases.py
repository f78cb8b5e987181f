"""Serving an alias in MLflow's registry."""

from pathlib import Path
from urllib.parse import urlparse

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

        latest = release(tmp_path, trained.folder)
        wait_for(lambda: serves(latest))
        assert made_by() == latest == client.get("/v1/model").json()["model"]

        connect(str(tmp_path)).set_registered_model_alias("flier", "live", 1)
        wait_for(lambda: serves(first))
        connect(str(tmp_path)).set_registered_model_alias("flier", "live", 2)

    with local_client(ALIAS, tmp_path) as client:
        assert made_by() == first


def test_a_version_takes_over_after_an_outage_and_is_tried_ever_less_often_during_it(trained, tmp_path):
    def look(times):
        for _ in range(times):
            client.portal.call(client.app.state.service.releases.refresh)
        return client.get("/v1/model").json()["model"], metric(client, "panoworld_model_refusals_total")

    first = release(tmp_path, trained.folder)
    with local_client(ALIAS, tmp_path, follow_seconds=3600) as client:
        second = release(tmp_path, trained.folder)
        files = Path(urlparse(connect(str(tmp_path)).get_model_version("flier", 2).source).path)
        hidden = files.rename(tmp_path / "hidden")
        assert look(20) == (first, 5), "at looks 1, 2, 4, 8 and 16"
        hidden.rename(files)
        assert look(12) == (second, 5)


def test_a_server_does_not_start_on_a_broken_model(trained, tmp_path):
    with pytest.raises(InputError, match="not finite"):
        local_client(spoiled(trained, tmp_path / "model", "nan"), tmp_path)
