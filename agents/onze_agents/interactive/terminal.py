"""`play` in the terminal. All that it prints comes from the person's own view."""

import contextlib
import os
import sys
import textwrap
from collections.abc import Container, Iterable, Sequence
from typing import Unpack

from onze.core.errors import OnzeError
from onze.core.game import Game
from onze.core.options import GameOptions
from onze.core.record import Record
from onze.core.user_input import read_integer, read_switch
from onze.core.words import card_rule, card_words, joined, player_names
from onze.engine.actions import ARGENTINA
from onze.engine.state import OVER
from onze.rendering.scene import TEXT_WIDTH, Moment, table_text
from onze.rendering.story import Sentence
from onze_agents.interactive.advice import habits_text
from onze_agents.interactive.decisions import WASTED_NOTE, marked_values, wasted_cards
from onze_agents.interactive.reviews import review
from onze_agents.interactive.server import serve
from onze_agents.interactive.table import Table
from onze_agents.language.moves import Part, PartialMove
from onze_agents.language.prompt import cards_in_play, general_rules, move_lines
from onze_agents.loading.specs import Spec

_HINTS = 3
_HELP = """\
Type a card, and you are asked for the rest. Or type the whole move:
  5 on 2      1 on me      11 on 1 naming 7      9 taking 3      italia
hint    the best moves and their odds      log     all that you have seen
moves   every legal move                   table   the table again
rules   the rules, and every card's        back    choose another card
quit    leave the game"""


def play(
    against: Spec | Sequence[Spec] | None = None,
    *,
    seat: int | None = None,
    seed: int | None = None,
    save: str | os.PathLike[str] | None = None,
    hints_from: Spec | None = None,
    web: bool = False,
    port: int = 0,
    **options: Unpack[GameOptions],
) -> Record:
    """Take a seat at the table, in the terminal or in a browser, as `onze play` does.

    Args:
        against: One policy for all other seats, or a list with one for each, which sets the number
            of players. Each is anything that `load` takes. The default is "master" if it comes for
            the game, or else "counter".
        seat: Your seat, from 0. By default it is drawn by lot.
        seed: Fixes the cards, the lot and the opponents' dice. By default it is random.
        save: A file of records, new or not, to which the game is added even if you leave early.
            A deal that you leave before your first move is not added.
        hints_from: A policy whose choices a hint shows, below the values of the best moves.
        web: Whether to play in a browser, until you leave the table there or press Ctrl-C.
        port: The port of that page, on this machine alone. With 0, a free one is taken.
        **options: The game's options. A checkpoint's own fill in those that are left out.

    Returns:
        The record of the last game, as far as it got.

    Raises:
        OnzeError: Before the game starts, if an argument is wrong or `save` cannot be added to.
    """
    web, port = read_switch(web, "web"), read_integer(port, "port", 0, 65535)
    if port and not web:
        raise OnzeError("a port is for playing in a browser; add --web, or web=True")
    table = Table(against, seat, seed, save, hints_from, options)
    if web:
        serve(table, port)
    else:
        _Dialogue(table).play()
    return table.record()


