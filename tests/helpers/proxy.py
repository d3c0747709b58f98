"""A reverse proxy in front of a local port, as a hub or a cluster's portal has one."""

import contextlib
import http.client
import http.server
import ssl
import threading

import trustme


@contextlib.contextmanager
def proxy(port, prefix="", keeps_prefix=False, https=False):
    """Yields its address. It passes on the browser's own Host and Origin, as a tunnel does."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def forward(self):
            path = self.path if keeps_prefix else self.path.removeprefix(prefix)
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
                try:
                    connection.request(self.command, path, body, dict(self.headers))
                    response = connection.getresponse()
                except ConnectionError:
                    return self.send_error(502)
                self.send_response(response.status)
                self.send_header("Content-Type", response.headers["Content-Type"])
                self.end_headers()
                self.wfile.write(response.read())

        do_GET = do_POST = forward

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if https:
            context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
            trustme.CA().issue_cert("localhost").configure_cert(context)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"{'https' if https else 'http'}://localhost:{server.server_port}{prefix}"
        finally:
            server.shutdown()
