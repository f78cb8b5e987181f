"""`panoworld generate`: one video with its other files, and a manifest of many."""

import json
import shutil

import numpy as np
import pytest
from typer.testing import CliRunner

from panoworld import InputError
from panoworld.media.pose_logs import parse_pose_log, read_pose_log
from panoworld.media.video import read_clip
from panoworld_actors.generate import VideoMaker
from panoworld_actors.generate_many import generate_many
from panoworld_actors.manifests import read_manifest
from panoworld_actors.video_requests import BatchSettings, GenerationSettings, VideoRequest
from panoworld_workflows.cli.main import app


def omniroam_file(places):
    """Laid out as OmniRoam's renderer writes it, from places that are right, forward and up. The order is reversed."""
    images = {}
    for number, place in reversed(list(enumerate(places, 9))):
        matrix = np.eye(4)
        matrix[:3, 3] = place
        images[f"pano_camera0/frame_{number:04d}.png"] = {"transform_matrix": matrix[[1, 2, 0, 3]].tolist()}
    return json.dumps({"dataset_id": "room", "per_image": images})


def test_an_omniroam_file_is_flown_with_its_poses_and_a_flat_view(trained, photo, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "transforms.json").write_text(omniroam_file([(2, 5, 1.4), (2, 5.3, 1.4), (2.3, 5.3, 1.4)]))
    options = ["--image", str(photo), "--trajectory", "transforms.json", "--out", "out.mp4", "--flat", "flat.mp4"]

    result = CliRunner().invoke(app, ["generate", str(trained.folder), *options, "--poses", "out.tum", "--json"])

    assert result.exit_code == 0, result.output
    assert json.loads(capfd.readouterr().out)["poses"] == str(tmp_path / "out.tum")
    assert np.allclose(read_pose_log("out.tum").trajectory.positions, [[0, 0, 0], [0.3, 0, 0], [0.3, -0.3, 0]])
    assert (read_clip("out.mp4").shape, read_clip("flat.mp4").shape) == ((3, 32, 64, 3), (3, 72, 128, 3))


@pytest.mark.parametrize("images", ["{}", "[]", '{"pano_camera0/frame_1.png": {"transform_matrix": [1]}}'])
def test_a_damaged_omniroam_file_is_refused(images):
    with pytest.raises(InputError, match="transform_matrix"):
        parse_pose_log(f'{{"per_image": {images}}}'.encode(), "transforms.json")


def test_no_output_replaces_an_input(trained, photo):
    request = VideoRequest(image=str(photo), trajectory="path.tum", out="out.mp4", poses="./path.tum")

    with pytest.raises(InputError, match="written over"):
        VideoMaker(str(trained.folder), GenerationSettings()).make(request)


@pytest.mark.parametrize(
    "text",
    [
        '{"image": "a.jpg", "out": "s3://b/a.mp4", "seed": 7, "pace": null, "prompt": "rain, at dusk"}\n\n',
        'image,out,frames,seed,prompt\na.jpg,s3://b/a.mp4,,7,"rain, at dusk"\n',
        "\ufeffPrompt;Image;Out;Seed;\r\n;;;;\r\nrain, at dusk;a.jpg;s3://b/a.mp4;7;\r\n",
    ],
)
def test_a_manifest_is_json_lines_or_csv(tmp_path, text):
    (tmp_path / "manifest").write_bytes(text.encode())

    (request,) = read_manifest(str(tmp_path / "manifest")).values()

    assert request == VideoRequest(image=str(tmp_path / "a.jpg"), out="s3://b/a.mp4", seed=7, prompt="rain, at dusk")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("image,out\n", "no request"),
        ("image,out\na.jpg,a.mp4\nb.jpg,./a.mp4", "written over"),
        ("image,out,prompt\na.jpg,a.mp4,rain, at dusk", "line 2 has a value in a column with no name"),
        ("image,out,sead\na.jpg,a.mp4,1", "line 2: unknown key 'sead'"),
        ('{"image": "a.jpg", "out": "a.mp4"}\n{"image": ', "line 2 is not valid JSON"),
    ],
)
def test_a_bad_manifest_is_refused_before_any_work(tmp_path, text, cause):
    (tmp_path / "manifest").write_text(text)

    with pytest.raises(InputError, match=cause):
        read_manifest(str(tmp_path / "manifest"))


@pytest.mark.slow
@pytest.mark.usefixtures("ray_cluster")
def test_a_manifest_carries_on_past_a_bad_request_and_redoes_only_what_changed(trained, photo, tmp_path):
    def run(last_seed):
        rows = ["image,out,seed", f"{photo},a.mp4,1", "late.png,b.mp4,2", f"{photo},c.mp4,{last_seed}"]
        (tmp_path / "videos.csv").write_text("\n".join(rows))
        requests = read_manifest(str(tmp_path / "videos.csv"))
        return generate_many(str(trained.folder), requests, BatchSettings(workers=1))["videos"]

    first = run(3)
    shutil.copy(photo, tmp_path / "late.png")
    second = run(4)

    assert [video["status"] for video in first + second] == ["made", "failed", "made", "reused", "made", "made"]
    assert "late.png: does not exist" in first[1]["error"]
    (tmp_path / "path.csv").write_text("x,y,z\n0,0,0\n0,0,0.3")
    climb = {1: VideoRequest(image=str(photo), out=str(tmp_path / "d.mp4"), trajectory=str(tmp_path / "path.csv"))}
    for axes in ("enu", "ned"):
        (tmp_path / "flight.yaml").write_text(f"log: {{axes: {axes}}}")
        assert generate_many(str(trained.folder), climb, BatchSettings(workers=1))["made"] == 1
    alone = VideoRequest(image=str(photo), out=str(tmp_path / "alone.mp4"), seed=4)
    VideoMaker(str(trained.folder), GenerationSettings()).make(alone)
    assert np.abs(read_clip(alone.out).astype(int) - read_clip(second[2]["video"])).mean() < 1
