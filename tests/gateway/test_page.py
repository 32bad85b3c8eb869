"""The gateway's page, in Chromium."""

import re
import signal

import numpy as np
import pytest
from playwright.sync_api import expect

from support.dwn1_writer import compile_twin
from support.gateway import Frigate, Gateway, encoded
from support.gateway_page import GREY, Tab, detector, grey_picture, model_options
from support.vision_models import brightest_channel, flat
from support.waiting import wait_until

CAT = "0.800 cat at (80, 50, 240, 150)"
DOG = "0.800 dog at (280, 100, 360, 180)"
MARKUP = "<img src=x onerror=alert(1)>&amp;<b>"
ODD_NAME = "<i>&amp; 100% #1?\\é"
LONG_NAME = "long" * 50


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    models = {
        "cats": detector(),
        "dogs": detector("dog", (0.5, 0.7, 0.9, 0.9)),
        ODD_NAME: detector(MARKUP),
        LONG_NAME: detector(LONG_NAME),
    }
    options = model_options(tmp_path_factory.mktemp("models"), models)
    with Gateway(*options, "--max-body-mib", 1) as running:
        yield running


@pytest.fixture
def picture(tmp_path):
    return grey_picture(tmp_path)


@pytest.fixture
def on_sim(tmp_path):
    """The command line for a compiled classifier."""
    (twin := tmp_path / "twin.tflite").write_bytes(brightest_channel())
    return [*model_options(tmp_path, {"hue": compile_twin(twin.read_bytes())}), "--twin", twin]


def test_a_dropped_picture_is_drawn_with_no_outside_request_or_complaint(tab, gateway, picture):
    tab.open(gateway.url)
    tab.drop(picture)
    expect(tab["#findings li"]).to_have_text([CAT])
    expect(tab["#summary"]).to_contain_text(
        "1 finding in grey.png (400 \N{MULTIPLICATION SIGN} 200)"
    )
    expect(tab["#picture"]).to_be_visible()

    painted = np.abs(tab.drawn().astype(int) - GREY).max(axis=2) > 40
    assert painted.shape == (200, 400)
    assert np.flatnonzero(painted[100])[[0, -1]] == pytest.approx([80, 240], abs=4)
    assert np.flatnonzero(painted[:, 220])[[0, -1]] == pytest.approx([50, 150], abs=4)
    assert not painted[100, 100:220].any()

    paths = {url.removeprefix(gateway.url).split("?")[0] for url in tab.urls if url[:5] != "data:"}
    assert paths == {"/", "/page/page.css", "/page/page.js", "/page/status", "/page/draw"}
    assert tab.complaints == []


def test_a_pasted_picture_is_drawn(tab, gateway, picture):
    tab.page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    tab.open(gateway.url)
    tab.page.evaluate(
        """(bytes) => navigator.clipboard.write([
            new ClipboardItem({"image/png": new Blob([new Uint8Array(bytes)], {type: "image/png"})})
        ])""",
        list(picture.read_bytes()),
    )
    tab.page.keyboard.press("Control+V")
    expect(tab["#findings li"]).to_have_text([CAT])


def test_the_keyboard_chooses_a_picture_a_threshold_and_a_model(tab, gateway, picture):
    tab.open(gateway.url)
    press = tab.page.keyboard.press
    with tab.page.expect_file_chooser() as chooser:
        for role, name in ("combobox", "Model"), ("spinbutton", "Threshold"), ("button", "Choose"):
            press("Tab")
            expect(tab.page.get_by_role(role, name=name)).to_be_focused()
        press("Enter")
    chooser.value.set_files(picture)
    expect(tab["#findings li"]).to_have_text([CAT])

    for threshold, said in ("0.9", "No findings"), ("2", "from 0 to 1"), ("0.7", "1 finding"):
        press("Shift+Tab")
        tab.page.keyboard.type(threshold)
        press("Tab")
        expect(tab["#try-panel"]).to_contain_text(said)

    for key in ("Shift+Tab", "Shift+Tab", "ArrowDown"):
        press(key)
    expect(tab["#findings li"]).to_have_text([DOG])


def test_a_late_reply_does_not_replace_a_newer_one(tab, gateway, picture):
    held, ended = [], []
    tab.page.route("**/page/draw?model=cats*", lambda route: held.append(route))
    for event in ("requestfinished", "requestfailed"):
        tab.page.on(event, lambda request: ended.append(request.url))
    tab.open(gateway.url)
    tab.drop(picture)
    tab.wait_for_poll()
    tab["#model"].select_option("dogs")
    expect(tab["#findings li"]).to_have_text([DOG])

    (late,) = held
    late.fulfill(json=gateway.post("/page/draw?model=cats", data=picture.read_bytes()).json())
    tab.wait_for_poll()
    assert f"{gateway.url}/page/draw?model=cats&threshold=" in ended
    assert tab["#findings li"].all_inner_texts() == [DOG]
    assert tab["#refusal"].inner_text() == ""


