"""`Server`: listens for browsers, on a thread of its own."""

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
from starlette.types import ASGIApp

from fewshot_detection_ros.console.guard import MAX_UPLOAD_BYTES, Guard
from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.core.settings import ConsoleSettings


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
