"""What another site's page can do to a gateway that has no key, in Chromium."""

import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from support.browser import OTHER_SITE, REBOUND
from support.gateway import Gateway
from support.gateway_page import detector, grey_picture, model_options

RUNNING_PATHS = ("/v1/vision/detection", "/v1/vision/custom/cats", "/v1/run", "/page/draw")
FORM = """<!doctype html><meta name="referrer" content="{}">
<form method="post" enctype="multipart/form-data"><input type="file" name="image"></form>"""
POST = """async (form, [url, mode]) =>
    (await fetch(url, {method: "POST", body: new FormData(form), mode})).status"""
SUBMIT = "(form, url) => { form.action = url; form.submit(); }"
READ = "(url) => fetch(url).then((reply) => reply.text(), (error) => error.name)"

# The second is the gateway's own host, on another port.
each_site = pytest.mark.parametrize("host", [OTHER_SITE, "127.0.0.1"])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("site")


@pytest.fixture(scope="module")
def gateway(folder):
    with Gateway(*model_options(folder, {"cats": detector()})) as running:
        yield running


@pytest.fixture(scope="module")
def port(folder):
    """Of the other site. A form on its page `hiding.html` sends `Origin: null`."""
    (folder / "index.html").write_text(FORM.format("origin"))
    (folder / "hiding.html").write_text(FORM.format("no-referrer"))
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_port
        server.shutdown()


def inferences(gateway):
    return gateway.get("/page/status").json()["devices"][0]["succeeded"]


def status_of(tab, url, action):
    """The gateway's own answer, which shows that the browser did send the request."""
    with tab.page.expect_response(url) as reply:
        action()
    return reply.value.status


@each_site
@pytest.mark.parametrize("page", ["index.html", "hiding.html"])
def test_another_site_cannot_run_a_model_by_fetch_or_form(tab, gateway, folder, port, host, page):
    picture, before = grey_picture(folder), inferences(gateway)
    for url in (gateway.url + path for path in RUNNING_PATHS):
        tab.page.goto(f"http://{host}:{port}/{page}")
        tab["input"].set_input_files(picture)
        assert status_of(tab, url, partial(tab["form"].evaluate, POST, [url, "no-cors"])) == 403
        assert status_of(tab, url, partial(tab["form"].evaluate, SUBMIT, url)) == 403
        tab.page.wait_for_url(url)
    assert inferences(gateway) == before


@each_site
def test_another_site_cannot_read_the_status(tab, gateway, port, host):
    tab.page.goto(f"http://{host}:{port}/")
    for path in ("/page/status", "/metrics", "/v1/vision/custom/list"):
        assert tab.page.evaluate(READ, gateway.url + path) == "TypeError"
    assert sum("blocked by CORS policy" in each for each in tab.complaints) == 3


@each_site
def test_another_site_cannot_frame_the_page(tab, gateway, port, host):
    tab.page.goto(f"http://{host}:{port}/")
    tab.page.set_content(f'<iframe src="{gateway.url}"></iframe>')
    expect(tab.page.frame_locator("iframe").locator("#connection")).to_have_count(0)
    assert any("frame-ancestors" in each for each in tab.complaints), tab.complaints


def as_rebound(tab, gateway, folder):
    """The statuses that a page gets once its own name leads to the gateway."""
    origin = gateway.url.replace("127.0.0.1", REBOUND)
    # The health route answers to any name, so it can stand in for the site's own page.
    tab.page.goto(f"{origin}/healthz")
    tab.page.set_content(FORM.format("origin"))
    tab["input"].set_input_files(grey_picture(folder))
    get = "async (path) => (await fetch(path)).status"
    return {
        *(tab.page.evaluate(get, path) for path in ("/", "/page/status", "/metrics")),
        *(tab["form"].evaluate(POST, [path, "same-origin"]) for path in RUNNING_PATHS),
    }


def test_a_rebound_name_is_refused(tab, gateway, folder):
    before = inferences(gateway)
    assert as_rebound(tab, gateway, folder) == {403}
    assert inferences(gateway) == before


def test_a_name_that_the_owner_allows_is_served(tab, folder):
    with Gateway(*model_options(folder, {"cats": detector()}), "--allow-host", REBOUND) as gateway:
        before = inferences(gateway)
        assert as_rebound(tab, gateway, folder) == {200}
        assert inferences(gateway) == before + len(RUNNING_PATHS)
