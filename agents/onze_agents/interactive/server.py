"""`play` in a browser: a server on the loopback address, for whoever knows its secret address."""

import contextlib
import http.server
import json
import os
import re
import secrets
import sys
import tempfile
import threading
import webbrowser
from http import HTTPStatus
from pathlib import Path
from typing import Any

from onze.core.errors import OnzeError
from onze.core.words import printable
from onze_agents.interactive.pages import Json, live_page
from onze_agents.interactive.table import Table
from onze_agents.interactive.web_table import RefusalError, WebTable

MAX_REQUEST_BYTES = 1024
_SECRET_BYTES = 16


class _Handler(http.server.BaseHTTPRequestHandler):
    server: "_Server"
    timeout = 10  # for a request that never arrives whole

    def do_GET(self) -> None:
        self._answer()

    def do_POST(self) -> None:
        self._answer()

    def log_message(self, format: str, *arguments: Any) -> None:
        """The terminal is for the person, not for a line a second."""

    def _answer(self) -> None:
        status, kind = HTTPStatus.OK, "application/json"
        try:
            name = self._after_the_secret()
            if self.command == "POST":
                self.server.table.obey(name, self._request())
            elif name not in ("", "state"):
                raise RefusalError(HTTPStatus.NOT_FOUND, "There is no such page.")
            body = self.server.table.state
            if not name:
                kind, body = "text/html", live_page()
        except RefusalError as refusal:
            status, kind, body = refusal.status, "text/plain", str(refusal)
        except Exception as error:
            # An opponent's error may name its legal actions, so the page is not told.
            print(f"{type(error).__name__}: {printable(str(error))}", file=sys.stderr)
            status, kind = HTTPStatus.INTERNAL_SERVER_ERROR, "text/plain"
            body = "That failed, and the terminal says why."
        with contextlib.suppress(ConnectionError):  # the page was closed or reloaded
            self._send(status, kind, body.encode(errors="backslashreplace"))
        if status == HTTPStatus.OK and name == "leave":
            self.server.shutdown()

    def _after_the_secret(self) -> str:
        """The rest of the path. Some proxies leave their own part of it in front of the secret."""
        parts = self.path.partition("?")[0].split("/")
        for place, part in enumerate(parts):
            if secrets.compare_digest(part.encode(), self.server.secret.encode()):
                return "/".join(parts[place + 1 :])
        message = "This address lacks the table's secret. Open the one that `onze play` printed."
        raise RefusalError(HTTPStatus.FORBIDDEN, message)

    def _request(self) -> Json:
        length = self.headers.get("Content-Length", "")
        if not re.fullmatch("[0-9]{1,9}", length) or int(length) > MAX_REQUEST_BYTES:
            message = (
                f"A request must state its length, which is at most {MAX_REQUEST_BYTES} bytes."
            )
            raise RefusalError(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, message)
        with contextlib.suppress(ValueError, RecursionError, TimeoutError):
            if isinstance(request := json.loads(self.rfile.read(int(length))), dict):
                return request
        raise RefusalError(HTTPStatus.BAD_REQUEST, "A request must be a JSON object.")

    def _send(self, status: HTTPStatus, kind: str, body: bytes) -> None:
        self.send_response(status)
        self.send_header("Content-Type", f"{kind}; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "no-store")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.end_headers()
        self.wfile.write(body)


class _Server(http.server.ThreadingHTTPServer):
    allow_reuse_address = os.name == "posix"  # on Windows it would share a port that is in use
    table: WebTable
    secret: str


def serve(table: Table, port: int) -> None:
    """Serve the table until the person leaves it, or presses Ctrl-C."""
    try:
        server = _Server(("127.0.0.1", port), _Handler)
    except OSError as error:
        raise OnzeError(
            f"cannot listen on port {port} ({error.strerror}); give another, or none for a free one"
        ) from None
    with server, tempfile.TemporaryDirectory(prefix="onze-table-") as private_folder:
        server.table, server.secret = WebTable(table), secrets.token_hex(_SECRET_BYTES)
        address = f"http://127.0.0.1:{server.server_port}/{server.secret}/"
        print(
            f"The table is at {address} (press Ctrl-C to leave)",
            *table.notices,
            sep="\n",
            flush=True,
        )
        _open_in_a_browser(address, Path(private_folder, "table.html"))
        try:
            with contextlib.suppress(KeyboardInterrupt):
                server.serve_forever()
        finally:
            table.keep()


def _open_in_a_browser(address: str, file: Path) -> None:
    """Through a file that leads there, since every user can read a browser's command line."""
    # Without a screen, Python would start a text browser in this terminal.
    if sys.platform != "linux" or os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"}:
        file.write_text(f'<meta http-equiv="refresh" content="0; url={address}">', "ascii")
        threading.Thread(target=webbrowser.open, args=[file.as_uri()], daemon=True).start()
