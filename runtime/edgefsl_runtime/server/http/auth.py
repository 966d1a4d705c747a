"""Who may ask the server for what."""

import hashlib
import hmac
import ipaddress
import re
import socket
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from edgefsl_runtime.server.http.bodies import answer_to

TOKEN = re.compile(r"[!-~]+")  # what an HTTP header can carry
_PORTS = {"http": 80, "https": 443}
_PAGES = ("/", "/docs")
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host.lower() == "localhost"


@dataclass(frozen=True)
class Access:
    token: str | None = field(default=None, repr=False)
    names: frozenset[str] = frozenset()
    """Host names that mean this server, besides localhost. One that was given with a port is also there with it."""

    @classmethod
    def of(cls, host: str, token: str | None, names: Iterable[str]) -> "Access":
        own = socket.gethostname()
        names = [*names, *(() if is_loopback(host) else (host, own, f"{own.partition('.')[0]}.local"))]
        return cls(token, frozenset(form for name in names for form in (_place_in(name), _host_in(name))))

    def cookie(self, request: HTTPConnection) -> tuple[str, str]:
        """The name and value that stand for the token in a browser. Cookies ignore ports, so the name holds it."""
        value = hmac.new((self.token or "").encode(), b"edgefsl session", hashlib.sha256).hexdigest()
        return f"edgefsl-{(request.scope.get('server') or ('', 0))[1]}", value

    def knows_host(self, request: HTTPConnection) -> bool:
        """A page elsewhere can point a name of its own at this address, so only our own names are answered."""
        if not (host := _host_in(request.headers.get("host", ""))):
            return False
        if is_loopback(host) or host in self.names or host == (request.scope.get("server") or [None])[0]:
            return True
        with suppress(ValueError):  # a port that is forwarded, as into a container, comes under another address
            return self.token is not None and ipaddress.ip_address(host).is_private
        return False

    def is_foreign(self, request: HTTPConnection) -> bool:
        """Whether a page of another site has made the browser ask. A link to our page is fine."""
        if (origin := request.headers.get("origin")) is not None:
            return not self._is_own(origin.lower(), request)
        from_elsewhere = request.headers.get("sec-fetch-site") in ("cross-site", "same-site")
        return from_elsewhere and request.scope["path"] not in _PAGES and not self._has_token(request)

    def admits(self, request: HTTPConnection) -> bool:
        name, value = self.cookie(request)
        return self.token is None or self._has_token(request) or _same(request.cookies.get(name, ""), value)

    def _is_own(self, origin: str, request: HTTPConnection) -> bool:
        scheme, _, place = origin.partition("://")
        host = request.headers["host"].lower()
        if host in (place, f"{place}:{_PORTS.get(scheme)}"):
            return True
        # A proxy may drop or change the port. Then the browser has to vouch for it, or it has to have been allowed.
        is_vouched = request.headers.get("sec-fetch-site") == "same-origin" or (":" in place and place in self.names)
        return is_vouched and _host_in(place) == _host_in(host)

    def _has_token(self, request: HTTPConnection) -> bool:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        given = given if scheme.lower() == "bearer" else request.query_params.get("token", "")
        return self.token is not None and _same(restore_pluses(given), self.token)


class AuthMiddleware:
    """Stands before everything, so that no route can forget a check."""

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        app = answer_to(refusal) if (refusal := self._refusal(HTTPConnection(scope))) else self._app
        await app(scope, receive, send_with_headers)

    def _refusal(self, request: HTTPConnection) -> HTTPException | None:
        if not self._access.knows_host(request):
            return HTTPException(403, "The server does not go by this Host. Add the name with --allow-host.")
        if self._access.is_foreign(request):
            return HTTPException(403, f"Pages of another origin may not use this server.{_proxy_advice(request)}")
        path = request.scope["path"]
        # These hold nothing of the user's, and a browser needs them in order to ask for the token.
        is_public = path in (*_PAGES, "/healthz") or path.startswith("/static/")
        if not is_public and not self._access.admits(request):
            advice = "The token is missing or wrong. Send it as `Authorization: Bearer TOKEN`."
            if "token" in request.query_params:
                advice += " In a link, its signs &, # and % have to be written as %26, %23 and %25."
            return HTTPException(401, advice, {"WWW-Authenticate": "Bearer"})
        return None


def restore_pluses(token: str) -> str:
    """A link's `+` is read as a blank, and no token has one."""
    return token.replace(" ", "+")


def _proxy_advice(request: HTTPConnection) -> str:
    if not _host_in(origin := request.headers.get("origin", "")):
        return ""
    return (
        f" The page is at {origin[:100]}, but the request's Host is {request.headers['host'][:100]}."
        " A proxy has to pass Host on unchanged, with its port."
    )


def _place_in(text: str) -> str:
    """The `NAME[:PORT]` of that or of a URL, in lower case."""
    return text.lower().rpartition("://")[2].partition("/")[0]


def _host_in(text: str) -> str:
    """The host of `NAME[:PORT]` or of a URL, in lower case. Empty if there is none."""
    with suppress(ValueError):
        return urlsplit(text if "://" in text else f"//{text}").hostname or ""
    return ""


def _same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), expected.encode())
