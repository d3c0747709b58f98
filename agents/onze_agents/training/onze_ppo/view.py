"""What the networks are given: only the entries and actions that matter under the options."""

import functools

import numpy as np
from numpy.typing import NDArray

from onze.core.errors import OnzeError
from onze.core.game_array import GameArray, spread_seeds
from onze.core.options import Options
from onze.core.policy import sample_actions
from onze.engine import features
from onze.engine.actions import NUM_ACTIONS, TABLE, WAIT
from onze.engine.compiler.jit import compiled, in_place_kernel
from onze.engine.rules import legal_actions, seat_after
from onze.engine.state import NO_CARD, VALUES, Floats, Ints, Masks, State, States

_SURVEY_GAMES = 2048
_SURVEY_STEPS = 100


class View:
    """A row is the actor's inputs, then the other seats' cards, which only the critic reads."""

    def __init__(self, options: Options, observation: str) -> None:
        self.options = options
        self.observation = observation
        self.inputs = _varying_entries(options, observation)
        self.actions = _possible_actions(options)
        self.size = len(self.inputs) + (options.num_players - 1) * VALUES

    def of_movers(
        self, game_array: GameArray, rows: Ints, movers: Ints, out: Floats | None = None
    ) -> tuple[Floats, Masks]:
        """The movers' rows, in `out` if that is given, and their masks over the view's actions."""
        narrow = np.empty((len(rows), self.size), np.float32) if out is None else out
        masks = np.empty((len(rows), len(self.actions)), np.bool_)
        games = game_array.games
        if self.observation == "features":
            scratch = np.empty(features.SIZE, np.float32)
            _narrow_features(games, rows, self.inputs, self.actions, scratch, narrow, masks)
        else:
            observations, all_masks = game_array.observe(self.observation, rows, movers)
            _narrow_observations(games, rows, observations, self.inputs, narrow)
            all_masks.take(self.actions, axis=1, out=masks)
        return narrow, masks

    def widen(self, by_action: Floats) -> Floats:
        """Spread the first axis over all 63 actions."""
        wide = np.zeros((NUM_ACTIONS, *by_action.shape[1:]), np.float32)
        wide[self.actions] = by_action
        return wide


@compiled
def _write_row(game: State, observation: Floats, inputs: Ints, row: Floats) -> None:
    for place in range(len(inputs)):
        row[place] = observation[np.uint64(inputs[place])]
    hands = row[len(inputs) :]
    for place in range(len(hands)):
        hands[place] = 0
    for offset in range(1, game.players):
        card = game.hand[seat_after(game, game.mover, offset)]
        if card != NO_CARD:
            hands[(offset - 1) * VALUES + card - 1] = 1


@in_place_kernel
def _narrow_observations(
    games: States, rows: Ints, observations: Floats, inputs: Ints, narrow: Floats
) -> None:
    for index, row in enumerate(rows):
        _write_row(games[row], observations[index], inputs, narrow[index])


@in_place_kernel
def _narrow_features(
    games: States,
    rows: Ints,
    inputs: Ints,
    actions: Ints,
    scratch: Floats,
    narrow: Floats,
    masks: Masks,
) -> None:
    """Each whole observation passes through `scratch`, and so stays in the processor's cache."""
    for index, row in enumerate(rows):
        game = games[row]
        features.write_features(game, game.mover, scratch)
        _write_row(game, scratch, inputs, narrow[index])
        legal = legal_actions(game)
        for place in range(len(actions)):
            masks[index, place] = (legal >> actions[place]) & 1


def _possible_actions(options: Options) -> NDArray[np.int64]:
    in_deck = (True, *(copies > 0 for copies in options.deck))
    return np.flatnonzero(
        [
            in_deck[card] and in_deck[value] and offset < options.num_players
            for card, offset, value in TABLE[:WAIT]
        ]
    )


@functools.lru_cache(maxsize=16)  # a sweep asks again for every run
def _varying_entries(options: Options, observation: str) -> NDArray[np.int64]:
    """Survey random play. With two players, half of "features" is constant."""
    game_array = GameArray(options, _SURVEY_GAMES, kinds=[observation])
    rows, generator = game_array.all_rows, np.random.default_rng(0)
    game_array.start(rows, spread_seeds(0, _SURVEY_GAMES))
    reference = game_array.observe(observation, rows, game_array.actors(rows))[0][0]
    varies, has_choice = np.zeros(len(reference), np.bool_), False
    for _ in range(_SURVEY_STEPS):
        observations, masks = game_array.observe(observation, rows, game_array.actors(rows))
        varies |= (observations != reference).any(axis=0)
        has_choice |= bool(masks.sum() > len(masks))
        _, done = game_array.play(rows, game_array.check(rows, sample_actions(masks, generator)))
        game_array.start(done.nonzero()[0])
    if not has_choice:
        raise OnzeError("with this deck every move is forced, so there is nothing to learn")
    return np.flatnonzero(varies)
