"""Gates, aliases, lineage and clean-up, with a real registry. The steps that need Ray are given their results."""

import contextlib
import dataclasses
import json
import shutil
import types

import pytest

from panoworld import InputError, storage
from panoworld.curation.records import Problem, SourceRecord
from panoworld.curation.settings import CurationSettings
from panoworld.evaluation.gates import Gate, judge
from panoworld.redaction import redact
from panoworld.yaml_files import parse_assignments
from panoworld_actors import curation, registry
from panoworld_actors.curation import curate
from panoworld_actors.curation_steps import Failure
from panoworld_actors.leases import hold
from panoworld_actors.tracking import connect, tracked_run
from panoworld_workflows.cleaning import clean
from panoworld_workflows.lineage import of_flight, of_model
from panoworld_workflows.plan import forecast, plan
from panoworld_workflows.recipe import load_recipe
from panoworld_workflows.refresh_benchmark import plant_sources
from panoworld_workflows.runner import run_steps
from panoworld_workflows.runs import RunRecord
from panoworld_workflows.steps.base import Base
from panoworld_workflows.steps.data import Simulate
from panoworld_workflows.steps.encode import Encode
from panoworld_workflows.steps.release import Evaluate
from panoworld_workflows.steps.step import Step
from tests.support import panoworld, panoworld_json

NAME = "panoworld-tiny"
MODEL = f"models:/{NAME}"


@pytest.mark.parametrize(
    ("metric", "gate", "value", "baseline", "passes"),
    [
        ("psnr", {"gain": 0}, 20.1, 20, True),
        ("psnr", {"gain": 0}, 19.9, 20, False),
        ("psnr", {"gain": -0.2}, 19.9, 20, True),
        ("psnr", {"gain": 0, "at_least": 22}, 21, 20, False),
        ("fid", {"gain": 1}, 30, 32, True),
        ("fid", {"gain": 0}, 32, 30, False),
        ("fid", {"at_most": 29}, 30, 32, False),
        ("seam", {"gain": 0}, 0.5, 1.1, False),
        ("fid", {"gain": -100}, None, 30, False),
        ("fid", {"gain": -100}, 30, None, False),
        ("psnr", {"at_least": 0}, float("nan"), 20, False),
    ],
)
def test_a_gate_knows_which_way_is_better_and_fails_without_a_figure(metric, gate, value, baseline, passes):
    assert judge(metric, Gate(**gate), {metric: value}, {metric: baseline})["passed"] == passes


@pytest.fixture
def site(tmp_path, untrained):
    """A workspace with a champion, and three flights."""
    site = types.SimpleNamespace(workspace=str(tmp_path), footage=f"{tmp_path}/footage", bundle=str(untrained.folder))
    crown(site.workspace, site.bundle)
    site.dataset = f"{tmp_path}/datasets/refresh/footage"
    site.curation = load_recipe("refresh").steps["footage"].part(CurationSettings)
    plant_sources(site.footage, site.dataset, site.curation, 3, 1)
    return site


def crown(workspace, bundle):
    with tracked_run(workspace, "first", "register", {"bundle": bundle}) as run:
        run.log_files(bundle, registry.BUNDLE_ARTIFACT)
    registry.move_alias(workspace, registry.add_version(workspace, NAME, bundle, run.id, {}), "champion")


def planned(site, *changes):
    recipe = load_recipe("refresh", parse_assignments([f"steps.footage.source={site.footage}", *changes]))
    return plan(recipe, site.workspace), recipe.profile


