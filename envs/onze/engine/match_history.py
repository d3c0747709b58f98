"""The "match_history" observation: the present round's "history", then those of earlier rounds.

The earlier rounds lie outside a game's record, so that only games that need them pay for them.
`earlier` is a ring of games as they were when a round ended: round r is at r % len(earlier).
"""

from onze.engine import history
from onze.engine.compiler.jit import compiled
from onze.engine.history import write_history
from onze.engine.layout import Blocks
from onze.engine.state import BETWEEN_ROUNDS, MAX_PLAYERS, VALUES, Floats, State, States

EARLIER_ROUNDS = 7
ROUNDS = 1 + EARLIER_ROUNDS

# These follow the rounds. name: (length, highest entry)
LAST_BLOCKS = {
    "seat": (MAX_PLAYERS, 1),  # the viewer's own, counted from the match's seat 0
    "rounds_played": (1, 36),  # before the present one, divided by 11
}
LAST_SIZE = MAX_PLAYERS + 1


def blocks(draws: int) -> Blocks:
    present = history.blocks(draws)
    lengths, highest = zip(*present.values(), strict=True)
    return present | {"earlier_rounds": (EARLIER_ROUNDS * sum(lengths), max(highest))} | LAST_BLOCKS


@compiled
def keep_ended_round(game: State, earlier: States) -> None:
    """Call this before the cards are gathered."""
    if game.phase == BETWEEN_ROUNDS:
        earlier[game.round % len(earlier)] = game


@compiled
def write_match_history(game: State, earlier: States, viewer: int, row: Floats) -> bool:
    """Return False if a round that is needed was not kept."""
    size = (len(row) - LAST_SIZE) // ROUNDS
    last = row[ROUNDS * size :]
    for seat in range(MAX_PLAYERS):
        last[seat] = seat == viewer
    last[MAX_PLAYERS] = game.round / VALUES
    write_history(game, viewer, row[:size])
    for age in range(1, ROUNDS):
        part, number = row[age * size : (age + 1) * size], game.round - age
        if number < 0:
            part[:] = 0
            continue
        if len(earlier) == 0:
            return False
        ended = earlier[number % len(earlier)]
        if ended.players == 0 or ended.seed != game.seed or ended.round != number:
            return False
        write_history(ended, viewer, part)
    return True
