"""Who may do what."""

from starlette.exceptions import HTTPException
from starlette.requests import Request

from topowatch.api import Role
from topowatch.urls import is_loopback
from topowatch_collector.tokens import Tokens

_MAY: dict[Role, tuple[Role, ...]] = {"agent": ("agent",), "read": ("read", "admin"), "admin": ("admin",)}
_FORWARDING = ("forwarded", "via", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto", "x-real-ip")


class Access:
    def __init__(self, tokens: Tokens, *, open_to_loopback: bool) -> None:
        self._tokens, self._open_to_loopback = tokens, open_to_loopback

    def role(self, request: Request) -> Role | None:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        return self._tokens.role_of(token.strip()) if scheme.lower() == "bearer" else None

    def allows(self, request: Request, role: Role | None, needed: Role) -> bool:
        return role in _MAY[needed] or (needed == "read" and self._is_local(request))

    def require(self, request: Request, needed: Role) -> None:
        role = self.role(request)
        if self.allows(request, role, needed):
            return
        if role and needed != "agent":
            raise HTTPException(403, f"this needs the {needed} token, and that is the {role} token")
        raise HTTPException(401, f"this needs the {needed} token", {"WWW-Authenticate": "Bearer"})

    def _is_local(self, request: Request) -> bool:
        """A proxy, or a web page whose name was pointed at 127.0.0.1, also comes from loopback."""
        headers = request.headers
        if not self._open_to_loopback or "authorization" in headers or any(name in headers for name in _FORWARDING):
            return False
        return is_loopback(f"//{headers.get('host', '')}")
