import shutil

import httpx
import pytest

from support.collector_thread import CollectorThread
from support.pages import form_of
from support.reports import id_of
from support.waiting import PATIENCE_SECONDS
from topowatch_collector.pages.sessions import LIFETIME_SECONDS

NODE_PAGE = f"/nodes/{id_of('gpu001')}"


def test_every_page_needs_the_read_or_admin_token(visitor, token):
    paths = ["/", NODE_PAGE, "/compare", "/audit"]
    for wrong in ("", "guess", token("agent")):
        assert visitor.post("/sign-in", data={"token": wrong}).status_code == 401
    for path in paths:
        assert httpx.URL(visitor.get(path).headers["location"]) == httpx.URL("/sign-in", params={"next": path})
    signed_in = visitor.post("/sign-in", data={"token": f" {token('read')}\n", "next": NODE_PAGE})
    assert signed_in.headers["location"] == NODE_PAGE
    assert [visitor.get(path).status_code for path in paths] == [200] * 4


def test_loopback_reads_without_a_sign_in_but_cannot_act(tmp_path):
    with CollectorThread(tmp_path) as local:
        assert "No node has reported yet" in httpx.get(local.url, timeout=PATIENCE_SECONDS).text
        assert (
            httpx.get(local.url, headers={"X-Forwarded-For": "192.0.2.1"}, timeout=PATIENCE_SECONDS).status_code == 303
        )
        assert (
            httpx.post(
                f"{local.url}/act/node", data={"verb": "accept", "target": "x"}, timeout=PATIENCE_SECONDS
            ).status_code
            == 403
        )


def test_the_cookie_is_guarded_and_opens_nothing_in_the_api(visitor, token):
    form = {"token": token("admin")}
    assert (
        "Secure" in visitor.post("/sign-in", data=form, headers={"Origin": "https://a.example"}).headers["set-cookie"]
    )
    cookie = visitor.post("/sign-in", data=form).headers["set-cookie"]
    assert "HttpOnly" in cookie and "SameSite=strict" in cookie and token("admin") not in cookie
    assert visitor.get("/api/v1/nodes").status_code == 401
    as_token = {"Authorization": f"Bearer {visitor.cookies['topowatch']}"}
    assert visitor.get("/api/v1/nodes", headers=as_token).status_code == 401


def test_a_sign_in_leads_only_to_this_site(visitor, token):
    for elsewhere in ("//a.example", "https://a.example", "/\\a.example", "/\t/a.example", "javascript:1"):
        assert visitor.post("/sign-in", data={"token": token("read"), "next": elsewhere}).headers["location"] == "/"


def test_a_sign_in_holds_on_another_collector_of_the_same_database(tmp_path, collector, admin):
    copy = tmp_path / "copy.db"
    with collector.site.database.reading() as connection:
        connection.connection.execute("VACUUM INTO ?", [str(copy)])
    shutil.copytree(collector.state_dir, tmp_path / "second" / "topowatch", ignore=shutil.ignore_patterns("*.db*"))
    with CollectorThread(tmp_path / "second", database=f"sqlite:///{copy}", site_provides_tls=True) as second:
        assert admin.get(second.url).status_code == 200


@pytest.mark.parametrize("ending", ["rotation", "sign-out", "age"])
def test_a_sign_in_ends(collector, admin, ending):
    site, cookie = collector.site, {"Cookie": f"topowatch={admin.cookies['topowatch']}"}
    assert admin.get("/", headers=cookie).status_code == 200
    if ending == "rotation":
        site.tokens.rotate(collector.state_dir, "admin", grace_seconds=-1)
        site.tokens.refresh()
    elif ending == "sign-out":
        admin.post("/sign-out", data=form_of(admin.get("/"), "/sign-out"))
    else:
        later = site.clock() + LIFETIME_SECONDS + 1
        site.clock = lambda: later
    assert admin.get("/", headers=cookie).status_code == 303


def test_only_the_admins_own_form_can_act(collector, admin, token):
    form = form_of(admin.get(NODE_PAGE), "/act/node") | {"verb": "accept"}
    assert admin.post("/act/node", data=form | {"proof": ""}).status_code == 403
    assert admin.post("/act/node", data=form, headers={"Sec-Fetch-Site": "same-site"}).status_code == 403
    admin.post("/sign-in", data={"token": token("admin")})
    assert admin.post("/act/node", data=form).status_code == 403
    admin.post("/sign-in", data={"token": token("read")})
    assert admin.post("/act/node", data=form | form_of(admin.get("/"), "/sign-out")).status_code == 403
    assert len(collector.site.store.state(id_of("gpu001")).findings) == 2
