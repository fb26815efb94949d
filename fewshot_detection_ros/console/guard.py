"""`Guard`: the console shows a camera and can erase a memory, so each request is vetted first."""

import ipaddress
import secrets
import socket
from contextlib import suppress

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

MAX_UPLOAD_BYTES = 8 << 20
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'; base-uri 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",  # a forgotten object leaves no picture in a browser
}


class Guard:
    """An empty `token` is for loopback. `host` is the name or address that is listened on."""

    def __init__(self, app: ASGIApp, host: str, port: int, token: str) -> None:
        self._app = app
        self._token = token
        self._cookie = f"fewshot_{port}"  # a browser shares cookies between ports
        own = socket.gethostname().lower()
        self._names = {"localhost", host.lower(), *((own, f"{own}.local") if token else ())}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        app: ASGIApp = self._app
        if (answer := self._own_answer(HTTPConnection(scope))) is not None:
            app = answer if scope["type"] == "http" else WebSocketClose()
        await app(scope, receive, send_with_headers)

    def _own_answer(self, request: HTTPConnection) -> Response | None:
        if not self._is_own_host(request.headers.get("host", "")):
            return PlainTextResponse("This is not the console's address.", 403)
        if _is_from_elsewhere(request):
            return PlainTextResponse("The console does not answer other sites.", 403)
        if self._token and not self._is_token(request.cookies.get(self._cookie, "")):
            return self._admit(request)
        if self._token and "token" in request.query_params:
            return RedirectResponse("/", 303)
        if "transfer-encoding" in request.headers:
            return PlainTextResponse("An upload must state its length.", 411)
        if int(request.headers.get("content-length", 0)) > MAX_UPLOAD_BYTES:
            return PlainTextResponse(f"An upload may have {MAX_UPLOAD_BYTES >> 20} MB.", 413)
        return None

    def _admit(self, request: HTTPConnection) -> Response:
        """The token moves from the address bar into a cookie that no script can read."""
        if not self._is_token(request.query_params.get("token", "")):
            return PlainTextResponse("Open the link that the console printed, with its token.", 401)
        response = RedirectResponse("/", 303)
        secure = request.scope["scheme"] == "https"
        response.set_cookie(self._cookie, self._token, httponly=True, secure=secure)
        return response

    def _is_token(self, given: str) -> bool:
        return secrets.compare_digest(given.encode(), self._token.encode())

    def _is_own_host(self, host: str) -> bool:
        """Another site can point its own name at this computer, but not an address."""
        name, _, port = host.lower().rpartition(":")
        name = (name if port.isdecimal() else host.lower()).removeprefix("[").removesuffix("]")
        with suppress(ValueError):
            return ipaddress.ip_address(name).is_loopback or bool(self._token)
        return name in self._names


def _is_from_elsewhere(request: HTTPConnection) -> bool:
    """Other sites may link to the page, and do nothing more."""
    headers = request.headers
    if "origin" in headers:
        return headers["origin"] not in (f"http://{headers['host']}", f"https://{headers['host']}")
    is_link = request.scope["path"] == "/" and headers.get("sec-fetch-dest") == "document"
    return headers.get("sec-fetch-site") in ("cross-site", "same-site") and not is_link
