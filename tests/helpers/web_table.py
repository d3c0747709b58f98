"""`play(web=True)` in a thread, and a plain client for it."""

import contextlib
import http.client
import json
import socket
import threading
import time

import onze_agents


class Client:
    def __init__(self, port):
        self.port, self.address = port, f"http://127.0.0.1:{port}/"

    def ask(self, method, path, body=None, **headers):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=300)
        with contextlib.closing(connection):
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            return response.status, response.read().decode()

    def state(self):
        return json.loads(self.ask("GET", "/state")[1])

    def send(self, command, **more):
        body = json.dumps({"position": self.state()["position"]} | more)
        status, text = self.ask("POST", f"/{command}", body)
        return status, json.loads(text)


@contextlib.contextmanager
def web_table(against, **arguments):
    """Yields a client, which has the returned `record` once the table has been left."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        client = Client(free.getsockname()[1])

    def serve():
        client.record = onze_agents.play(against, web=True, port=client.port, **arguments)

    thread = threading.Thread(target=serve, daemon=True)
    thread.start()
    while thread.is_alive():
        with contextlib.suppress(ConnectionError):
            client.state()
            break
        time.sleep(0.02)
    try:
        yield client
    finally:
        with contextlib.suppress(ConnectionError):
            client.send("leave")
        thread.join(60)
