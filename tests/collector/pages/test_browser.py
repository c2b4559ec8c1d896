"""The pages in real Chromium."""

import json
import shutil

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect, sync_playwright

from support.reports import id_of
from topowatch.inventory import Machine
from topowatch.wire import Versions
from topowatch_cli.demo.machines import H100, MI250, NO_GPU, V100_16, build, port_down

CHROMIUM = shutil.which("chromium")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH")]
NODE_PAGE = f"/nodes/{id_of('gpu001')}"
NAMES = {id_of(host): host for host in ("gpu001", "gpu002")}
MARKUP = "\"><img src=x onerror=alert(1)>{{7*7}}'"
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-quic"])


@pytest.fixture
def page(browser, collector):
    """Afterwards, no request may have held a host name or gone elsewhere, and no script or policy may have failed."""
    context = browser.new_context(base_url=collector.url)
    page, sent, errors = context.new_page(), [], []
    page.on("request", lambda r: sent.append((r.url.partition("#")[0], r.post_data, r.headers)))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda line: "Content Security Policy" in line.text and errors.append(line.text))
    yield page
    cookies = context.cookies()
    context.close()
    assert errors == []
    assert sent and all(url.startswith(collector.url) for url, _, _ in sent)
    assert "gpu00" not in repr((sent, cookies)).lower()


@pytest.fixture
def sign_in(page, token):
    def as_role(role):
        page.get_by_label("Token").fill(token(role))
        page.keyboard.press("Enter")
        expect(page.get_by_role("button", name="Sign out")).to_be_visible()
        page.wait_for_load_state()

    return as_role


def pick_names(page, content):
    page.locator(".menu").evaluate("menu => menu.open = true")
    page.get_by_label("Names file").set_input_files({"name": "n.json", "mimeType": "text/json", "buffer": content})


def load_names(page, names=NAMES):
    with page.expect_navigation():
        pick_names(page, json.dumps(names).encode())


def tab_to(page, words):
    for _ in range(40):
        page.keyboard.press("Tab")
        if page.evaluate("(e => (e.labels?.[0] ?? e).textContent.trim())(document.activeElement)").startswith(words):
            return
    pytest.fail(f"the keyboard does not reach {words!r}")


def test_an_alerts_link_names_the_host_through_the_sign_in_and_an_action(page, sign_in):
    page.goto(f"{NODE_PAGE}#host=gpu001")
    with page.expect_navigation():
        page.get_by_label("Token").fill("mistyped")
        page.keyboard.press("Enter")
    sign_in("admin")
    expect(page.locator("h1")).to_have_text("gpu001")
    expect(page).to_have_title("gpu001: critical · topowatch")
    page.get_by_text("Silence or accept").click()
    page.get_by_label("Reason").fill("gpu001 is drained")
    page.get_by_role("button", name="Accept as normal").click()
    expect(page.get_by_text("No open findings")).to_be_visible()
    expect(page.locator("h1")).to_have_text("gpu001")
    assert page.url.endswith("#host=gpu001")


def test_a_link_from_another_site_needs_no_second_sign_in(page, sign_in, collector):
    page.goto("/")
    sign_in("read")
    page.goto(f"data:text/html,<a href='{collector.url}{NODE_PAGE}%23host=gpu001'>alert</a>")
    page.get_by_text("alert").click()
    expect(page.locator("h1")).to_have_text("gpu001")


