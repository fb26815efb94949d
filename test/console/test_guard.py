"""Other sites, other computers and bad requests, against a real server on loopback."""

import http.client
import json
import shutil
import socket
import subprocess
from contextlib import closing

import pytest
from playwright.sync_api import expect
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from fewshot_detection_ros.console import server as serving
from fewshot_detection_ros.console.cameras import BrowserCamera
from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.core.settings import ConsoleSettings

FORGET = "POST", "/api/edit", '{"kind": "forget", "label": "patch"}'


def ask(server, method, path, body=None, **headers):
    with closing(http.client.HTTPConnection("127.0.0.1", server._port)) as connection:
        given = {name.replace("_", "-"): value for name, value in headers.items()}
        connection.request(method, path, body, given)
        response = connection.getresponse()
        return response.status, response.read().decode(errors="replace"), response.headers


def opens(server, **options):
    try:
        with connect(f"ws://127.0.0.1:{server._port}/live", proxy=None, **options) as socket:
            return "learner" in json.loads(socket.recv(60))
    except InvalidStatus:
        return False


@pytest.fixture
def server(alone):
    with alone(BrowserCamera()) as running:
        yield running


def test_other_sites_get_nothing(server, api):
    for headers in (
        {"Origin": "https://other.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec_Fetch_Site": "same-site"},
        {"Host": "other.example", "Origin": "http://other.example"},  # by DNS rebinding
        {"Host": "127.0.0.1.other.example:8731"},
        {"Host": ""},
    ):
        assert ask(server, *FORGET, **headers)[0] == 403
        assert ask(server, "GET", "/pictures/view/1", **headers)[0] == 403
    assert ask(server, "GET", "/api/edit")[0] != 200
    assert not opens(server, origin="https://other.example")
    assert api.objects()

    assert opens(server, origin=server.url)
    link = {"Sec_Fetch_Site": "cross-site", "Sec_Fetch_Dest": "document"}
    for host in ("localhost:9000", "[::1]:8731", "127.0.0.1"):  # as through a tunnel
        status, _, headers = ask(server, "GET", "/", Host=host, **link)
        assert status == 200
        assert "frame-ancestors 'none'" in headers["Content-Security-Policy"]


def test_bad_requests_are_refused_by_name_and_change_nothing(server, api):
    rebox = '"kind": "rebox", "lesson": 1, "frame": 0'
    for path, body, words in (
        ("/api/edit", "{", "Invalid JSON"),
        ("/api/edit", "[]", "object"),
        ("/api/edit", '{"kind": "burn"}', "kind is one of"),
        ("/api/edit", '{"kind": "forget"}', "label Field required"),
        ("/api/edit", '{"kind": "forget", "label": "patch", "erse": true}', "erse"),
        ("/api/edit", r'{"kind": "forget", "label": "patch\u0000x"}', "not text"),
        ("/api/edit", '{"kind": "remove", "lesson": -1}', "lesson"),
        ("/api/edit", '{"kind": "remove", "lesson": 9}', "no lesson 9"),
        ("/api/edit", f'{{{rebox}, "box": [NaN, 0, 9, 9]}}', "finite"),
        ("/api/edit", f'{{{rebox}, "box": [0, 0, 9, 9], "which": 1}}', "no such box"),
        ("/api/edit", f'{{{rebox}, "box": [0, 0, 9, 9], "which": -1}}', "no such box"),
        ("/api/set_threshold", '{"threshold": 2}', "between"),
        ("/api/pick", '{"shot": 1, "point": [1, 1]}', "gone by"),
        ("/api/instruct", '{"sentence": "nice day"}', "not understood"),
        ("/api/refresh", "{}", "no such action"),
        ("/hear", "#EXTM3U", "not WebM"),
        ("/download/tar", "", "coco"),
    ):
        status, text, _ = ask(server, "POST", path, body)
        assert (status in (400, 404), words in text) == (True, True), (path, text)
    assert ask(server, "GET", "/../routes.py")[0] == 404
    assert ask(server, "GET", "/pictures/sighting/99999999999999999999")[0] == 400
    assert ask(server, "POST", "/hear", Content_Length=str(9 << 20))[0] == 413
    assert ask(server, "POST", "/hear", Transfer_Encoding="chunked")[0] == 411
    assert api.objects() == {"patch": 3}


def test_a_token_is_asked_of_every_request(alone, api):
    with alone(BrowserCamera(), token="secret") as server:
        for path in ("/", "/?token=", "/?token=s%C3%A9cret", "/main.js", "/pictures/view/1"):
            assert ask(server, "GET", path)[0] == 401
        assert ask(server, *FORGET)[0] == 401
        assert not opens(server)
        assert api.objects()
        cookie = ask(server, "GET", "/?token=secret")[2]["Set-Cookie"]
        assert "HttpOnly" in cookie
        assert opens(server, additional_headers={"Cookie": cookie.partition(";")[0]})


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_the_printed_link_opens_over_https(alone, visit, tmp_path):
    pem = tmp_path / "console.pem"
    request = [
        "openssl",
        "req",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        "-days",
        "365",
        "-subj",
        "/CN=robot",
    ]
    subprocess.run([*request, "-keyout", pem, "-out", pem], check=True, capture_output=True)
    with alone(BrowserCamera(), token="secret", certificate=str(pem)) as server:
        page = visit(server.invitation().split()[4], ignore_https_errors=True)
        expect(page.locator("#kept")).to_contain_text("patch")
        assert page.url == f"https://127.0.0.1:{server._port}/"
    pem.write_text("no key")
    with pytest.raises(FewshotError, match="PEM"), alone(BrowserCamera(), certificate=str(pem)):
        pass


@pytest.mark.parametrize(("bound", "needs_token"), [("127.0.0.2", False), ("10.1.2.3", True)])
def test_any_address_but_loopback_needs_a_token(monkeypatch, bound, needs_token):
    monkeypatch.setattr(socket.socket, "getsockname", lambda _: (bound, 8731))
    with closing(serving.Server(ConsoleSettings(port=0))) as server:
        assert ("?token=" in server.invitation()) == needs_token


def test_a_port_in_use_is_named(server):
    with pytest.raises(FewshotError, match=f"port {server._port}: Address already in use"):
        serving.Server(ConsoleSettings(port=server._port))
