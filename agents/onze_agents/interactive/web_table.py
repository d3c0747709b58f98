"""The table as the page sees it: its state as JSON, and the commands that the page may give."""

import secrets
import threading
from http import HTTPStatus
from typing import Any

from onze.core.errors import OnzeError
from onze.core.words import card_rule, card_words, player_names, printable
from onze.engine.actions import ARGENTINA
from onze.engine.state import OVER
from onze.rendering.scene import Moment, moments
from onze_agents.interactive.decisions import WASTED_NOTE, marked_values, wasted_cards
from onze_agents.interactive.pages import Json, to_json
from onze_agents.interactive.reviews import grade
from onze_agents.interactive.table import Table
from onze_agents.interactive.viewer import (
    describe_decision,
    describe_game,
    describe_table,
)
from onze_agents.language.moves import Part, PartialMove


class RefusalError(OnzeError):
    def __init__(self, status: HTTPStatus, message: str) -> None:
        super().__init__(message)
        self.status = status


class WebTable:
    """A table with the commands of the page. `state` holds only the person's view until the end."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._lock = threading.Lock()
        self._has_left = False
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
            "leave": self._leave,
        }
        if command not in commands:
            raise RefusalError(HTTPStatus.NOT_FOUND, f"The commands are {', '.join(commands)}.")
        with self._lock:
            if self._has_left:
                raise RefusalError(HTTPStatus.GONE, "You have left the table.")
            if self._is_outdated(command, str(request.get("position"))):
                message = "The game has moved on since that was chosen, so nothing was done."
                raise RefusalError(HTTPStatus.CONFLICT, message)
            try:
                commands[command]()
                if self._table.game().actor == OVER:
                    self._keep()
            finally:
                self._publish()

    def _is_outdated(self, command: str, position: str) -> bool:
        """Giving a game up does not depend on the moves that another tab has let happen since."""
        if command == "new":
            return not position.startswith(self._id)
        return command != "leave" and position != self._position()

    def _start(self) -> None:
        self._id = secrets.token_hex(8)
        self._hints: dict[int, Json] = {}  # by step
        self._reviewed: Json | None = None

    def _position(self) -> str:
        return f"{self._id}-{len(self._table.record()['actions'])}"

    def _require(self, holds: bool, otherwise: str) -> None:
        if not holds:
            raise RefusalError(HTTPStatus.BAD_REQUEST, otherwise)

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
        worst = self._reviewed["summaries"][0]["worst"]
        self._reviewed["first_step"] = worst[0]["step"] if worst else 0

    def _deal_again(self) -> None:
        self._keep()
        self._table.deal_again()
        self._start()

    def _leave(self) -> None:
        self._keep()
        self._has_left = True

    def _keep(self) -> None:
        try:
            self._table.keep()
        except (OnzeError, OSError) as error:
            message = (
                f"The game could not be saved: {error}. Once that is mended, Leave or New game "
                "saves it. The terminal shows its record, and Ctrl-C there leaves in any case."
            )
            raise RefusalError(HTTPStatus.INTERNAL_SERVER_ERROR, message) from None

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
    wasted = wasted_cards(game)

    def option(part: Part, card: int, number: int) -> Json:
        if part == Part.CARD:
            label = f"{'Apply' if discarded else 'Play'} {card_words(card)}"
            rule, warning = card_rule(card, options), card in wasted and WASTED_NOTE
            return {"card": card, "label": label, "note": rule, "warning": warning}
        if part == Part.TARGET and number == seat:
            return {"label": "Yourself"}
        if part == Part.TARGET:
            warning = "protected" in seats[number].status and "protected, so nothing happens"
            name = printable(table.players[number])
            return {"label": seats[number].name, "note": name, "warning": warning}
        if not number:
            return {"label": "Nothing", "note": "keep your card"}
        if card == ARGENTINA:
            return {"card": number, "label": f"Take {number}"}
        note = None if number in unseen else "in sight"
        return {"card": number, "label": f"Name {number}", "note": note}

    def ask(actions: list[int], part: int) -> Json:
        if part == len(Part):
            return {"action": actions[0]}
        numbers = sorted({moves[action][part] for action in actions})
        card = moves[actions[0]][Part.CARD]
        # A single target is asked for too if it is protected, so that the card can be taken back.
        if len(numbers) == 1 and part != Part.CARD and not (part == Part.TARGET and card in wasted):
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
