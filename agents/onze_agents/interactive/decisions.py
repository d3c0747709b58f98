"""A decision in a record, and what a policy would do there, given what the mover has seen."""

import sys
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np

from onze.core.errors import OnzeError
from onze.core.game import Game, engine_state
from onze.core.observations import observation_layout
from onze.core.options import Options
from onze.core.policy import Policy, ask, is_costly, warnings_of
from onze.core.record import Record, normalised_record
from onze.core.user_input import read_integer
from onze.core.words import move_words, player_names
from onze.engine.actions import NO_TARGET, NUM_ACTIONS, TABLE
from onze.engine.state import CHANCE, OVER, Floats, Masks
from onze.records.record_files import checked, numbered, with_progress
from onze.rendering.scene import Moment, moments
from onze_agents.evaluation.games import name_of, named_warning
from onze_agents.loading.load import resolve
from onze_agents.loading.shipped import has_master
from onze_agents.loading.specs import Spec
from onze_agents.policies.checks import check_row_independence

RecordOrGame: TypeAlias = Mapping[str, Any] | Game

FALLBACK = "counter"
WASTED_NOTE = "It would do nothing now: everyone that you can aim it at is protected."


def as_record(game: RecordOrGame) -> Record:
    return normalised_record(game.record() if isinstance(game, Game) else game)


def as_records(games: RecordOrGame | Iterable[RecordOrGame], progress: bool) -> list[Record]:
    """One game or several. An error in one of several names its number."""
    if not is_several(games):
        return [as_record(cast(RecordOrGame, games))]
    listed = (each.record() if isinstance(each, Game) else each for each in cast(Any, games))
    return [checked(content, where) for content, where in with_progress(numbered(listed), progress)]


def is_several(games: object) -> bool:
    return isinstance(games, Iterable) and not isinstance(games, Mapping | str | bytes)


def decisions_in(course: list[Moment]) -> list[Moment]:
    return [moment for moment in course if moment.game.legal_actions()]


def decision_at(record: Record, move: int | None) -> Moment:
    """The position before a move, counted from 1. By default, the one where the record stops."""
    course = moments(record)
    decisions = decisions_in(course)
    if move is not None and decisions:
        return decisions[read_integer(move, "move", 1, len(decisions)) - 1]
    actor = course[-1].game.actor
    if actor == OVER:
        ending = "ended in a forfeit" if "forfeit" in record else "is over"
        raise OnzeError(f"the game {ending}; choose a move from 1 to {len(decisions)}")
    if actor == CHANCE:
        raise OnzeError('the record stops before a card is taken; add that card to "cards"')
    return course[-1]


class LikelyMove(NamedTuple):
    action: int
    words: str
    probability: float


class Adviser:
    """A policy whose probabilities are shown to a person."""

    def __init__(self, spec: Spec, options: Options, name: str | None = None) -> None:
        self.name = name or name_of(spec)
        [self.policy], _ = resolve([spec], options.as_dict())
        self.warnings = warnings_of(self.policy)
        if is_costly(self.policy):
            self.warnings += ("it was asked once, and may answer differently another time",)
        check_row_independence(self.policy, options, self.name)
        self._costly_answers: dict[bytes, Floats] = {}  # by observation

    def likeliest_moves(self, game: Game, you: int | None = None) -> list[LikelyMove]:
        """Every legal move with its probability, the likeliest first."""
        names = player_names(len(game.scores), you)
        probabilities = self._answer(game)[0]
        moves = [
            LikelyMove(action, move_words(action, game.actor, names), float(probabilities[action]))
            for action in game.legal_actions()
        ]
        return sorted(moves, key=lambda move: -move.probability)

    def _answer(self, game: Game) -> Floats:
        """A replay's text, pictures and page all ask, and a language model is paid for each."""
        if not is_costly(self.policy):
            return probabilities_at(self.policy, game)
        seen = game.observe(game.actor, self.policy.observation).tobytes()
        if seen not in self._costly_answers:
            self._costly_answers[seen] = probabilities_at(self.policy, game)
        return self._costly_answers[seen]


def mask_at(game: Game) -> Masks:
    return np.isin(np.arange(NUM_ACTIONS), game.legal_actions())


def marked_values(game: Game, block: str) -> list[int]:
    """The values that are marked in a block of the mover's own features."""
    entries = game.observe(game.actor)[observation_layout()[block]]
    return [value for value, copies in enumerate(entries, start=1) if copies]


def wasted_cards(game: Game) -> set[int]:
    """The mover's cards that can be aimed only at protected players."""
    protected, players = engine_state(game)["protected"][0], len(game.scores)
    cards, with_effect = set(), set()
    for card, offset, _ in (TABLE[action] for action in game.legal_actions()):
        cards.add(card)
        if offset == NO_TARGET or not protected[(game.actor + offset) % players]:
            with_effect.add(card)
    return cards - with_effect


def probabilities_at(policy: Policy, game: Game) -> Floats:
    """The policy's answer for the seat to move, as a batch of one."""
    return ask(policy, game.observe(game.actor, policy.observation)[None], mask_at(game)[None])


def probability_lines(moves: Iterable[LikelyMove], played: int | None = None) -> list[str]:
    lines = []
    for action, words, probability in moves:
        pointer = "   <- played" if action == played else ""
        lines.append(f"  {probability:>6.1%}  {words}{pointer}")
    return lines


def warning_lines(name: str, warnings: Iterable[str]) -> list[str]:
    return [f"Warning: {named_warning(name, warning)}" for warning in warnings]


def default_policy(options: Mapping[str, Any]) -> str:
    """`master` if it comes for this game, and otherwise the best script."""
    if has_master(Options.parse(options)):
        return "master"
    print(f"Using {FALLBACK}, because no trained agent comes for this game.", file=sys.stderr)
    return FALLBACK