def test_markup_in_names_labels_and_errors_stays_text(tab, gateway, tmp_path):
    tab.open(gateway.url)
    expect(tab["#models h3"]).to_have_text(["cats", "dogs", ODD_NAME, LONG_NAME])
    tab["#model"].select_option(label=ODD_NAME)
    tab.drop(grey_picture(tmp_path, f"{MARKUP}.png"))
    expect(tab["#findings li"]).to_have_text([CAT.replace("cat", MARKUP)])
    expect(tab["#summary"]).to_contain_text(MARKUP)
    assert tab["b, i, img:not(#picture)"].count() == 0
    assert tab.complaints == []

    (notes := tmp_path / f"{MARKUP}.txt").write_text("no picture")
    why = gateway.post("/v1/run", data=notes.read_bytes()).json()["error"]
    tab.drop(notes)
    expect(tab["#refusal"]).to_have_text(f"{notes.name}: {why}")
    expect(tab["#picture"]).to_be_hidden()
    assert tab["#findings li, b, i, img:not(#picture)"].count() == 0


def test_a_file_over_the_limit_gets_the_gateways_reason(tab, gateway, tmp_path):
    (large := tmp_path / "large.png").write_bytes(bytes(8 << 20))
    tab.open(gateway.url)
    tab.drop(large)
    expect(tab["#refusal"]).to_contain_text("--max-body-mib")


@pytest.mark.parametrize("width", [320, 900])
def test_long_names_fit_the_window(tab, gateway, picture, width):
    tab.page.set_viewport_size({"width": width, "height": 700})
    tab.open(gateway.url)
    tab["#model"].select_option(LONG_NAME)
    tab.drop(picture)
    expect(tab["#findings"]).to_contain_text(LONG_NAME)
    too_wide = "(all) => all.filter((each) => each.scrollWidth > each.clientWidth).length"
    assert tab["html, .card"].evaluate_all(too_wide) == 0


def test_it_works_under_a_proxys_path_prefix(tab, gateway, picture):
    prefix = f"{gateway.url}/coral/"

    def proxy(route):
        path = "/" + route.request.url.removeprefix(prefix)
        reply = gateway.request(route.request.method, path, data=route.request.post_data_buffer)
        route.fulfill(status=reply.status_code, headers=dict(reply.headers), body=reply.content)

    tab.page.route(f"{prefix}**", proxy)
    tab.open(prefix)
    tab.drop(picture)
    expect(tab["#findings li"]).to_have_text([CAT])
    assert all(url.startswith((prefix, "data:")) for url in tab.urls), tab.urls


def test_health_follows_a_fault_and_the_recovery(tab, on_sim, picture):
    with Gateway(*on_sim, device="sim:0") as gateway:
        tab.open(gateway.url)
        health = tab["#devices .badge"]
        expect(health).to_have_text("Healthy")

        gateway.control("sim.inject('unplug')")
        tab.drop(picture)
        expect(health).to_have_text("Unhealthy")
        expect(tab["#refusal"]).to_contain_text("grey.png: ")
        expect(tab.figure("hue", "Failed")).to_have_text("1")

        gateway.control("sim.replug()")
        expect(health).to_have_text("Healthy")
        tab.drop(picture)
        expect(tab["#picture"]).to_be_visible()
        expect(tab["#refusal"]).to_be_empty()


def test_load_rises_with_work_and_falls_after_it(tab, on_sim):
    with Gateway(*on_sim, device="sim:0") as gateway:
        gateway.control("sim.compute = 0.1")
        tab.open(gateway.url)
        load = tab.figure("sim:0", "Load")
        expect(load).to_have_text("0%")

        for sent in range(1, 200):
            assert gateway.post("/v1/run", data=encoded(flat((255, 0, 0)))).ok
            if int(load.inner_text().removesuffix("%")) >= 30:
                expect(tab.figure("sim:0", "Succeeded")).to_have_text(str(sent))
                break
        else:
            pytest.fail("the load stayed low")
        expect(load).to_have_text("0%")


