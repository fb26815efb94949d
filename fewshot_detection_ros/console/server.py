"""The console's HTTP server, and the guard that decides which requests reach it."""

import io
import ipaddress
import secrets
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import segno
import uvicorn
from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.core.settings import ConsoleSettings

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


class Server:
    """It takes its port at once, so a clash is found before the networks load."""

    def __init__(self, settings: ConsoleSettings) -> None:
        self.settings = settings
        try:
            family, *_, address = socket.getaddrinfo(settings.host, settings.port)[0]
            self._socket = socket.create_server(address, family=family)
        except (OSError, UnicodeError) as error:
            cause = str(getattr(error, "strerror", error)).partition(" (")[0]
            raise FewshotError(
                f"the console cannot listen on {settings.host!r}, port {settings.port}: {cause}"
            ) from error
        bound, self._port = self._socket.getsockname()[:2]
        self._address = ipaddress.ip_address(bound)
        self._token = "" if self._address.is_loopback else secrets.token_urlsafe(16)

    @property
    def url(self) -> str:
        host = _own_address() if self._address.is_unspecified else self.settings.host
        scheme = "https" if self.settings.certificate else "http"
        query = f"/?token={self._token}" if self._token else ""
        return f"{scheme}://{f'[{host}]' if ':' in host else host}:{self._port}{query}"

    def invitation(self) -> str:
        """The link and, where a phone can follow it, the same as a QR code."""
        code = io.StringIO()
        if self._token:
            segno.make(self.url, micro=False).terminal(code, compact=True, border=2)
        return f"The console is at {self.url}\n{code.getvalue()}".rstrip("\n")

    @contextmanager
    def serving(self, app: ASGIApp) -> Iterator[None]:
        certificate = self.settings.certificate
        config = uvicorn.Config(
            Guard(app, self.settings.host, self._port, self._token),
            ssl_certfile=Path(certificate).expanduser() if certificate else None,
            lifespan="off",
            log_config=None,
            access_log=False,  # it would hold the token
            proxy_headers=False,
            ws_max_size=MAX_UPLOAD_BYTES,
            ws_per_message_deflate=False,  # JPEG gains nothing by it
            timeout_graceful_shutdown=2,
        )
        try:
            config.load()
        except OSError as error:
            raise FewshotError(
                f"{certificate} is not a PEM file with a certificate and its key: {error}"
            ) from error
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([self._socket],), name="console")
        thread.start()
        try:
            yield
        finally:
            server.should_exit = True
            thread.join()

    def close(self) -> None:
        self._socket.close()


def _own_address() -> str:
    """That of the default route. To connect a UDP socket sends nothing."""
    with suppress(OSError), socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.connect(("192.0.2.1", 9))
        return str(probe.getsockname()[0])
    return f"{socket.gethostname()}.local"
