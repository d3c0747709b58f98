"""The dialogue with a person at the table. All that it prints comes from their own seat's view."""

import contextlib
import itertools
import sys
import textwrap
from collections.abc import Iterable, Mapping

from onze.core.errors import OnzeError
from onze.core.observations import observation_layout
from onze.core.options import Options
from onze.core.policy import Policy
from onze.core.words import card_rule, card_words, joined
from onze.engine.actions import ARGENTINA
from onze.rendering.scene import Moment
from onze.rendering.story import Sentence
from onze.rendering.text import WIDTH, table_text
from onze_agents.interactive.advice import default_policy, ranked_moves, ranking_text
from onze_agents.interactive.typed_moves import CARD, TARGET, Choice
from onze_agents.policies.loading import load

_HINTS = 3
_HELP = """\
Type a card, and you are asked for the rest. Or type the whole move:
  5 on 2      1 on me      11 on 1 naming 7      9 taking 3      italia
hint    what a strong player would do      log     all that you have seen
rules   every card's rule                  table   the table again
back    choose another card                quit    leave the game"""


class Person:
    def __init__(self, seat: int, options: Options, adviser: Policy | None) -> None:
        self.seat = seat
        self.options = options
        self._adviser = adviser
        self._sentences_told = 0
        if sys.stdin.isatty():
            with contextlib.suppress(ImportError):
                import readline  # noqa: F401  (gives `input` the arrow keys)

    def welcome(self, opponents: Mapping[int, str]) -> None:
        others = joined([f"Player {seat} ({name})" for seat, name in opponents.items()])
        goal = f" and scores its value. The first to {self.options.target_score} wins the match"
        introduction = (
            f"You are Player {self.seat}, against {others}. On your turn you draw a card and play "
            "one of your two. When the deck runs out or one player is left, the highest card in "
            f"hand wins the round{goal if self.options.episode == 'match' else ''}."
        )
        print(f"{textwrap.fill(introduction, WIDTH, break_long_words=False)}\n\n{_HELP}")

    def catch_up(self, moment: Moment) -> None:
        story = moment.story(self.seat, you=self.seat)
        _tell(story[self._sentences_told :])
        self._sentences_told = len(story)

    def show_table(self, moment: Moment) -> None:
        scene = moment.scene(self.seat, you=self.seat)
        print("\n" + table_text(scene._replace(last_move="")))

    def choose(self, moment: Moment) -> int:
        """Ask until the answer is a legal move. Leaving the game raises EOFError."""
        choice = first_choice = Choice.at(moment.game)
        self.show_table(moment)
        print()
        hand = moment.scene(self.seat).seats[self.seat].hand
        self._show_rules(sorted({*hand, *choice.options(CARD)}))
        while choice.action is None:
            try:
                text = input(f"{self._question(choice, moment)}\n> ").strip().lower()
                if text in ("back", "b"):
                    choice = first_choice
                elif not self._obey(text, moment):
                    choice = choice.answered(text)
            except (OnzeError, UnicodeDecodeError) as mistake:
                print(mistake)
        print()
        return choice.action

    def _question(self, choice: Choice, moment: Moment) -> str:
        options, seats = choice.options(choice.asking), moment.scene(self.seat).seats
        if choice.asking == CARD and len(options) > 1:
            return f"Play which card, {joined(options, 'or')}?"
        if choice.asking == CARD:
            is_discard = self._own_features(moment, "forced_discard")
            card = f"{'apply the discarded' if is_discard else 'play'} {card_words(options[0])}"
            return f"You must {card}. Press Enter."
        if choice.asking == TARGET:
            targets = [
                seats[seat].name + " (protected)" * ("protected" in seats[seat].status)
                for seat in options
                if seat != self.seat
            ]
            return f"On whom: {joined(targets + ['yourself'] * (self.seat in options), 'or')}?"
        if choice.options(CARD) == [ARGENTINA]:
            return f"Take back which card: {joined([*options[1:], 'nothing'], 'or')}?"
        unseen = self._own_features(moment, "unseen")
        return f"Name which card? Not in sight: {' '.join(map(str, unseen))}"

    def _own_features(self, moment: Moment, block: str) -> list[int]:
        """The values that are marked in a block of the seat's own observation."""
        entries = moment.game.observe(self.seat)[observation_layout()[block]]
        return [value for value, copies in enumerate(entries, start=1) if copies]

    def _obey(self, command: str, moment: Moment) -> bool:
        """Carry out a command, if that is what this is."""
        match command:
            case "quit" | "q" | "exit":
                raise EOFError
            case "help" | "?":
                print(_HELP)
            case "rules" | "r":
                self._show_rules(card for card, n in enumerate(self.options.deck, start=1) if n)
            case "log" | "l":
                _tell(moment.story(self.seat, you=self.seat))
            case "table" | "t":
                self.show_table(moment)
            case "hint" | "h":
                options = self.options.as_dict()
                self._adviser = self._adviser or load(default_policy(options), **options)
                moves = ranked_moves(self._adviser, moment.game, you=self.seat)
                print(ranking_text(itertools.islice(moves, _HINTS)))
            case _:
                return False
        return True

    def _show_rules(self, cards: Iterable[int]) -> None:
        for card in cards:
            label, rule = f"  {card_words(card):<15}", card_rule(card, self.options)
            print(textwrap.fill(rule, WIDTH, initial_indent=label, subsequent_indent=" " * 17))


def _tell(story: Iterable[Sentence]) -> None:
    for kind, text in story:
        indent = {"round": "\n", "effect": "    "}.get(kind, "  ")
        print(textwrap.fill(text, WIDTH, initial_indent=indent, subsequent_indent="      "))
