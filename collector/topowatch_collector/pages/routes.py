"""The pages' URLs, and who may see and send what."""

import hmac
import re
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, get_type_hints
from urllib.parse import parse_qsl, urlsplit

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import ImmutableMultiDict
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from topowatch.api import Remark
from topowatch.errors import InputError, NotFoundError
from topowatch_collector.pages import audit, compare, fleet, forms, node, render, sessions
from topowatch_collector.site import Site
from topowatch_collector.web.access import Access
from topowatch_collector.web.api import MAX_ACTION_BYTES
from topowatch_collector.web.bodies import read_body

COOKIE = "topowatch"
_OWN_PATH = re.compile(r"/(?!/)[\w/?&=%+.,:~-]*", re.ASCII)
Fields = ImmutableMultiDict[str, str]
StructT = TypeVar("StructT", bound=msgspec.Struct)


def page_routes(site: Site, access: Access) -> list[Route]:
    def route(path: str, handle: Callable[[Visit], Response], method: str = "GET") -> Route:
        return Route(path, partial(_answer, site, access, handle), methods=[method])

    return [
        route("/", partial(_show, "fleet", fleet.context)),
        route("/nodes/{node}", partial(_show, "node", node.context)),
        route("/compare", partial(_show, "compare", compare.context)),
        route("/audit", partial(_show, "audit", audit.context)),
        route("/act/node", partial(_act, forms.on_node), "POST"),
        route("/act/cohort", partial(_act, forms.on_cohort), "POST"),
        route("/sign-in", _ask_for_token),
        route("/sign-in", _sign_in, "POST"),
        route("/sign-out", _sign_out, "POST"),
        *(Route(f"/static/{name}", partial(_asset, name)) for name in render.ASSETS),
    ]


class Visit:
    def __init__(self, site: Site, access: Access, request: Request, fields: Fields) -> None:
        self.site, self.access, self.request, self.fields = site, access, request, fields
        self.secret = request.cookies.get(COOKIE, "")
        self.role = (sessions.role_of(site, self.secret) if self.secret else None) or access.role(request)
        asked = fields.get("next", "")
        self.next = asked if _OWN_PATH.fullmatch(asked) else "/"
        kept = {name: request.query_params.getlist(name) for name in request.query_params if name != "done"}
        is_page = request.method != "POST" and request.url.path != "/sign-in"
        self.here = render.link(request.url.path, **kept) if is_page else self.next

    def page(self, template: str, status: int = 200, **context: object) -> Response:
        common = {"role": self.role, "proof": sessions.proof(self.secret), "here": self.here, "now": self.site.clock()}
        return render.page(template, {"page": template, "done": self.fields.get("done"), **common, **context}, status)

    def read(self, kind: type[StructT]) -> StructT:
        """An empty field counts as left out."""
        lists = {field.name for field in msgspec.structs.fields(kind) if field.default == ()}
        given: dict[str, Any] = {}
        for name, value in self.fields.multi_items():
            if value:
                given[name] = [*given.get(name, ()), value] if name in lists else value
        return msgspec.convert(given, kind, strict=False)

    def require_own_form(self) -> None:
        """SameSite does not keep out another service on the same host or domain."""
        proof = self.fields.get("proof", "")
        if not self.secret or not hmac.compare_digest(proof.encode(), sessions.proof(self.secret).encode()):
            raise HTTPException(403, "that form is not from this sign-in; go back and load the page again")


async def _asset(name: str, _request: Request) -> Response:
    return render.asset(name)


async def _answer(site: Site, access: Access, handle: Callable[[Visit], Response], request: Request) -> Response:
    fields: Fields = request.query_params
    if request.method == "POST":
        fields = Fields(parse_qsl((await read_body(request, MAX_ACTION_BYTES)).decode(errors="replace")))

    def answer() -> Response:
        visit = Visit(site, access, request, fields)
        try:
            if request.method == "POST" and request.headers.get("sec-fetch-site", "same-origin") != "same-origin":
                raise HTTPException(403, "that form is from another site")
            return handle(visit)
        except HTTPException as error:
            return visit.page("error", error.status_code, message=error.detail)
        except (InputError, msgspec.ValidationError) as error:
            return visit.page("error", 404 if isinstance(error, NotFoundError) else 400, message=str(error))

    return await run_in_threadpool(answer)


def _show(template: str, context: Callable[..., dict[str, Any]], visit: Visit) -> Response:
    if not visit.access.allows(visit.request, visit.role, "read"):
        return RedirectResponse(render.link("/sign-in", next=visit.here), 303)
    query = visit.read(get_type_hints(context)["query"])
    in_path = {name: msgspec.convert(value, Remark) for name, value in visit.request.path_params.items()}
    return visit.page(template, query=query, **context(visit.site, query=query, **in_path))


def _act(action: Callable[..., None], visit: Visit) -> Response:
    if not visit.access.allows(visit.request, visit.role, "admin"):
        raise HTTPException(403, "accepting and silencing need a sign-in with the admin token")
    visit.require_own_form()
    form = visit.read(get_type_hints(action)["form"])
    action(visit.site, form)
    return RedirectResponse(f"{visit.next}{'&' if urlsplit(visit.next).query else '?'}done={form.verb}", 303)


def _ask_for_token(visit: Visit) -> Response:
    # A browser holds a SameSite=Strict cookie back from a link in a mail or chat, so the page asks again from within.
    from_elsewhere = visit.request.headers.get("sec-fetch-site") == "cross-site"
    return visit.page("sign-in", refused=False, retry=from_elsewhere)


def _sign_in(visit: Visit) -> Response:
    token, request = visit.fields.get("token", "").strip(), visit.request
    if visit.site.tokens.role_of(token) not in ("read", "admin"):
        return visit.page("sign-in", 401, refused=True, retry=False)
    sessions.end(visit.site, visit.secret)
    # Behind a proxy, only the browser's own word tells that it uses TLS.
    secure = request.url.scheme == "https" or request.headers.get("origin", "").startswith("https:")
    response = RedirectResponse(visit.next, 303)
    secret = sessions.begin(visit.site, token)
    response.set_cookie(COOKIE, secret, sessions.LIFETIME_SECONDS, secure=secure, httponly=True, samesite="strict")
    return response


def _sign_out(visit: Visit) -> Response:
    visit.require_own_form()
    sessions.end(visit.site, visit.secret)
    response = RedirectResponse("/", 303)
    response.delete_cookie(COOKIE)
    return response