def trained(site, gain):
    """The plan of a refresh in which all but the champion and the promotion is done, with this gain in PSNR."""
    steps, profile = planned(site)
    for step in steps:
        if step.name in ("champion", "promote") or step.result():
            continue
        result = {step.step.MAKES: f"{step.folder}/made", "code": "1"}
        result["metrics"] = {"psnr": 20 + gain * (step.name == "evaluate"), "ssim": 0.5}
        storage.copy_folder(site.bundle, f"{step.folder}/made")
        if step.name == "baseline":
            result["model_stamp"] = next(one.step.version for one in steps if one.name == "champion")
        if step.name == "footage":
            result["dataset"] = curate(site.footage, site.dataset, site.curation).version.location
        if step.name == "encode":
            result["windows"] = windows_index(step.folder, f"{site.workspace}/cache/latents/{step.identity}")
        step.begin()
        with hold(step.folder, step.name) as lease:
            step.finish(result, lease)
    return steps, profile


def windows_index(folder, latents):
    import pyarrow as pa
    import pyarrow.parquet as pq

    storage.write_bytes(latents, b"latents")
    pq.write_table(pa.table({"latents": [latents], "text": [latents]}), f"{folder}/windows.parquet")
    return f"{folder}/windows.parquet"


def refresh(site, gain):
    return run_steps(*trained(site, gain))


def champion(site):
    return registry.aliased(site.workspace, NAME, "champion").number


def remove_flight(site, number):
    storage.delete(location := f"{site.footage}/day-000/flight-{number:06d}.mp4")
    return location


def test_refreshes_promote_only_what_is_better_and_never_undo_a_rollback(site):
    assert refresh(site, +1)["promote"]["promoted"]
    assert champion(site) == 2
    assert "already trained" in run_steps(*planned(site))["champion"]["unchanged"]

    removed = remove_flight(site, 0)
    assert not refresh(site, -1)["promote"]["promoted"]
    assert champion(site) == 2
    assert of_model(f"{MODEL}/3", site.workspace)["gates"] == "failed"
    assert "promote" not in run_steps(*planned(site)), "a rejected model is not trained again"

    found = of_flight(removed, site.workspace, [])
    assert [row["dataset"] for row in found["datasets"]] == [f"{site.dataset}/versions/000001"]
    assert found["models"] == [
        {"model": f"{MODEL}/2", "through": [f"{site.dataset}/versions/000001"]},
        {"model": f"{MODEL}/3", "through": [f"{MODEL}/2"]},
    ]
    assert of_flight("day-000/flight-000000.mp4", site.workspace, []) == found
    assert of_flight("day-00", site.workspace, []) == {"datasets": [], "models": [], "untraced": []}

    moved = panoworld_json("promote", NAME, "--rollback", "--workspace", site.workspace)
    assert moved == {"alias": f"{MODEL}@champion", "model": f"{MODEL}/1", "before": f"{MODEL}/2"}
    assert "promote" not in run_steps(*planned(site))
    assert champion(site) == 1
    with pytest.raises(InputError, match="had no version before 1"):
        registry.roll_back(site.workspace, NAME, "champion")


def test_plan_knows_that_a_refresh_with_nothing_new_ends_early(site):
    refresh(site, +1)

    steps = planned(site)[0]

    assert [step.name for step, (action, _) in zip(steps, forecast(steps), strict=True) if action == "run"] == [
        "champion"
    ]


def test_a_model_is_judged_again_once_a_missing_extractor_is_back(site, monkeypatch):
    def evaluate(step, context):
        storage.write_bytes(report := f"{context.folder}/report.html", b"")
        ssim = {"ssim": 0.5} if loaded else {"ssim": None}
        return {"report": report, "metrics": {"psnr": 20, **ssim}, "missing": [] if loaded else ["fid_model"]}

    for step in trained(site, 0)[0]:
        if step.step.kind == "evaluate":
            storage.delete_folder(step.folder)
    monkeypatch.setattr(Step, "NEEDS_RAY", False)
    monkeypatch.setattr(Evaluate, "run", evaluate)

    for loaded in (False, True):
        assert run_steps(*planned(site))["promote"]["promoted"] == loaded
    assert champion(site) == 2


