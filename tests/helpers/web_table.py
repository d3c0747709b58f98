"""`play(web=True)` in a thread, a plain client for it, and a check for any page."""

import concurrent.futures
import contextlib
import http.client
import json
import os
import queue
import re
import urllib.request
from unittest import mock
from urllib.parse import urlsplit

import onze_agents


class Client:
    def __init__(self, address):
        self.address, parts = address, urlsplit(address)
        self.port, self.secret = parts.port, parts.path.strip("/")

    def ask(self, method, path, body=None, **headers):
        """A path that starts with a slash is sent as it is, and any other follows the secret."""
        path = path if path.startswith("/") else f"/{self.secret}/{path}"
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=300)
        with contextlib.closing(connection):
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            return response.status, response.read().decode()

    def state(self):
        return json.loads(self.ask("GET", "state")[1])

    def send(self, command, **more):
        """The status, and the new state or the words of a refusal."""
        body = json.dumps({"position": self.state()["position"]} | more)
        status, text = self.ask("POST", command, body)
        return status, json.loads(text) if status == 200 else text

    def play_a_move(self):
        """Make the first move on offer, or let the other seat move."""
        choices = self.state().get("choices")
        return self.send("move", action=actions_in(choices)[0]) if choices else self.send("advance")


def actions_in(choice):
    if "action" in choice:
        return [choice["action"]]
    return [number for each in choice["choices"] for number in actions_in(each)]


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


@contextlib.contextmanager
def web_table(against, **arguments):
    """Yields a client, which has the returned `record` once the table has been left.

    Its `opened` is what a browser was asked to open.
    """
    opened = queue.SimpleQueue()
    with concurrent.futures.ThreadPoolExecutor() as pool:
        with mock.patch("webbrowser.open", opened.put), mock.patch.dict(os.environ, BROWSER="any"):
            playing = pool.submit(onze_agents.play, against, web=True, **arguments)
            playing.add_done_callback(lambda _: opened.put(None))
            file = opened.get() or playing.result()
        with urllib.request.urlopen(file) as page:
            client = Client(re.search('url=(.*)"', page.read().decode())[1])
        client.opened = file
        try:
            yield client
        finally:
            with contextlib.suppress(ConnectionError):
                client.ask("POST", "leave", "{}")
        client.record = playing.result()
