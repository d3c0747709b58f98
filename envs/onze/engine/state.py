"""One game as a fixed-size record. A batch is an array of these, and a clone is a copy."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

# numba gives a record's fields as attributes, which no static type describes.
State: TypeAlias = Any
States: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Masks: TypeAlias = NDArray[np.bool_]

# Compiled code keeps all of these in plain integers.
Card: TypeAlias = int  # a value from 1 to 11, or NO_CARD
CardCounts: TypeAlias = int  # a collection of cards: see `counts`
ValueSet: TypeAlias = int  # bit v is set if the set has the value v
ValueSets: TypeAlias = int  # a ValueSet for each viewer: see `knowledge`
ActionSet: TypeAlias = int  # bit a is set if the set has the action a

MAX_PLAYERS = 4
VALUES = 11
MAX_DRAWS = 28
MAX_PILE = 19
NO_CARD = 0
NO_ACTION = -1

# Who acts, when it is not a seat.
CHANCE = -1
OVER = -2

# Phases. In those before DECIDING, the game waits to be told a card.
BETWEEN_ROUNDS = 0  # the last round still lies on the table
SETTING_ASIDE = 1
DEALING = 2
DRAWING = 3
REDRAWING = 4  # after England is shuffled in
DECIDING = 5
FINISHED = 6

# Every reward is a whole number of these parts of 1, so sums are exact.
REWARD_UNIT = 72 * VALUES

FLAG = "i1"  # numba has no arrays of booleans inside records

# A draw's marks.
FORCED = 1  # it replaces a card discarded through a 1
SHUFFLED = 2  # England went into the deck
BLOCKED = 4  # the action's target was protected
PUT_OUT = 8  # the action put someone out

# One card drawn and all that followed from it. A round is its deal and a list of these.
DRAW = np.dtype(
    [
        ("seat", "i1"),
        ("marks", "i1"),
        ("card", "i1"),
        ("redrawn", "i1"),
        ("action", "i1"),
        ("exposed", "i1"),  # a second card that the action turned face up
        ("actor_card", "i1"),  # shown or given to the target
        ("target_card", "i1"),  # shown or given to the actor
    ]
)

STATE = np.dtype(
    [
        # The generator: a card depends on these three and the deck.
        ("seed", "u8"),
        ("round", "i2"),
        ("cards_taken", "i1"),
        # The options.
        ("players", "i1"),
        ("target_score", "i1"),
        ("single_round", "?"),
        ("points_reward", "?"),
        ("aside_face_up", "?"),
        ("four_when_held", "?"),
        ("inert_discards", "?"),
        ("empty_deck_cancels", "?"),
        ("full_deck", "i1", VALUES + 1),  # copies of each value; index 0 is unused
        # The match.
        ("returns", "i2", MAX_PLAYERS),  # within 10 * REWARD_UNIT, since no score passes 110
        ("scores", "i1", MAX_PLAYERS),
        ("winners", FLAG, MAX_PLAYERS),
        # The round.
        ("phase", "i1"),
        ("first", "i1"),
        ("turn", "i1"),
        ("mover", "i1"),  # draws or decides next; differs from `turn` after a 1
        ("deck", "i1", VALUES + 1),
        ("deck_size", "i1"),
        ("aside", "i1", 2),
        ("dealt", "i1", MAX_PLAYERS),
        ("hand", "i1", MAX_PLAYERS),
        ("drawn", "i1"),  # the mover's second card
        ("discarded", "i1"),  # through a 1, and still to be applied
        ("still_in", "i1"),
        ("out", FLAG, MAX_PLAYERS),
        ("protected", FLAG, MAX_PLAYERS),
        ("round_winners", FLAG, MAX_PLAYERS),
        ("draw_count", "i1"),
        ("pile_size", "i1", MAX_PLAYERS),
        # What can be told of each hand: see `knowledge`.
        ("last_played", "i1", MAX_PLAYERS),
        ("shown_to", "i1", MAX_PLAYERS),  # as bits, the seats that were shown this seat's card
        ("possible", "i8", MAX_PLAYERS),
        ("kept_over", "i8", MAX_PLAYERS),
        # The piles as `counts` and in order, and the round so far.
        ("pile_cards", "i8", MAX_PLAYERS),
        ("piles", "i1", (MAX_PLAYERS, MAX_PILE)),
        ("draws", DRAW, MAX_DRAWS),
    ],
    align=True,
)