@pytest.mark.parametrize("deleted", [("scenes", "base", "register"), ("base",)])
def test_a_model_that_is_trained_again_is_registered_beside_the_first(site, monkeypatch, deleted):
    def train(_step, context):
        storage.copy_folder(site.bundle, model := f"{context.folder}/model")
        storage.write_bytes(f"{model}/weights", weights)
        return {"model": model}

    monkeypatch.setattr(Step, "NEEDS_RAY", False)
    monkeypatch.setattr(Base, "run", train)
    monkeypatch.setattr(Simulate, "run", lambda *_: {"dataset": site.dataset})
    tiny = load_recipe("tiny", {"steps": {"register": {"model": "base"}}})
    recipe = dataclasses.replace(tiny, steps={name: tiny.steps[name] for name in ("scenes", "base", "register")})
    for weights in (b"first", b"second"):  # noqa: B007
        steps = plan(recipe, site.workspace)
        for step in steps:
            if step.name in deleted:
                storage.delete_folder(step.folder)
        assert list(forecast(steps))[-1][0] == "run"
        run_steps(steps, recipe.profile)

    assert {action for action, _ in forecast(plan(recipe, site.workspace))} == {"skip"}
    fetched = [registry.fetch_model(f"{MODEL}/{number}", site.workspace) for number in (2, 3)]
    assert [storage.read_bytes(f"{model}/weights") for model in fetched] == [b"first", b"second"]


def test_lineage_follows_a_parent_of_another_name_and_says_where_it_cannot(site):
    refresh(site, +1)
    flight, run_id = "day-000/flight-000000.mp4", registry.find_version(f"{MODEL}/2", site.workspace).run_id
    child = registry.add_version(site.workspace, "a-child", "elsewhere", run_id, {"parent": f"{MODEL}/2"}).reference

    assert [row["model"] for row in of_flight(flight, site.workspace, [])["models"]] == [f"{MODEL}/2", child]
    connect(site.workspace).delete_model_version(NAME, "2")
    assert of_flight(flight, site.workspace, [])["untraced"] == [child]


def test_a_model_links_to_its_data_settings_code_and_report(site):
    results = refresh(site, +1)

    links = of_model(f"{MODEL}@champion", site.workspace)

    assert (links["parent"], links["code"], links["report"]) == (f"{MODEL}/1", "1", results["evaluate"]["report"])
    assert links["datasets"] == sorted(results[name]["dataset"] for name in ("footage", "scenes"))
    _, run_id, name = links["settings"].split("/")
    settings = storage.read_json(connect(site.workspace).download_artifacts(run_id, name, site.workspace))
    assert settings["finetune"]["updates"] == load_recipe("refresh").steps["finetune"].updates


def test_a_refresh_does_not_overrule_an_alias_that_moved_while_it_ran(site):
    refresh(site, -1)
    remove_flight(site, 0)
    under_way = trained(site, +1)
    registry.move_alias(site.workspace, registry.find_version(f"{MODEL}/2", site.workspace), "champion")

    with pytest.raises(InputError, match=f"was moved from {MODEL}/1 to {MODEL}/2"):
        run_steps(*under_way)

    assert champion(site) == 2
    assert refresh(site, +1)["promote"]["lineage"]["parent"] == f"{MODEL}/2"


def test_a_flight_that_came_and_went_leaves_the_latest_version(site):
    log, hidden = (f"{site.footage}/day-000/{name}flight-000000.mp4" for name in ("", "."))
    storage.resolve(log)[0].move(log, hidden)
    (first, *_), _ = trained(site, 0)
    storage.resolve(log)[0].move(hidden, log)
    trained(site, 0)
    storage.resolve(log)[0].move(log, hidden)

    (again, *_), _ = planned(site)

    assert (again.identity, again.result()) == (first.identity, None)


def test_a_wrong_refresh_is_refused_before_anything_runs(site):
    for change, message in {
        "steps.champion.alias=other": "points at no model",
        "steps.champion.alias=latest": "MLflow reserves",
        "steps.baseline.clips=3": "data or settings differ",
        "steps.baseline.model=finetune": "not the model's champion",
        "steps.promote.evaluation=baseline": "evaluation of another model",
        "steps.promote.gates={psnr: null, ssim: null}": "has no gate",
        "steps.promote.gates.pnsr={gain: 0}": "not one of psnr",
        "steps.promote.gates.fid={}": "needs `gain`",
        "clip.height=16": "was trained at",
    }.items():
        with pytest.raises(InputError, match=message):
            run_steps(*planned(site, change))


