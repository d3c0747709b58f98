"""How a policy plays: the cards it keeps, and how its rounds end."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from onze.core.game_array import GameArray
from onze.core.options import take_games
from onze.engine import kernels
from onze.engine.actions import CARD_OF, NO_TARGET, OFFSET_OF
from onze.engine.state import MAX_DRAWS, NO_CARD, PUT_OUT, VALUES, Ints, States

ENDINGS = (
    "won with the highest card",
    "won as the last one in",
    "lost to a higher card",
    "put out by a 1",
    "put out by a 5",
    "put out by an 11",
    "out on its own 8",
    "out on its own 6 or 1",
)
_HIGHEST, _LAST_IN, _LOWER, _BY_1, _BY_5, _BY_11, _OWN_8, _OWN_MOVE = range(len(ENDINGS))
_PUT_OUT_BY = {1: _BY_1, 5: _BY_5, 11: _BY_11}


@dataclasses.dataclass
class StyleCounts:
    """`kept[a - 1, b - 1]` counts turns on which it kept card a and played card b."""

    kept: Ints = dataclasses.field(default_factory=lambda: np.zeros((VALUES, VALUES), np.int64))
    endings: Ints = dataclasses.field(default_factory=lambda: np.zeros(len(ENDINGS), np.int64))

    def __add__(self, other: "StyleCounts") -> "StyleCounts":
        return StyleCounts(self.kept + other.kept, self.endings + other.endings)


def count_moves(
    styles: Sequence[StyleCounts],
    game_array: GameArray,
    rows: Ints,
    actions: NDArray[np.int64],
    seated: Ints,
) -> None:
    """Count moves that are about to be made. `seated` says whose style each seat adds to."""
    games = take_games(game_array.games, rows)
    each = np.arange(len(rows))
    played = CARD_OF[actions]
    kept = games["hand"][each, games["mover"]] + games["drawn"] - played
    on_turn = games["discarded"] == NO_CARD
    movers = seated[each, games["mover"]]

    # A match would deal the next round at once. These copies stop with the last on the table.
    games["single_round"] = True
    ended = np.empty(len(rows), np.bool_)
    kernels.play_rows(games, each, actions, np.empty(seated.shape, np.float32), ended)
    endings = _endings(take_games(games, ended), game_array.options.num_players)

    for number, style in enumerate(styles):
        own = on_turn & (movers == number)
        np.add.at(style.kept, (kept[own] - 1, played[own] - 1), 1)
        np.add.at(style.endings, endings[seated[ended] == number], 1)


def _endings(rounds: States, players: int) -> Ints:
    """For finished rounds, each seat's place in ENDINGS."""
    winning = np.where(rounds["still_in"] == 1, _LAST_IN, _HIGHEST)
    endings = np.where(rounds["round_winners"][:, :players], winning[:, None], _LOWER)
    made = np.arange(MAX_DRAWS) < rounds["draw_count"][:, None]
    put_out = (rounds["draws"]["marks"] & PUT_OUT) != 0
    rows, places = (put_out & made).nonzero()
    actions = rounds["draws"]["action"][rows, places]
    actors = rounds["draws"]["seat"][rows, places]
    offsets = np.where(OFFSET_OF[actions] == NO_TARGET, 0, OFFSET_OF[actions])
    causes = np.where(CARD_OF[actions] == 8, _OWN_8, _OWN_MOVE)
    for card, cause in _PUT_OUT_BY.items():
        causes[(CARD_OF[actions] == card) & (offsets > 0)] = cause
    endings[rows, (actors + offsets) % players] = causes
    return endings
