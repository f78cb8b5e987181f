"""The explorer in headless Chromium, on a server with a token."""

import io
import shutil

import av
import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from tests.servers import listening, local_api
from tests.support import wait_for

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on the PATH")]
MARKUP = "<img src=x onerror=document.title=1><b>bold"
COLOURS = {
    "ahead": (220, 30, 30),
    "left": (30, 220, 30),
    "right": (30, 30, 220),
    "behind": (220, 220, 30),
    "up": (30, 220, 220),
}
expect.set_options(timeout=120_000)


@pytest.fixture(scope="module")
def browser(url):
    """After the server, which cannot start inside Playwright's event loop."""
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--enable-unsafe-swiftshader"])


@pytest.fixture(scope="module")
def url(student, tmp_path_factory):
    with listening(local_api(student.folder, tmp_path_factory.mktemp("served"), token="a secret")) as url:
        yield url


@pytest.fixture
def page(browser, url):
    """Signed in. Nothing may go wrong in it, or be asked of another site."""
    problems = []
    with browser.new_context(viewport={"width": 900, "height": 560}, has_touch=True) as context:
        page = context.new_page()
        page.set_default_timeout(120_000)
        page.on("pageerror", problems.append)
        page.on("request", lambda request: url in request.url or problems.append(request.url))
        page.goto(url)
        page.get_by_label("PANOWORLD_API_TOKEN").fill("a secret")
        page.get_by_role("button", name="Continue").click()
        expect(page.locator("#model")).to_contain_text("64×32")
        yield page
        assert page.locator("#notice").is_hidden()
    assert not problems


def upload(page, picture, name="compass.png"):
    Image.fromarray(picture).save(data := io.BytesIO(), "PNG")
    page.set_input_files("#file", {"name": name, "mimeType": "image/png", "buffer": data.getvalue()})


def compass():
    picture = np.empty((256, 512, 3), np.uint8)
    picture[:] = COLOURS["behind"]
    picture[:, 64:192], picture[:, 192:320], picture[:, 320:448] = COLOURS["left"], COLOURS["ahead"], COLOURS["right"]
    picture[:64] = COLOURS["up"]
    return picture


def shown(page):
    """The middle of the view, clear of the controls."""
    clip = {"x": 180, "y": 250, "width": 200, "height": 110}
    return np.array(Image.open(io.BytesIO(page.screenshot(clip=clip))).convert("RGB"), int)


def facing(page):
    centre = shown(page)[55, 100]
    return next((name for name, colour in COLOURS.items() if np.abs(centre - colour).max() < 30), None)


def position(page):
    return [float(part.split()[0]) for part in page.locator("#position").inner_text().split("·")]


def drag(page, right, down):
    page.mouse.move(280 - right / 2, 300 - down / 2)
    page.mouse.down()
    page.mouse.move(280 + right / 2, 300 + down / 2)
    page.mouse.up()


def test_turning_changes_the_picture_and_the_way_that_forward_flies(page):
    upload(page, compass())
    page.get_by_role("button", name="360° view", pressed=True).click()
    wait_for(lambda: facing(page) == "ahead")

    drag(page, 420, 0)
    wait_for(lambda: facing(page) == "left")
    page.keyboard.press("r")
    wait_for(lambda: facing(page) == "ahead")
    drag(page, 0, 300)
    wait_for(lambda: facing(page) == "up")
    page.keyboard.press("r")
    wait_for(lambda: facing(page) == "ahead")
    wait_for(lambda: page.keyboard.press("e", delay=200) or facing(page) not in ("ahead", None))
    assert facing(page) == "right"

    page.keyboard.press("r")
    drag(page, 420, 0)
    wait_for(lambda: facing(page) == "left")
    before = shown(page)
    page.keyboard.down("w")
    wait_for(lambda: position(page)[1] > 1.5)
    page.keyboard.up("w")
    expect(page.locator("#state")).to_have_text("Hovering")

    ahead, left, up = position(page)
    assert (abs(ahead) < left / 10, up) == (True, 0)
    assert np.abs(shown(page) - before).mean() > 2
    assert min(float(page.locator(name).inner_text()) for name in ("#fps", "#model-fps", "#latency")) > 0
    page.get_by_role("button", name="Climb").tap()
    wait_for(lambda: position(page)[2] > 0.5)


def test_waypoints_become_a_video_that_plays_and_markup_stays_text(page, photo):
    upload(page, np.array(Image.open(photo)), f"{MARKUP}.png")
    page.get_by_label("Prompt").fill(MARKUP)
    centre = page.locator("#map").bounding_box()
    for right, down in [(0, -48), (-48, -48)]:
        page.locator("#map").click(position={"x": centre["width"] / 2 + right, "y": centre["height"] / 2 + down})
    page.get_by_role("button", name="Generate video").click()

    card = page.locator("#gallery li[data-status=completed]")
    card.locator(".open").click()

    wait_for(lambda: page.locator("#video").evaluate("video => video.currentTime") > 0.3)
    page.get_by_role("button", name="Pause").click()
    page.locator("#seek").fill("0")
    wait_for(lambda: position(page) == [0, 0, 0])
    start = shown(page)
    page.locator("#seek").fill("1")
    wait_for(lambda: np.allclose(position(page), [2, 2, 0], atol=0.15))
    wait_for(lambda: np.abs(shown(page) - start).mean() > 2)
    with page.expect_download() as download:
        page.get_by_role("button", name="360° MP4").click()
    with av.open(str(download.value.path())) as video:
        assert "spherical" in video.streams.video[0].codec_context.coded_side_data
        assert f"{video.streams.video[0].frames} frames" in card.inner_text()
    for place in (card.locator("strong"), card.locator(".prompt"), page.locator("#title"), page.locator("#state")):
        expect(place).to_contain_text(MARKUP)
    assert (page.title(), page.locator("b, img[src=x]").count()) == ("PanoWorld", 0)


def test_a_sample_opens_and_a_square_picture_is_refused(page):
    upload(page, compass()[:, :256], f"{MARKUP}.png")
    expect(page.get_by_role("alert")).to_contain_text(f"{MARKUP}.png is 256×256")

    page.get_by_role("button", name="Town").click()

    expect(page.locator("#title")).to_have_text("town.webp")
    page.keyboard.press("s")
    wait_for(lambda: position(page)[0] < -0.5)