def test_a_refresh_distils_again_only_if_the_champion_is_causal(site, tmp_path):
    def trained_and_judged():
        steps = {step.name: step for step in planned(site)[0]}
        assert not any(step.problem for step in steps.values())
        assert steps["evaluate"].step.model == steps["promote"].step.model
        training = [name for name, step in steps.items() if step.step.kind in ("encode", "train")]
        return training, steps["promote"].step.model

    assert trained_and_judged() == (["encode", "finetune"], "finetune")

    storage.copy_folder(site.bundle, causal := f"{tmp_path}/causal")
    student = {"stages": ["action", "memory", "causal", "ode", "dmd"], "causal": {"latents": 1}}
    storage.write_json(f"{causal}/panoworld.json", storage.read_json(f"{causal}/panoworld.json") | student)
    crown(site.workspace, causal)

    assert trained_and_judged() == (["encode", "finetune", "paced", "dmd", "long", "rolling"], "rolling")


def test_a_source_that_could_not_be_read_is_tried_by_each_run_and_then_trained_on(site, monkeypatch):
    unread = f"{site.footage}/day-000/flight-000001.mp4"
    recipe = load_recipe("refresh", {"steps": {"footage": {"source": site.footage}}})
    records = {
        item.location: storage.read_json(item.location) for item in storage.list_objects(f"{site.dataset}/sources")
    }
    location, record = next((at, record) for at, record in records.items() if record["clips"][0]["source"] == unread)
    storage.delete(location)
    denied = Failure(Problem(subject=unread, cause="Permission denied", fix="Retry"), lasting=False)
    outcomes, ran = [denied, denied, SourceRecord(**record)], []

    def encode(_step, context):
        ran.append(context.results["footage"]["clips"])
        return {"windows": windows_index(context.folder, f"{context.folder}/latents")}

    monkeypatch.setattr(curation, "curate_sources", lambda sources, *_: [(one, outcomes.pop(0)) for one in sources])
    monkeypatch.setattr(curation, "ray_session", contextlib.nullcontext)
    monkeypatch.setattr(Step, "NEEDS_RAY", False)
    monkeypatch.setattr(Encode, "run", encode)
    steps = {name: recipe.steps[name] for name in ("footage", "champion", "encode")}
    steps["encode"] = steps["encode"].model_copy(update={"datasets": {"footage": 1}})
    recipe = dataclasses.replace(recipe, steps=steps)

    runs = [run_steps(plan(recipe, site.workspace), recipe.profile) for _ in range(4)]

    assert [run["footage"]["status"] for run in runs] == ["ran", "ran", "ran", "skipped"]
    assert [run["encode"]["status"] for run in runs] == ["ran", "skipped", "ran", "skipped"]
    assert ran == [2, 3]


def test_the_refresh_recipe_reuses_the_demos_data(site):
    demo = {step.name: step.identity for step in plan(load_recipe("tiny"), site.workspace)}
    ours = {step.name: step.identity for step in planned(site)[0]}

    assert [ours[name] for name in ("scenes", "test_scenes")] == [demo[name] for name in ("scenes", "test_scenes")]