def test_the_names_file_names_every_node_and_finds_hosts_by_keyboard(page, sign_in):
    page.goto("/")
    sign_in("read")
    page.keyboard.type("/gpu002\n")
    expect(page.get_by_text("To find a host by name, load a file")).to_be_visible()
    pick_names(page, b"groups: []")
    expect(page.get_by_text("That is not a names file")).to_be_visible()
    load_names(page)
    expect(page.get_by_role("link", name="gpu001: critical")).to_be_visible()
    page.get_by_label("Search these findings").fill("gpu002")
    expect(page.locator(".causes > li")).to_be_hidden()
    page.get_by_label("Search these findings").fill("gpu001 links")
    expect(page.locator(".causes > li")).to_be_visible()
    page.locator("h1").click()
    page.keyboard.type("/GPU002.cluster.example\n")
    expect(page.locator("h1")).to_have_text("gpu002")
    page.goto(f"/compare?node={id_of('gpu001')}")
    page.get_by_label("Add a host").fill("gpu")
    for key in ("ArrowDown", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("th .node")).to_have_text(["gpu001", "gpu002"])
    page.get_by_text("Names", exact=True).click()
    page.get_by_role("button", name="Forget the names").click()
    expect(page.locator("th .node")).to_have_text(list(NAMES))


def test_the_keyboard_alone_goes_from_the_fleet_to_a_silence_whose_reason_holds_ids(page, sign_in, collector):
    page.goto("/")
    sign_in("admin")
    load_names(page)
    tab_to(page, "GPU5: 17 direct links")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    tab_to(page, "Silence or accept")
    page.keyboard.press("Enter")
    tab_to(page, "Reason")
    page.keyboard.type("swap with GPU002-ib0.\n")
    expect(page.locator("h1 + .pill")).to_have_text("silenced")
    expect(page.locator("#timeline")).to_contain_text("swap with gpu002-ib0.")
    assert collector.site.store.state(id_of("gpu001")).silences[0].reason == f"swap with {id_of('gpu002')}-ib0."


def test_text_from_nodes_operators_and_links_stays_text(page, sign_in, collector):
    healthy = replace(build(NO_GPU), machine=Machine(MARKUP, MARKUP))
    healthy = replace(healthy, adapters=(replace(healthy.adapters[0], name=MARKUP),))
    for inventory in (healthy, port_down(healthy, MARKUP)):
        collector.report("odd", inventory, cohort=MARKUP, versions=Versions(bios=MARKUP))
    page.goto(f"/nodes/{id_of('odd')}#host={MARKUP}")
    sign_in("admin")
    expect(page.locator("h1")).to_have_text(MARKUP)
    page.get_by_text("Silence or accept").click()
    for label in ("Reason", "Your name"):
        page.get_by_label(label).fill(MARKUP)
    page.keyboard.press("Enter")
    expect(page.locator("#timeline")).to_contain_text(f"({MARKUP}: {MARKUP})")
    for path in (f"/nodes/{id_of('odd')}", "/", f"/compare?node={id_of('odd')}", f"/compare?node={MARKUP}"):
        page.goto(path)
        expect(page.locator("main")).to_contain_text(MARKUP)
        assert page.locator("img").count() == 0


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_every_page_fits_a_phone_and_the_next_step_is_on_its_first_screen(page, sign_in, collector, scheme):
    models = {"sixteen": V100_16, "mesh": MI250, "plain": NO_GPU, "huge": replace(H100, gpus=64, name="64x")}
    for host, model in models.items():
        collector.report(host, build(model))
    page.set_viewport_size({"width": 375, "height": 667})
    page.emulate_media(color_scheme=scheme)
    page.goto(f"{NODE_PAGE}#host=gpu001")
    sign_in("read")
    expect(page.locator(".step")).to_be_in_viewport(ratio=1)
    card = page.locator(".picture").evaluate("card => getComputedStyle(card).backgroundColor")
    expect(page.locator(".drawing .paper")).to_have_css("fill", card)
    assert (card == "rgb(255, 255, 255)") == (scheme == "light")
    others = ["/", "/?status=ok", "/audit", f"/compare?node={id_of('mesh')}&node={id_of('sixteen')}"]
    for path in [*(f"/nodes/{id_of(host)}" for host in models), *others]:
        assert page.goto(path).ok
        assert page.evaluate("document.documentElement.scrollWidth") == 375, path
