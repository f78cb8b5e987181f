from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest

from panoworld import InputError, storage
from panoworld.clips import Clip
from panoworld.geometry.poses import arc_length
from panoworld.media.video import read_clip
from panoworld.simulation.settings import SimulationSettings
from panoworld.training.settings import TrainingSettings
from panoworld_actors.datasets import clip_media, open_dataset, publish
from panoworld_actors.tables import write_table
from panoworld_actors.training.feed import Feed


@pytest.fixture(params=["folder", pytest.param("s3", marks=pytest.mark.slow)])
def root(request, tmp_path):
    return (str(tmp_path) if request.param == "folder" else request.getfixturevalue("s3")) + "/vols d'été"


def clip(name):
    far_from_origin = [(500_000.01, 4_000_000.02, 3.0), (500_000.06, 4_000_000.02, 3.0)]
    return Clip(id=name, source=name, height=16, times=[0, 0.1], positions=far_from_origin, step=0.05)


def test_versions_are_immutable_and_the_latest_is_the_default(root):
    first = publish(root, [clip("a")], {})
    second = publish(root, [clip("b"), clip("a")], {})
    assert open_dataset(root).location == second.location != first.location
    assert open_dataset(root).clips() == [clip("a"), clip("b")]
    assert open_dataset(first.location).clips() == [clip("a")]


def test_no_change_makes_no_version(root):
    assert publish(root, [clip("a")], {}).number == publish(root, [clip("a")], {}).number == 1


def test_racing_publishers_each_get_a_version_of_their_own(root):
    with ThreadPoolExecutor(4) as pool:
        versions = list(pool.map(lambda name: publish(root, [clip(name)], {}), "abcd"))
    assert [open_dataset(version.location).clips()[0].id for version in versions] == list("abcd")


def test_media_without_a_manifest_is_not_a_dataset(root):
    storage.write_bytes(clip_media(root, "a"), b"media")
    with pytest.raises(InputError, match="no published dataset"):
        open_dataset(root)


def test_a_newer_format_is_refused(root):
    publish(root, [clip("a")], {"format_version": 99})
    with pytest.raises(InputError, match="Upgrade"):
        open_dataset(root)


def test_a_failed_write_leaves_the_old_object(root):
    def write_half():
        with storage.writing(f"{root}/file") as path:
            path.write_bytes(b"half")
            raise RuntimeError

    storage.write_bytes(f"{root}/file", b"whole")
    with pytest.raises(RuntimeError):
        write_half()
    assert [storage.read_bytes(item.location) for item in storage.list_objects(root)] == [b"whole"]


@pytest.mark.slow
def test_simulation_publishes_evenly_spaced_clips(ray_cluster, s3):
    from panoworld_actors.simulate import simulate

    version = simulate(s3, SimulationSettings(clips=3, height=32, frames=9, step=0.2))
    assert len(version.clips()) == 3
    for record in version.clips():
        assert read_clip(clip_media(version.root, record.id)).shape == (9, 32, 64, 3)
        assert np.diff(arc_length(record.local_positions())) == pytest.approx(0.2)


def test_a_stage_names_the_datasets_that_it_cannot_use(tmp_path):
    index = str(tmp_path / "windows.parquet")
    write_table(index, pa.table({"dataset": ["flown", "handheld"], "weight": [1, 1], "posed": [True, False]}))

    assert Feed.open(index, TrainingSettings(stage="action")).left_out == ["handheld"]
    assert Feed.open(index, TrainingSettings(stage="panorama")).left_out == []