def test_clean_removes_only_what_no_run_recipe_or_model_refers_to(site):
    def folders(steps):
        return {step.name: step.folder for step in steps}

    first = folders(trained(site, -1)[0])
    refresh(site, -1)
    remove_flight(site, 0)
    abandoned = folders(trained(site, 0)[0])
    record = RunRecord.create(site.workspace, {"name": "refresh"})
    record.save_state({"steps": {name: {"status": "ran", "folder": folder} for name, folder in abandoned.items()}})
    remove_flight(site, 1)
    present = trained(site, 0)[0]
    newest = RunRecord.create(site.workspace, {"name": "refresh"})

    with hold(newest.folder, "the run"), pytest.raises(InputError, match=f"in use by run {newest.id}"):
        clean(site.workspace, [], None, dry_run=False)
    assert set(clean(site.workspace, [], None, dry_run=False)["steps"]) <= set(first.values())
    removed = clean(site.workspace, [], 1, dry_run=False)

    assert removed["runs"] == [record.id]
    assert {abandoned[name] for name in ("footage", "encode", "finetune", "evaluate")} == set(removed["steps"])
    assert removed["versions"] == [f"{site.dataset}/versions/000002"], "the first is a registered model's"
    assert len(storage.list_objects(f"{site.workspace}/cache")) == 1
    assert all(step.result() for step in present if step.name not in ("champion", "promote"))
    links = of_model(f"{MODEL}/2", site.workspace)
    assert all(map(storage.exists, [first["finetune"], links["report"], *links["datasets"]]))

    refresh(site, -1)  # the recipe's last promotion refers to that model too
    connect(site.workspace).delete_model_version(NAME, "2")
    assert clean(site.workspace, [], 1, dry_run=False)["versions"] == [f"{site.dataset}/versions/000001"]


def test_clean_leaves_what_an_unfinished_step_will_reuse(site):
    encode = next(step for step in trained(site, 0)[0] if step.name == "encode")
    cached = storage.list_objects(f"{site.workspace}/cache")
    storage.delete_folder(encode.folder)
    encode.begin()

    left = clean(site.workspace, [], 1, dry_run=False)["left"]

    assert cached
    assert storage.list_objects(f"{site.workspace}/cache") == cached
    assert left == {f"{site.workspace}/cache": f"{site.workspace}/recipes/refresh/encode.json"}


def test_an_unfinished_step_holds_back_only_its_own_dataset(site):
    trained(site, 0)
    plan(load_recipe("tiny", {"steps": {"scenes": {"seed": 9}}}), site.workspace)[0].begin()
    wanted, unwanted = (
        f"{root}/clips/{'a' * 20}.mp4" for root in (f"{site.workspace}/datasets/tiny/scenes", site.dataset)
    )
    for clip in (wanted, unwanted):
        storage.write_bytes(clip, b"video")

    clean(site.workspace, [], 1, dry_run=False)

    assert (storage.exists(wanted), storage.exists(unwanted)) == (True, False)


def test_clean_spares_a_users_own_files_and_a_workspace_that_has_moved(site, tmp_path_factory):
    trained(site, 0)
    remove_flight(site, 0)
    curate(site.footage, site.dataset, site.curation)
    moved = str(shutil.copytree(site.workspace, tmp_path_factory.mktemp("mounted") / "elsewhere"))
    for name in ("steps/notes/a.txt", "recipes/harbour.yaml"):
        storage.write_bytes(f"{moved}/{name}", b"mine")

    removed = clean(moved, [], 1, dry_run=False)

    assert (removed["steps"], removed["versions"], removed["files"]) == ([], [], 0)


@pytest.mark.parametrize("source", ["s3://key:a/secret+word@bucket/raw", "s3://bucket/secret+word-of-the-user"])
def test_a_recipe_that_holds_a_secret_is_refused_and_stored_nowhere(tmp_path, monkeypatch, source):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "secret+word-of-the-user")

    refused = panoworld("run", "refresh", "--set", f"steps.footage.source={json.dumps(source)}", cwd=tmp_path)

    assert "holds a password or token" in refused.stderr
    assert "secret+word" not in refused.stderr
    assert not list(tmp_path.iterdir())


def test_redaction_takes_passwords_and_leaves_addresses():
    assert redact("at https://me:p@ss@host:5000/a") == "at https://host:5000/a"
    assert redact(text := "http://host:5000/models:/a@b s3://bucket/a:b@c") == text
