import json

import pytest

from panoworld import InputError, storage
from panoworld.evaluation.settings import ABLATIONS, EvaluationSettings
from panoworld.simulation.settings import SimulationSettings
from panoworld_actors.cluster import ClusterProfile
from panoworld_actors.export import export
from panoworld_actors.simulate import simulate
from panoworld_workflows.evaluation import evaluate_in_workspace

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("ray_cluster")]
OFFLINE, ALONE = EvaluationSettings(fid_model=None, clips=6), ClusterProfile(workers=1)


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    return str(tmp_path_factory.mktemp("evaluation"))


@pytest.fixture(scope="module")
def benchmark(ray_cluster, workspace):
    return simulate(f"{workspace}/data", SimulationSettings(height=32, frames=17, step=0.2, benchmark=True)).location


def test_a_model_that_has_not_learned_gets_no_credit_for_the_refiner(trained, benchmark, workspace):
    ablating = OFFLINE.model_copy(update={"compare": (*OFFLINE.compare, *ABLATIONS)})

    result = evaluate_in_workspace(str(trained.folder), benchmark, workspace, ablating, ALONE, None, None)

    metrics, compared = result["metrics"], result["comparisons"]
    assert metrics["direction_error"] == compared["replicated"]["direction_error"]["value"] > 30
    assert metrics["fid"] is metrics["fvd"] is metrics["qalign_quality"] is None
    assert min(metrics["faed"], metrics["niqe"]) > 0
    assert set(compared) == {"repeat", "reversed", "no_dprc", "no_gma", "random_memory", "replicated"}
    assert compared["no_gma"]["psnr_q1"]["difference"] == 0 != compared["no_gma"]["psnr_q4"]["difference"]
    assert len(result["manoeuvres"]) == 6
    json.dumps(result, allow_nan=False)


def test_another_systems_videos_are_scored(benchmark, workspace, tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        evaluate_in_workspace("none yet", benchmark, workspace, OFFLINE, ALONE, str(tmp_path), None)
    export(benchmark, str(tmp_path))

    result = evaluate_in_workspace("<b>the truth</b>", benchmark, workspace, OFFLINE, ALONE, str(tmp_path), None)

    assert result["metrics"]["psnr"] > 90
    assert result["metrics"]["direction_within_15"] == 1
    assert b"&lt;b&gt;the truth" in storage.read_bytes(result["report"])