def test_load_is_the_growth_of_busy_time_and_starts_over_with_the_gateway(tab, gateway):
    status = gateway.get("/page/status").json()
    polls = []
    tab.page.route("**/page/status", lambda route: polls.append(route))
    tab.page.clock.install()
    tab.page.goto(gateway.url)
    none = "\N{EN DASH}"
    readings = (100, 7, none), (102, 7.5, "25%"), (103, 9, "100%"), (1, 0, none), (5, 3, "75%")
    for seconds, busy, shown in readings:
        # Playwright runs its handlers only during one of its own calls.
        wait_until(lambda: tab.page.wait_for_timeout(10) or polls, "a poll")
        status["seconds"], status["devices"][0]["busy_seconds"] = seconds, busy
        polls.pop().fulfill(json=status)
        expect(tab["[data-show=load]"]).to_have_text(shown)
        tab.page.clock.fast_forward(1000)


def test_a_pool_shows_each_members_health(tab, on_sim):
    with Gateway(*on_sim, device="pool:sim:0+sim:1") as gateway:
        tab.open(gateway.url)
        expect(tab[".members h3"]).to_have_text(["sim:0", "sim:1"])
        gateway.control("sim.inject('unplug')", "sim:0")
        for _ in range(4):
            assert gateway.post("/v1/run", data=encoded(flat((255, 0, 0)))).ok
        expect(tab["#devices .badge"]).to_have_text(["Healthy", "Unhealthy", "Healthy"])


def test_a_picture_waits_for_frigates_upload(tab, picture):
    name = f"{MARKUP}</b>/model.tflite/"
    with Gateway("--allow-upload") as gateway:
        tab.open(gateway.url)
        expect(tab.page.get_by_text("No model yet")).to_be_visible()
        tab.drop(picture)
        expect(tab["#summary"]).to_have_text("grey.png is waiting for a model.")

        with Frigate(gateway.endpoint, detector(), name):
            expect(tab["#findings li"]).to_have_text([CAT])
            expect(tab.figure(name, "Detectors")).to_have_text("1")
            expect(tab.page.get_by_text("No model yet")).to_be_hidden()
            expect(tab["#models .badge"]).to_be_empty()  # An upload is never the default.
        assert tab.complaints == []


def test_it_says_when_the_gateway_is_gone_and_carries_on_after_a_restart(tab, tmp_path, picture):
    with Gateway(*model_options(tmp_path, {"old": detector(), "older": detector()})) as first:
        tab.open(first.url)
        tab.drop(picture)
        expect(tab["#findings li"]).to_have_text([CAT])
    expect(tab["#connection"]).to_have_text("Unreachable")
    expect(tab["#trouble"]).to_contain_text("cannot be reached")

    with Gateway(*model_options(tmp_path, {"new": detector("dog")}), http=first.address):
        expect(tab["#connection"]).to_have_text("Live")
        expect(tab["#trouble"]).to_be_empty()
        expect(tab["#models h3"]).to_have_text(["new"])
        expect(tab["#findings li"]).to_have_text([CAT.replace("cat", "dog")])


def test_it_says_when_the_gateway_hangs_and_does_not_pile_up_requests(tab, gateway):
    tab.open(gateway.url)
    gateway.process.send_signal(signal.SIGSTOP)
    try:
        tab.urls.clear()
        expect(tab["#trouble"]).to_contain_text("did not answer")
        assert len(tab.urls) <= 3
    finally:
        gateway.process.send_signal(signal.SIGCONT)
    expect(tab["#connection"]).to_have_text("Live")


def test_the_key_is_asked_for_and_kept_for_the_tab_only(tab, tmp_path, picture):
    key = "open-sesame-0123456789"
    models = model_options(tmp_path, {"cats": detector()})
    with Gateway(*models, env={"ELKHORN_TOKEN": key}) as gateway:
        tab.open(gateway.url, "Locked")
        field = tab.page.get_by_label("Key")
        expect(field).to_be_focused()
        expect(tab["#panels"]).to_be_hidden()
        field.fill("wrong \N{SNOWMAN}")
        field.press("Enter")
        expect(tab["#trouble"]).to_have_text("The gateway refused that key.")

        field.fill(key)
        field.press("Enter")
        expect(tab["#connection"]).to_have_text("Live")
        tab.open(gateway.url)
        tab.drop(picture)
        expect(tab["#findings li"]).to_have_text([CAT])

        assert not any("0123456789" in url for url in tab.urls)
        assert all(re.search(r"\b401\b", each) for each in tab.complaints), tab.complaints
        assert tab.page.context.storage_state() == {"cookies": [], "origins": []}
        Tab(tab.page.context.new_page()).open(gateway.url, "Locked")
