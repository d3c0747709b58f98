"""`play` in a browser: the table's state as JSON, from a server on the loopback address."""

import contextlib
import http.server
import json
import os
import re
import secrets
import sys
import threading
import webbrowser
from http import HTTPStatus
from typing import Any

from onze.core.errors import OnzeError
from onze.core.words import card_rule, card_words, player_names, printable
from onze.engine.actions import ARGENTINA
from onze.engine.state import OVER
from onze.rendering.scene import Moment, moments
from onze_agents.interactive.decisions import marked_values
from onze_agents.interactive.reviews import grade
from onze_agents.interactive.table import Table
from onze_agents.interactive.viewer import (
    Json,
    describe_decision,
    describe_game,
    describe_table,
    live_page,
    to_json,
)
from onze_agents.language.moves import Part, PartialMove

MAX_REQUEST_BYTES = 1024
_OWN_HOST = re.compile(r"(localhost|127\.0\.0\.1|\[::1\])(:\d{1,5})?", re.IGNORECASE)  # any tunnel


class _RefusalError(OnzeError):
    def __init__(self, status: HTTPStatus, message: str) -> None:
        super().__init__(message)
        self.status = status


class WebTable:
    """A table with the commands of the page. `state` holds only the person's view until the end."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._lock = threading.Lock()
        self._start()
        self._publish()

    def obey(self, command: str, request: Json) -> None:
        """Carry a command out, if it was given in the present position."""
        commands = {
            "move": lambda: self._move(request.get("action")),
            "advance": self._advance,
            "hint": self._give_hint,
            "review": self._review,
            "new": self._deal_again,
            "leave": self.keep,
        }
        if command not in commands:
            raise _RefusalError(HTTPStatus.NOT_FOUND, f"The commands are {', '.join(commands)}.")
        with self._lock:
            if request.get("position") != self._position():
                message = "The game has moved on since that was chosen, so nothing was done."
                raise _RefusalError(HTTPStatus.CONFLICT, message)
            try:
                commands[command]()
                if self._table.game().actor == OVER:
                    self.keep()
            finally:
                self._publish()

    def _start(self) -> None:
        self._id = secrets.token_hex(8)
        self._kept_position: str | None = None
        self._hints: dict[int, Json] = {}  # by step
        self._reviewed: Json | None = None

    def _position(self) -> str:
        return f"{self._id}-{len(self._table.record()['actions'])}"

    def _require(self, holds: bool, otherwise: str) -> None:
        if not holds:
            raise _RefusalError(HTTPStatus.BAD_REQUEST, otherwise)

    def _move(self, action: Any) -> None:
        game = self._table.game()
        self._require(game.actor == self._table.seat, "It is not your turn.")
        legal = game.legal_actions()
        is_legal = type(action) is int and action in legal
        self._require(
            is_legal, f"The action {action!r:.40} is illegal; the legal ones are {legal}."
        )
        self._table.play(action)

    def _advance(self) -> None:
        actor = self._table.game().actor
        self._require(actor not in (OVER, self._table.seat), "No other seat is to move.")
        self._table.let_opponent_move()

    def _give_hint(self) -> None:
        table, course = self._table, moments(self._table.record())
        game = course[-1].game
        self._require(game.actor == table.seat, "It is not your turn.")
        names = player_names(table.options.num_players, you=table.seat)
        hint = describe_decision(game, names, table.valuer.values(game), table.adviser)
        self._hints[len(course) - 1] = hint

    def _review(self) -> None:
        table, record = self._table, self._table.record()
        self._require(table.game().actor == OVER, "A game is reviewed only when it is over.")
        [review] = grade([record])
        self._reviewed = describe_game(record, None, table.adviser, review, you=table.seat)

    def _deal_again(self) -> None:
        self.keep()
        self._table.deal_again()
        self._start()

    def keep(self) -> None:
        """Once for each position, since a game may go on after it could not be saved."""
        if self._kept_position == self._position():
            return
        self._kept_position = self._position()
        try:
            self._table.keep()
        except (OnzeError, OSError) as error:
            message = f"The game could not be saved, so the terminal shows its record: {error}"
            raise _RefusalError(HTTPStatus.INTERNAL_SERVER_ERROR, message) from None

    def _publish(self) -> None:
        table, record = self._table, self._table.record()
        course = moments(record)
        actor = course[-1].game.actor
        game = describe_table(record, course, table.seat, you=table.seat)
        for step, hint in self._hints.items():
            game["steps"][step]["decision"] = hint
        game |= {"is_live": True, "first_step": len(course) - 1}
        state: Json = {
            "id": self._id,
            "position": self._position(),
            "notices": table.notices,
            "game": self._reviewed or game,
            "round_results": [
                " ".join(text for kind, text in frame["news"] if kind == "result")
                for frame in game["views"][table.seat]
            ],
        }
        if actor == OVER:
            state["farewell"] = f"The seed was {table.seed}."
        elif actor == table.seat:
            state["choices"] = _choices(course[-1], table)
        else:
            doing = "solving this round" if table.pauses_to_solve(actor) else "to move"
            state["waiting"] = f"Player {actor} is {doing}"
        self.state = to_json(state)


def _choices(moment: Moment, table: Table) -> Json:
    """The legal moves as questions: the card, then its target and value if there are several."""
    game, options, seat = moment.game, table.options, table.seat
    moves = PartialMove.among(game.legal_actions(), seat, options.num_players).moves
    seats = moment.bare_scene(seat, you=seat).seats
    unseen, discarded = marked_values(game, "unseen"), marked_values(game, "forced_discard")

    def option(part: Part, card: int, number: int) -> Json:
        if part == Part.CARD:
            label = f"{'Apply' if discarded else 'Play'} {card_words(card)}"
            return {"card": card, "label": label, "note": card_rule(card, options)}
        if part == Part.TARGET:
            is_protected = "protected" in seats[number].status and number != seat
            return {
                "label": "Yourself" if number == seat else seats[number].name,
                "note": "protected, so nothing happens" if is_protected else None,
            }
        if not number:
            return {"label": "Nothing", "note": "keep your card"}
        if card == ARGENTINA:
            return {"card": number, "label": f"Take {number}"}
        note = None if number in unseen else "in sight"
        return {"card": number, "label": f"Name {number}", "note": note}

    def ask(actions: list[int], part: int) -> Json:
        if len(actions) == 1 and part != Part.CARD:
            return {"action": actions[0]}
        numbers = sorted({moves[action][part] for action in actions})
        if len(numbers) == 1 and part != Part.CARD:
            return ask(actions, part + 1)
        choices = []
        for number in numbers:
            fitting = [action for action in actions if moves[action][part] == number]
            card = moves[fitting[0]][Part.CARD]
            choices.append(option(Part(part), card, number) | ask(fitting, part + 1))
        questions = (
            "Apply the card that you had to discard." if discarded else "Play which card?",
            f"Play {card_words(card)} on whom?",
            "Take back which card?" if card == ARGENTINA else "Name which card?",
        )
        return {"question": questions[part], "choices": choices}

    first = ask(list(moves), Part.CARD)
    if not discarded and len(first["choices"]) < len(set(seats[seat].hand)):
        first["note"] = "With this hand, the rules leave you no other card to play."
    return first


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
            self._check_sender()
            path = self.path.partition("?")[0]
            if self.command == "POST":
                self.server.table.obey(path.removeprefix("/"), self._request())
            elif path not in ("/", "/state"):
                raise _RefusalError(HTTPStatus.NOT_FOUND, "There is no such page.")
            body = self.server.table.state
            if path == "/":
                kind, body = "text/html; charset=utf-8", live_page()
        except _RefusalError as refusal:
            status, body = refusal.status, to_json({"error": str(refusal)})
        except Exception as error:
            # An opponent's error may name its legal actions, so the page is not told.
            print(f"{type(error).__name__}: {printable(str(error))}", file=sys.stderr)
            message = "That failed, and the terminal says why."
            status, body = HTTPStatus.INTERNAL_SERVER_ERROR, to_json({"error": message})
        with contextlib.suppress(ConnectionError):  # the page was closed or reloaded
            self._send(status, kind, body.encode())
        if status == HTTPStatus.OK and path == "/leave":
            self.server.shutdown()

    def _check_sender(self) -> None:
        """Another site can make a browser call this server, but not under the server's own name."""
        host, origin = self.headers.get("Host", ""), self.headers.get("Origin")
        if not _OWN_HOST.fullmatch(host):
            raise _RefusalError(HTTPStatus.FORBIDDEN, "Open the table as localhost or 127.0.0.1.")
        if origin is not None and origin.lower() != f"http://{host.lower()}":
            raise _RefusalError(HTTPStatus.FORBIDDEN, "The table answers only its own page.")

    def _request(self) -> Json:
        length = self.headers.get("Content-Length", "")
        if not re.fullmatch("[0-9]{1,9}", length) or int(length) > MAX_REQUEST_BYTES:
            message = (
                f"A request must state its length, which is at most {MAX_REQUEST_BYTES} bytes."
            )
            raise _RefusalError(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, message)
        with contextlib.suppress(ValueError, RecursionError, TimeoutError):
            if isinstance(request := json.loads(self.rfile.read(int(length))), dict):
                return request
        raise _RefusalError(HTTPStatus.BAD_REQUEST, "A request must be a JSON object.")

    def _send(self, status: HTTPStatus, kind: str, body: bytes) -> None:
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "no-store")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.send_header("X-Frame-Options", "DENY")
        self.end_headers()
        self.wfile.write(body)


class _Server(http.server.ThreadingHTTPServer):
    allow_reuse_address = os.name == "posix"  # on Windows it would share a port that is in use
    table: WebTable


def serve(table: Table, port: int) -> None:
    """Serve the table until the person leaves it, or presses Ctrl-C."""
    try:
        server = _Server(("127.0.0.1", port), _Handler)
    except OSError as error:
        raise OnzeError(
            f"cannot listen on port {port} ({error.strerror}); give another, or none for a free one"
        ) from None
    with server:
        server.table = WebTable(table)
        address = f"http://127.0.0.1:{server.server_port}/"
        print(
            f"The table is at {address} (press Ctrl-C to leave)",
            *table.notices,
            sep="\n",
            flush=True,
        )
        # Without a screen, Python would start a text browser in this terminal.
        if sys.platform != "linux" or os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"}:
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        try:
            with contextlib.suppress(KeyboardInterrupt):
                server.serve_forever()
        finally:
            server.table.keep()