class _Dialogue:
    def __init__(self, table: Table) -> None:
        self._table = table
        self.seat, self.options, self._adviser = table.seat, table.options, table.adviser
        self._sentences_told = 0
        self._had_a_choice = False
        self._pauses_explained: list[tuple[str, list[int]]] = []
        if sys.stdin.isatty():
            with contextlib.suppress(ImportError):
                import readline  # noqa: F401  (gives `input` the arrow keys)

    def play(self) -> None:
        self.welcome()
        try:
            with contextlib.suppress(EOFError):
                self.play_to_the_end()
        finally:
            self._table.keep()
        if self._table.game().actor == OVER and self.wants_review():
            print(f"\n{review(self._table.record()).text(self.seat)}")

    def play_to_the_end(self) -> None:
        while True:
            moment = Moment(self._table.game())
            self.catch_up(moment)
            actor = moment.game.actor
            if actor == OVER:
                self.show_table(moment)
                return
            if actor == self.seat:
                self._table.play(self.choose(moment))
                continue
            if self._table.pauses_to_solve(actor):
                self.ask_for_patience(moment.game, f"Player {actor} is solving this round")
            self._table.let_opponent_move()

    def welcome(self) -> None:
        others = [f"Player {seat} ({name})" for seat, name in enumerate(self._table.players)]
        del others[self.seat]
        _say(f"You are Player {self.seat}, against {joined(others)}.")
        _say(general_rules(self.options))
        print(*self._table.notices, f"\n{_HELP}", sep="\n")

    def catch_up(self, moment: Moment) -> None:
        story = moment.story(self.seat, you=self.seat)
        _tell(story[self._sentences_told :])
        self._sentences_told = len(story)

    def show_table(self, moment: Moment) -> None:
        print("\n" + table_text(moment.bare_scene(self.seat, you=self.seat)))

    def choose(self, moment: Moment) -> int:
        """Ask until the answer is a legal move. Leaving the game raises EOFError."""
        any_move = PartialMove.among(
            moment.game.legal_actions(), self.seat, self.options.num_players
        )
        self.show_table(moment)
        print()
        hand = moment.scene(self.seat).seats[self.seat].hand
        self._show_rules(sorted({*hand, *any_move.choices(Part.CARD)}), wasted_cards(moment.game))
        self._had_a_choice |= len(any_move.moves) > 1
        move = any_move
        while move.action is None:
            try:
                text = input(f"{self._question(move, moment)}\n> ").strip().lower()
                if text in ("back", "b"):
                    move = any_move
                elif not self._obey(text, moment):
                    move = move.answered(text)
            except (OnzeError, UnicodeDecodeError) as mistake:
                print(mistake)
        print()
        return move.action

    def ask_for_patience(self, game: Game, reason: str) -> None:
        """Explain a pause, once in a round. Every round changes the scores."""
        if (reason, game.scores) not in self._pauses_explained:
            self._pauses_explained.append((reason, game.scores))
            print(f"  ({reason} ...)", flush=True)

    def wants_review(self) -> bool:
        if not self._had_a_choice:
            return False
        try:
            answer = input("\nFor a review of your moves, type yes. Press Enter to leave.\n> ")
        except (EOFError, UnicodeDecodeError):
            return False
        return answer.strip().lower() in ("y", "yes", "review")

    def _question(self, move: PartialMove, moment: Moment) -> str:
        choices = move.choices(move.asking)
        if move.asking == Part.CARD and len(choices) > 1:
            return f"Play which card, {joined(choices, 'or')}?"
        if move.asking == Part.CARD:
            verb = "apply the discarded" if marked_values(moment.game, "forced_discard") else "play"
            return f"You must {verb} {card_words(choices[0])}. Press Enter."
        if move.asking == Part.TARGET:
            return f"On whom: {joined(self._target_words(choices, moment), 'or')}?"
        if move.choices(Part.CARD) == [ARGENTINA]:
            return f"Take back which card: {joined([*choices[1:], 'nothing'], 'or')}?"
        unseen = marked_values(moment.game, "unseen")
        return f"Name which card? Not in sight: {' '.join(map(str, unseen))}"

    def _target_words(self, targets: list[int], moment: Moment) -> list[str]:
        words = []
        for target, seat in enumerate(moment.scene(self.seat).seats):
            if target in targets and target != self.seat:
                words.append(
                    f"{seat.name} (protected)" if "protected" in seat.status else seat.name
                )
        if self.seat in targets:
            words.append("yourself")
        return words

    def _obey(self, command: str, moment: Moment) -> bool:
        """Carry out a command, if that is what this is."""
        match command:
            case "quit" | "q" | "exit":
                raise EOFError
            case "help" | "?":
                print(_HELP)
            case "rules" | "r":
                _say(general_rules(self.options))
                self._show_rules(cards_in_play(self.options))
            case "moves" | "m":
                names = player_names(self.options.num_players, you=self.seat)
                print(move_lines(moment.game.legal_actions(), self.seat, names))
            case "log" | "l":
                _tell(moment.story(self.seat, you=self.seat))
            case "table" | "t":
                self.show_table(moment)
            case "hint" | "h":
                self._hint(moment)
            case _:
                return False
        return True

    def _hint(self, moment: Moment) -> None:
        self.ask_for_patience(moment.game, "Working out the odds")
        print(self._table.valuer.values(moment.game, you=self.seat).text(_HINTS))
        if self._adviser:
            moves = self._adviser.likeliest_moves(moment.game, you=self.seat)[:_HINTS]
            print(habits_text(self._adviser.name, moves, self._adviser.warnings))

    def _show_rules(self, cards: Iterable[int], wasted: Container[int] = ()) -> None:
        for card in cards:
            label, rule = f"  {card_words(card):<15}", card_rule(card, self.options)
            if card in wasted:
                rule += f" {WASTED_NOTE}"
            print(textwrap.fill(rule, TEXT_WIDTH, initial_indent=label, subsequent_indent=" " * 17))


def _say(paragraph: str) -> None:
    print(textwrap.fill(paragraph, TEXT_WIDTH, break_long_words=False))


def _tell(story: Iterable[Sentence]) -> None:
    for kind, text in story:
        indent = {"round": "\n", "effect": "    "}.get(kind, "  ")
        print(textwrap.fill(text, TEXT_WIDTH, initial_indent=indent, subsequent_indent="      "))
